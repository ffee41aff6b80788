# Criterion is needed only by "make check", which says so when it is missing.
AC_DEFUN([LIBAM_CRITERION], [
  PKG_CHECK_MODULES([CRITERION], [criterion >= 2.4], [have_criterion=yes], [have_criterion=no])
  AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])
])
