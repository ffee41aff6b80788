# LIBAM_BENCH_MPI(PREFIX, suffix, name, option that shows its flags, macro that its mpi.h defines)
# Finds one MPI through its compiler wrapper, for the benchmark's twin.
AC_DEFUN([LIBAM_BENCH_MPI], [
  AC_ARG_VAR([$1_WRAPPER], [$3's mpicc, for the benchmarks; "no" leaves it out])
  AS_IF([test "$with_mpi" = no], [ac_cv_path_$1_WRAPPER=no])
  AC_CACHE_CHECK([for $3's compiler wrapper], [ac_cv_path_$1_WRAPPER],
    [AC_PATH_PROGS_FEATURE_CHECK([$1_WRAPPER], [mpicc.$2 mpicc],
      [AS_IF([printf '#include <mpi.h>\n#ifndef $5\n#error\n#endif\n' |
              "$ac_path_$1_WRAPPER" -E -x c - >/dev/null 2>&1],
        [ac_cv_path_$1_WRAPPER=$ac_path_$1_WRAPPER ac_path_$1_WRAPPER_found=:])],
      [ac_cv_path_$1_WRAPPER=no])])
  AS_IF([test "$ac_cv_path_$1_WRAPPER" != no], [
    have_mpi=yes
    for flag in $("$ac_cv_path_$1_WRAPPER" $4); do
      AS_CASE([$flag],
        [-I* | -D*], [TWIN_$1_CFLAGS="$TWIN_$1_CFLAGS $flag"],
        [-L* | -l* | -Wl,* | -pthread], [TWIN_$1_LIBS="$TWIN_$1_LIBS $flag"])
    done
    TWIN_$1_LAUNCHER=$(echo "$ac_cv_path_$1_WRAPPER" | sed 's|\(.*\)mpicc|\1mpiexec|')
  ])
  AC_SUBST([TWIN_$1_CFLAGS])
  AC_SUBST([TWIN_$1_LIBS])
  AC_SUBST([TWIN_$1_LAUNCHER])
  AM_CONDITIONAL([TWIN_$1], [test "$ac_cv_path_$1_WRAPPER" != no])
])

# Everything here is optional: "make bench" says which peers it lacks.
AC_DEFUN([LIBAM_BENCH], [
  LIBAM_SWITCH([mpi], [build am-bench's twins, on Open MPI and MPICH])
  LIBAM_SWITCH([scalapack], [compare am-matmul with ScaLAPACK in make bench])
  have_mpi=no have_openblas=no have_scalapack=no
  LIBAM_BENCH_MPI([OPENMPI], [openmpi], [Open MPI], [--showme], [OPEN_MPI])
  LIBAM_BENCH_MPI([MPICH], [mpich], [MPICH], [-show], [MPICH])

  AS_IF([test "$with_blas" != no],
    [PKG_CHECK_MODULES([OPENBLAS], [openblas], [have_openblas=yes], [:])])
  AM_CONDITIONAL([PEER_OPENBLAS], [test "$have_openblas" = yes])
  AC_ARG_VAR([SCALAPACK_LIBS], [linker flags for a ScaLAPACK on Open MPI, for the benchmarks])
  AS_IF([test -z "$SCALAPACK_LIBS"],
    [SCALAPACK_LIBS=$($PKG_CONFIG --libs scalapack-openmpi 2>/dev/null)])
  AS_IF([test "$with_scalapack" != no && test -n "$SCALAPACK_LIBS" &&
         test -n "$TWIN_OPENMPI_LAUNCHER" && test "$have_openblas" = yes], [have_scalapack=yes])
  AM_CONDITIONAL([PEER_SCALAPACK], [test "$have_scalapack" = yes])

  AC_ARG_VAR([BENCH_PYTHON], [Python 3.9 or later for "make bench"; its plots need matplotlib])
  AC_CACHE_CHECK([for a Python that has matplotlib], [ac_cv_path_BENCH_PYTHON],
    [AC_PATH_PROGS_FEATURE_CHECK([BENCH_PYTHON], [python3],
      [AS_IF(["$ac_path_BENCH_PYTHON" -c 'import matplotlib' 2>/dev/null],
        [ac_cv_path_BENCH_PYTHON=$ac_path_BENCH_PYTHON ac_path_BENCH_PYTHON_found=:])],
      [ac_cv_path_BENCH_PYTHON=no])])
  BENCH_PYTHON=$ac_cv_path_BENCH_PYTHON
  AS_IF([test "$BENCH_PYTHON" = no], [BENCH_PYTHON=python3])
])
