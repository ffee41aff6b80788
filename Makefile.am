ACLOCAL_AMFLAGS = -I m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)
AM_CFLAGS = -std=c11 -Wall -Wextra $(WERROR) -pthread

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
noinst_LTLIBRARIES =
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md quickstart.sh
CLEANFILES =

include am/Makefile.mk
include base/Makefile.mk
include handlers/Makefile.mk
include transport/Makefile.mk
include cli/Makefile.mk
include tools/Makefile.mk
include examples/Makefile.mk
include bench/Makefile.mk
include tests/Makefile.mk
include docs/Makefile.mk
include packaging/Makefile.mk
include shmem/Makefile.mk
include bindings/Makefile.mk

# Builds the tests too, and runs none. With WERROR=-Werror, a warning is an error.
.PHONY: everything
everything: all
	@$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)

dist-hook:
	find "$(distdir)" -name __pycache__ -prune -exec rm -rf {} +
