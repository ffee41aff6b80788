tests_suite_SOURCES += tests/placement/placement_test.c
EXTRA_DIST += tests/placement/cluster.sh
