tests_suite_SOURCES += tests/models/models_test.c
EXTRA_DIST += tests/models/check.sh tests/models/agree.pml tests/models/chain.pml \
	tests/models/cycle.pml tests/models/quiesce.pml tests/models/ring.pml tests/models/flow.inc
