dnl Only Memcheck's header is needed. The library links with nothing more.
AC_DEFUN([LIBAM_VALGRIND], [
LIBAM_SWITCH([valgrind], [tell Valgrind what libam does to memory])
have_valgrind=no
AS_IF([test "$with_valgrind" != no],
    [AC_CHECK_HEADERS([valgrind/memcheck.h], [have_valgrind=yes])])
])
