EXTRA_DIST += tests/rdma/guest.sh tests/rdma/guest-init.sh tests/rdma/place.sh

if HAVE_VERBS
if HAVE_CRITERION
tests_suite_SOURCES += tests/rdma/rdma_test.c
check_PROGRAMS += tests/rdma/guest_suite tests/rdma/ranks

tests_rdma_guest_suite_SOURCES = tests/rdma/guest_suite.c tests/conformance/launch.c $(SUITE_SUPPORT)
tests_rdma_guest_suite_SOURCES += tests/rdma/ucx_suite.c
if HAVE_OFI
tests_rdma_guest_suite_SOURCES += tests/rdma/ofi_suite.c
endif
tests_rdma_guest_suite_CPPFLAGS = $(tests_suite_CPPFLAGS)
tests_rdma_guest_suite_LDADD = $(CRITERION_LIBS) -lm

tests_rdma_ranks_SOURCES = tests/rdma/ranks.c tests/rdma/cases.h tests/rdma/keys.c $(CONFORMANCE_CHECKS)
tests_rdma_ranks_LDADD = libam.la -ldl
tests_rdma_ranks_LDFLAGS = -no-install
endif
endif
