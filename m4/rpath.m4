# LIBAM_RPATH: programs linked through pkg-config find libam under any prefix, as MPI's do.
AC_DEFUN([LIBAM_RPATH], [
  AS_CASE(["$prefix$exec_prefix$libdir"], [*[[\ \	\"\'\`\&\|\;\<\>\(\)\#,:]]*],
    [AC_MSG_ERROR([libtool cannot install in a path with blanks, commas, colons or shell characters; choose another --prefix, or a symbolic link to this one])])
  AC_ARG_ENABLE([rpath],
    [AS_HELP_STRING([--disable-rpath],
      [leave the library's directory out of programs that link through pkg-config @<:@default: only under /usr@:>@])],
    [], [AS_CASE([$prefix], [/usr|/usr/], [enable_rpath=no], [enable_rpath=yes])])
  AS_IF([test "$enable_rpath" = yes], [PC_RPATH='-Wl,-rpath,${libdir}'])
  AC_SUBST([PC_RPATH])
])
