# LIBAM_BLAS finds a BLAS with the C interface, for am-matmul; the library itself needs none.
# It sets BLAS_CFLAGS and BLAS_LIBS, which the user may set instead, and the conditional HAVE_BLAS.
AC_DEFUN([LIBAM_BLAS], [
AC_ARG_WITH([blas],
    [AS_HELP_STRING([--without-blas], [do not build am-matmul (default: if a BLAS is found)])],
    [], [with_blas=check])
have_blas=no
AS_IF([test "$with_blas" != no], [
    PKG_CHECK_MODULES([BLAS], [openblas], [], [
        PKG_CHECK_MODULES([BLAS], [cblas], [], [BLAS_LIBS=${BLAS_LIBS:--lblas}])])
    blas_saved_CPPFLAGS=$CPPFLAGS
    blas_saved_LIBS=$LIBS
    CPPFLAGS="$CPPFLAGS $BLAS_CFLAGS"
    LIBS="$BLAS_LIBS $LIBS"
    AC_CHECK_HEADER([cblas.h], [AC_CHECK_FUNC([cblas_dgemm], [have_blas=yes])])
    AC_CHECK_FUNCS([openblas_set_num_threads blas_thread_shutdown_])
    CPPFLAGS=$blas_saved_CPPFLAGS
    LIBS=$blas_saved_LIBS
])
AS_CASE([$have_blas,$with_blas],
    [no,yes], [AC_MSG_ERROR([no BLAS with cblas.h: install OpenBLAS, or set BLAS_CFLAGS and BLAS_LIBS])],
    [no,check], [AC_MSG_WARN([no BLAS with cblas.h was found, so am-matmul will not be built])])
AM_CONDITIONAL([HAVE_BLAS], [test "$have_blas" = yes])
])
