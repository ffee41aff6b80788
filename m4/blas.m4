# LIBAM_BLAS finds a BLAS with the C interface, for am-matmul; the library itself needs none.
# It sets BLAS_CFLAGS and BLAS_LIBS, which the user may set instead, and the conditional HAVE_BLAS.
AC_DEFUN([LIBAM_BLAS], [
LIBAM_SWITCH([blas], [build am-matmul, on a BLAS with cblas.h])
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
AM_CONDITIONAL([HAVE_BLAS], [test "$have_blas" = yes])
])
