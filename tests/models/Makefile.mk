tests_suite_SOURCES += tests/models/models_test.c
EXTRA_DIST += tests/models/check.sh tests/models/chain.pml tests/models/circle.pml \
	tests/models/quiesce.pml tests/models/ring.pml tests/models/throttle.inc
