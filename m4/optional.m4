# LIBAM_SWITCH(name, what it is for): --with-name and --without-name. $with_name is yes, no or check.
AC_DEFUN([LIBAM_SWITCH], [
  AC_ARG_WITH([$1], [AS_HELP_STRING([--with-$1], [$2 @<:@default: if found@:>@])],
    [], [with_$1=check])
  AS_CASE([$with_$1], [yes|no|check], [],
    [AC_MSG_ERROR([--with-$1 takes no value; './configure --help' lists the variables that locate it])])
])

# LIBAM_FOUND(name, what it is for, Debian's package): given $with_name and $have_name, fails if it
# was asked for and is missing, and otherwise gives it a line in the summary.
AC_DEFUN([LIBAM_FOUND], [
  AS_CASE([$have_$1,$with_$1],
    [yes,*], [libam_state=yes],
    [*,no], [libam_state="no (--without-$1)"],
    [*,check], [libam_state="not found (Debian: $3)"],
    [AC_MSG_ERROR([--with-$1 was given, but it was not found (Debian: $3); see config.log])])
  libam_summary="$libam_summary
$(printf '  %-10s %-38s %s' '$1' "$2" "$libam_state")"
])

AC_DEFUN([LIBAM_SUMMARY], [
  AS_IF([test "$silent" != yes], [cat <<END

$PACKAGE_STRING will be built with '$CC $CFLAGS' and installed under $prefix.
Shared library: $enable_shared. Static library: $enable_static. Optional parts:
$libam_summary

END
])])
