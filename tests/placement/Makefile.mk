EXTRA_DIST += tests/placement/data

tests_suite_SOURCES += tests/placement/placement_test.c
