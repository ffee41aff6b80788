# LIBAM_UCX: --with-ucx[=DIR]. Only the headers are needed now; libucp is loaded at run time.
AC_DEFUN([LIBAM_UCX], [
AC_ARG_WITH([ucx],
  [AS_HELP_STRING([--with-ucx@<:@=DIR@:>@],
    [build the ucx transport, on the UCX installed under DIR @<:@default: if found@:>@])],
  [], [with_ucx=check])
have_ucx=no
ucx_libdir=
AS_CASE([$with_ucx],
  [yes|no|check], [],
  [/*], [UCX_CPPFLAGS="-isystem $with_ucx/include"
         for dir in "$with_ucx/lib" "$with_ucx/lib64" "$with_ucx"/lib/*-linux-*; do
           AS_IF([test -e "$dir/libucp.so.0"], [ucx_libdir=$dir; break])
         done
         AS_IF([test -z "$ucx_libdir"],
           [AC_MSG_ERROR([--with-ucx: $with_ucx has no lib/libucp.so.0])])],
  [AC_MSG_ERROR([--with-ucx takes an absolute path, not $with_ucx])])
AS_IF([test "$with_ucx" != no], [
  AC_MSG_CHECKING([for UCX 1.13 or newer])
  saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$UCX_CPPFLAGS $CPPFLAGS"
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>
#if UCP_API_VERSION < UCP_VERSION(1, 13)
#error too old
#endif]])], [have_ucx=yes])
  CPPFLAGS=$saved_CPPFLAGS
  AC_MSG_RESULT([$have_ucx])
  AS_IF([test "$have_ucx" = no && test "$with_ucx" != check],
    [AC_MSG_ERROR([--with-ucx needs the headers of UCX 1.13 or newer (Debian: libucx-dev)])])])
AS_IF([test "$have_ucx" = yes], [
  AC_DEFINE([HAVE_UCX], [1], [Whether the ucx transport is built.])
  AC_DEFINE_UNQUOTED([UCX_LIBDIR], ["$ucx_libdir"], [Where libucp is; empty means search.])])
AC_SUBST([UCX_CPPFLAGS])
AM_CONDITIONAL([HAVE_UCX], [test "$have_ucx" = yes])
])
