tests_suite_SOURCES += tests/examples/examples_test.c
