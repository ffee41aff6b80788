tests_suite_SOURCES += \
	tests/faults/deaths_test.c \
	tests/faults/side_by_side.c tests/faults/side_by_side.h
