tests_suite_SOURCES += tests/recovery/recovery_test.c

check_PROGRAMS += tests/recovery/partitions
tests_recovery_partitions_SOURCES = tests/recovery/partitions.c $(CONFORMANCE_CHECKS)
tests_recovery_partitions_LDADD = libam.la
tests_recovery_partitions_LDFLAGS = -no-install
