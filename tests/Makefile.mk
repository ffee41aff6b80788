# One Criterion binary. Each area adds its files to tests_suite_SOURCES, and the programs that they
# launch to check_PROGRAMS. Run some of it with: make check SUITE_FLAGS="--filter 'area/*'"
SUITE_SUPPORT = tests/support/support.h tests/support/files.c tests/support/needs.c \
	tests/support/output.c tests/support/process.c
tests_suite_SOURCES = $(SUITE_SUPPORT) tests/support/namespaces.h tests/support/support_test.c
tests_suite_CPPFLAGS = $(AM_CPPFLAGS) $(CRITERION_CFLAGS) $(JANSSON_CFLAGS) \
	-DBUILD_DIR='"$(abs_top_builddir)"' -DSOURCE_DIR='"$(abs_top_srcdir)"'
tests_suite_LDADD = $(CRITERION_LIBS) $(JANSSON_LIBS) -lm

if HAVE_CRITERION
check_PROGRAMS += tests/suite
check-local:
	tests/suite --jobs 1 --verbose $(SUITE_FLAGS)
else
check-local:
	@echo "make check needs Criterion (Debian: libcriterion-dev): install it and configure again" >&2
	@exit 1
endif

include tests/apps/Makefile.mk
include tests/bindings/Makefile.mk
include tests/conformance/Makefile.mk
include tests/examples/Makefile.mk
include tests/faults/Makefile.mk
include tests/fuzz/Makefile.mk
include tests/models/Makefile.mk
include tests/soak/Makefile.mk
include tests/launch/Makefile.mk
include tests/tune/Makefile.mk
include tests/hosts/Makefile.mk
include tests/bench/Makefile.mk
include tests/placement/Makefile.mk
include tests/rdma/Makefile.mk
include tests/recovery/Makefile.mk
include tests/shmem/Makefile.mk
include tests/trace/Makefile.mk
include tests/docs/Makefile.mk
include tests/package/Makefile.mk
