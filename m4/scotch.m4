# LIBAM_SCOTCH finds Scotch, for am-tune --place. It has no pkg-config file, and Debian keeps its
# header in a directory of its own. The user may set SCOTCH_CFLAGS and SCOTCH_LIBS instead.
AC_DEFUN([LIBAM_SCOTCH], [
LIBAM_SWITCH([scotch], [build am-tune --place, on Scotch])
AC_ARG_VAR([SCOTCH_CFLAGS], [C compiler flags for Scotch])
AC_ARG_VAR([SCOTCH_LIBS], [linker flags for Scotch])
have_scotch=no
AS_IF([test "$with_scotch" != no], [
    : "${SCOTCH_CFLAGS:=-idirafter /usr/include/scotch}" "${SCOTCH_LIBS:=-lscotch -lscotcherr}"
    scotch_saved_CPPFLAGS=$CPPFLAGS
    scotch_saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $SCOTCH_CFLAGS"
    LIBS="$SCOTCH_LIBS $LIBS -lm"
    AC_CHECK_HEADER([scotch.h], [AC_CHECK_FUNC([SCOTCH_archBuild0], [have_scotch=yes])])
    CPPFLAGS=$scotch_saved_CPPFLAGS
    LIBS=$scotch_saved_LIBS
])
AM_CONDITIONAL([HAVE_SCOTCH], [test "$have_scotch" = yes])
])
