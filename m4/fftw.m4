# LIBAM_FFTW finds FFTW 3, for am-fft; the library itself needs none. It follows LIBAM_BENCH, since
# "make bench" also wants FFTW's MPI version, which has no pkg-config file.
AC_DEFUN([LIBAM_FFTW], [
LIBAM_SWITCH([fftw], [build am-fft, on FFTW 3])
have_fftw=no have_fftw_mpi=no
AS_IF([test "$with_fftw" != no], [PKG_CHECK_MODULES([FFTW], [fftw3], [have_fftw=yes], [:])])
AS_IF([test "$have_fftw" = yes && test -n "$TWIN_OPENMPI_LAUNCHER"],
    [AC_CHECK_LIB([fftw3_mpi], [fftw_mpi_init], [have_fftw_mpi=yes], [],
        [$FFTW_LIBS $TWIN_OPENMPI_LIBS])])
AM_CONDITIONAL([HAVE_FFTW], [test "$have_fftw" = yes])
AM_CONDITIONAL([PEER_FFTW], [test "$have_fftw_mpi" = yes])
])
