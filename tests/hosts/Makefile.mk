EXTRA_DIST += tests/hosts/hosts.h tests/hosts/hosts.sh tests/hosts/two-jobs.sh

if HAVE_UCX
tests_suite_SOURCES += tests/hosts/hosts_test.c tests/hosts/loopback_test.c \
	tests/hosts/relay_test.c
endif

if HAVE_OFI
tests_suite_SOURCES += tests/hosts/ofi_test.c
endif

check_PROGRAMS += tests/hosts/ranks
tests_hosts_ranks_SOURCES = tests/hosts/ranks.c tests/hosts/adapter.c tests/hosts/cases.h \
	$(CONFORMANCE_CHECKS) tests/conformance/habits.c
tests_hosts_ranks_LDADD = libam.la -ldl
tests_hosts_ranks_LDFLAGS = -no-install

check_PROGRAMS += tests/hosts/relay_ranks
tests_hosts_relay_ranks_SOURCES = tests/hosts/relay_ranks.c $(CONFORMANCE_CHECKS)
tests_hosts_relay_ranks_LDADD = libam.la
tests_hosts_relay_ranks_LDFLAGS = -no-install
