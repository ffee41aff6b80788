AC_PREREQ([2.69])
AC_INIT([libam], [0.3.0])
AC_CONFIG_SRCDIR([am/am.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT
LIBAM_RPATH

m4_ifndef([PKG_CHECK_MODULES], [m4_fatal([install pkg-config, then run autoreconf again])])
PKG_CHECK_MODULES([URCU], [liburcu-bp >= 0.11], [],
  [AC_MSG_ERROR([libam needs liburcu 0.11 or newer (Debian: liburcu-dev), on PKG_CONFIG_PATH])])
PKG_CHECK_MODULES([HWLOC], [hwloc >= 2.0], [],
  [AC_MSG_ERROR([libam needs hwloc 2.0 or newer (Debian: libhwloc-dev), on PKG_CONFIG_PATH])])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13], [],
  [AC_MSG_ERROR([libam needs Jansson 2.13 or newer (Debian: libjansson-dev), on PKG_CONFIG_PATH])])

LIBAM_UCX
LIBAM_FOUND([ucx], [the ucx transport], [libucx-dev])
LIBAM_VERBS
LIBAM_FOUND([verbs], [the verbs transport], [libibverbs-dev])
LIBAM_OFI
LIBAM_FOUND([ofi], [the ofi transport], [libfabric-dev])
LIBAM_WITH_PMIX
LIBAM_FOUND([pmix], [Open MPI's mpirun, srun --mpi=pmix], [libpmix-dev])
LIBAM_BLAS
LIBAM_FOUND([blas], [am-matmul], [libopenblas-dev])
LIBAM_SCOTCH
LIBAM_FOUND([scotch], [am-tune --place], [libscotch-dev])
LIBAM_VALGRIND
LIBAM_FOUND([valgrind], [Valgrind sees misuse of messages], [valgrind])
LIBAM_BENCH
LIBAM_FOUND([mpi], [am-bench's twins], [libopenmpi-dev, libmpich-dev])
LIBAM_FOUND([scalapack], [pdgemm in make bench], [libscalapack-openmpi-dev])
LIBAM_FFTW
LIBAM_FOUND([fftw], [am-fft], [libfftw3-dev])
LIBAM_PYTHON
LIBAM_FOUND([python], [import libam in the build tree], [python3-dev, python3-numpy])
LIBAM_CRITERION
LIBAM_FOUND([criterion], [make check], [libcriterion-dev])

AC_CONFIG_FILES([Makefile libam.pc:packaging/libam.pc.in
  libam-config.cmake:packaging/libam-config.cmake.in
  libam-config-version.cmake:packaging/libam-config-version.cmake.in])
AC_CONFIG_FILES([libam-shmem.pc:shmem/libam-shmem.pc.in])
AC_CONFIG_FILES([am-oshcc:shmem/wrapper.sh.in], [chmod +x am-oshcc])
AC_CONFIG_FILES([am-oshc++:shmem/wrapper.sh.in], [chmod +x am-oshc++])
AC_OUTPUT
LIBAM_SUMMARY
