# LIBAM_VERBS: --with-verbs. Only the headers are needed, as libibverbs is loaded at run time.
AC_DEFUN([LIBAM_VERBS], [
AC_ARG_WITH([verbs],
  [AS_HELP_STRING([--with-verbs@<:@=DIR@:>@],
    [build the InfiniBand and RoCE transport, on the rdma-core in DIR @<:@default=if found@:>@])],
  [], [with_verbs=check])
have_verbs=no
verbs_libdir=
VERBS_CPPFLAGS=
AS_CASE([$with_verbs], [yes|no|check], [], [
  AS_IF([test ! -e "$with_verbs/include/infiniband/verbs.h"],
    [AC_MSG_ERROR([--with-verbs: $with_verbs has no include/infiniband/verbs.h])])
  VERBS_CPPFLAGS="-I$with_verbs/include"
  for dir in "$with_verbs/lib" "$with_verbs/lib64"; do
    AS_IF([test -e "$dir/libibverbs.so.1"], [verbs_libdir=$dir])
  done])
AS_IF([test "x$with_verbs" != xno], [
  verbs_saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$VERBS_CPPFLAGS $CPPFLAGS"
  AC_CHECK_DECL([ibv_is_fork_initialized], [have_verbs=yes], [], [#include <infiniband/verbs.h>])
  CPPFLAGS=$verbs_saved_CPPFLAGS
  AS_IF([test $have_verbs = no && test "x$with_verbs" != xcheck],
    [AC_MSG_ERROR([--with-verbs needs the headers of rdma-core 35 or later (libibverbs-dev)])])])
AS_IF([test $have_verbs = yes], [
  AC_DEFINE([HAVE_VERBS], [1], [Build the verbs transport.])
  AC_DEFINE_UNQUOTED([VERBS_LIBDIR], ["$verbs_libdir"], [Where libibverbs is; empty to search.])])
AC_SUBST([VERBS_CPPFLAGS])
AM_CONDITIONAL([HAVE_VERBS], [test $have_verbs = yes])
])
