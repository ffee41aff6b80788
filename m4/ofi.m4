# LIBAM_OFI: --with-ofi[=DIR]. Only the headers are needed, as libfabric is loaded at run time.
AC_DEFUN([LIBAM_OFI], [
AC_ARG_WITH([ofi],
  [AS_HELP_STRING([--with-ofi@<:@=DIR@:>@],
    [build the ofi transport, on the libfabric installed under DIR @<:@default: if found@:>@])],
  [], [with_ofi=check])
have_ofi=no
ofi_libdir=
OFI_CPPFLAGS=
AS_CASE([$with_ofi], [yes|no|check], [], [
  AS_IF([test ! -e "$with_ofi/include/rdma/fabric.h"],
    [AC_MSG_ERROR([--with-ofi: $with_ofi has no include/rdma/fabric.h])])
  OFI_CPPFLAGS="-isystem $with_ofi/include"
  for dir in "$with_ofi/lib" "$with_ofi/lib64"; do
    AS_IF([test -e "$dir/libfabric.so.1"], [ofi_libdir=$dir])
  done])
AS_IF([test "x$with_ofi" != xno], [
  AC_MSG_CHECKING([for libfabric 1.9 or newer])
  ofi_saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$OFI_CPPFLAGS $CPPFLAGS"
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[
#include <rdma/fabric.h>
#if FI_MAJOR_VERSION == 1 && FI_MINOR_VERSION < 9
#error too old
#endif]])], [have_ofi=yes])
  CPPFLAGS=$ofi_saved_CPPFLAGS
  AC_MSG_RESULT([$have_ofi])])
AS_IF([test $have_ofi = yes], [
  AC_DEFINE([HAVE_OFI], [1], [Build the ofi transport.])
  AC_DEFINE_UNQUOTED([OFI_LIBDIR], ["$ofi_libdir"], [Where libfabric is; empty to search.])])
AC_SUBST([OFI_CPPFLAGS])
AM_CONDITIONAL([HAVE_OFI], [test $have_ofi = yes])
])
