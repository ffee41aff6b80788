EXTRA_DIST += tests/hosts/hosts.sh

if HAVE_UCX
tests_suite_SOURCES += tests/hosts/hosts_test.c tests/hosts/loopback_test.c
check_PROGRAMS += tests/hosts/ranks
tests_hosts_ranks_SOURCES = tests/hosts/ranks.c
tests_hosts_ranks_LDADD = libam.la -ldl
endif
