ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)
AM_CFLAGS = -std=c11 -Wall -Wextra -pthread

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
noinst_LTLIBRARIES =
EXTRA_DIST = docs
CLEANFILES =

include am/Makefile.mk
include handlers/Makefile.mk
include transport/Makefile.mk
include tools/Makefile.mk
include examples/Makefile.mk
include examples/Programs.mk
include bench/Makefile.mk
include tests/Makefile.mk
