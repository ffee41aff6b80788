# Criterion is needed only by "make check", which says so when it is missing.
AC_DEFUN([LIBAM_CRITERION], [
  LIBAM_SWITCH([criterion], [build the tests on Criterion])
  have_criterion=no
  AS_IF([test "$with_criterion" != no],
    [PKG_CHECK_MODULES([CRITERION], [criterion >= 2.4], [have_criterion=yes], [:])])
  AM_CONDITIONAL([HAVE_CRITERION], [test "$have_criterion" = yes])
])
