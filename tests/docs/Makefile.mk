tests_suite_SOURCES += tests/docs/manual_test.c
EXTRA_DIST += tests/docs/coverage.sh tests/docs/follow.sh
