# The Python binding, for the tests and the benchmarks. Users install it with pip.
AC_DEFUN([LIBAM_PYTHON], [
  LIBAM_SWITCH([python], [build the Python binding for the tests and benchmarks])
  AC_ARG_VAR([PYTHON], [Python 3.9 or later, with its headers and NumPy, for that binding])
  have_python=no
  AS_IF([test "$with_python" != no && test "$cross_compiling,$enable_shared" = no,yes], [
    AC_CACHE_CHECK([for a Python that has headers and NumPy], [ac_cv_path_PYTHON],
      [AC_PATH_PROGS_FEATURE_CHECK([PYTHON], [python3],
        [AS_IF(["$ac_path_PYTHON" -c 'import importlib.util as u, os, sys, sysconfig
assert sys.version_info >= (3, 9) and u.find_spec("numpy")
os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null],
          [ac_cv_path_PYTHON=$ac_path_PYTHON ac_path_PYTHON_found=:])],
        [ac_cv_path_PYTHON=no], [/usr/bin$PATH_SEPARATOR$PATH])])
    AS_IF([test "$ac_cv_path_PYTHON" != no], [
      have_python=yes PYTHON=$ac_cv_path_PYTHON
      PYTHON_INCLUDE=$("$PYTHON" -c 'import sysconfig; print(sysconfig.get_path("include"))')])])
  AS_IF([test "$have_python" = no], [PYTHON=])
  AC_SUBST([PYTHON_INCLUDE])
  AM_CONDITIONAL([HAVE_PYTHON], [test "$have_python" = yes])
])
