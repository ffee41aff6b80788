tests_suite_SOURCES += tests/placement/placement_test.c
