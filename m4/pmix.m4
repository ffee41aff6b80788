# LIBAM_WITH_PMIX: finds the PMIx headers. The library itself is loaded at run time.
AC_DEFUN([LIBAM_WITH_PMIX], [
  AC_ARG_WITH([pmix],
    [AS_HELP_STRING([--with-pmix@<:@=DIR@:>@],
      [start under Open MPI's mpirun and 'srun --mpi=pmix' @<:@default: if found@:>@])],
    [], [with_pmix=check])
  have_pmix=no
  pmix_libdir=
  pmix_includes=
  AS_CASE([$with_pmix],
    [no], [],
    [yes|check], [
      pmix_includes=`$PKG_CONFIG --cflags-only-I pmix 2>/dev/null | sed 's/^-I/-isystem /; s/ -I/ -isystem /g'`],
    [pmix_includes="-isystem $with_pmix/include"
     for pmix_dir in "$with_pmix/lib" "$with_pmix/lib64"; do
       AS_IF([test -e "$pmix_dir/libpmix.so.2"], [pmix_libdir=$pmix_dir])
     done
     AS_IF([test -z "$pmix_libdir"],
       [AC_MSG_ERROR([no libpmix.so.2 in $with_pmix/lib or $with_pmix/lib64])])])
  AS_IF([test "$with_pmix" != no], [
    pmix_saved_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $pmix_includes"
    AC_CHECK_HEADER([pmix.h], [have_pmix=yes], [
      AS_IF([test "$with_pmix" != check],
        [AC_MSG_ERROR([pmix.h not found; install libpmix-dev, or pass --with-pmix=DIR])])])
    CPPFLAGS=$pmix_saved_cppflags])
  AC_DEFINE_UNQUOTED([AM_PMIX_LIBDIR], ["$pmix_libdir"],
    [Where libpmix is, or empty to search as the dynamic linker does.])
  AC_SUBST([PMIX_CPPFLAGS], [$pmix_includes])
  AM_CONDITIONAL([WITH_PMIX], [test "$have_pmix" = yes])
])
