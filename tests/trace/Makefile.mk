EXTRA_DIST += tests/trace/version-1
tests_suite_SOURCES += \
	tests/trace/counters_test.c \
	tests/trace/forged.c tests/trace/forged.h \
	tests/trace/jobs_test.c \
	tests/trace/reading_test.c \
	tests/trace/recording_test.c \
	tests/trace/shaping_test.c \
	tests/trace/traced.c tests/trace/traced.h

check_PROGRAMS += tests/trace/ranks
tests_trace_ranks_SOURCES = tests/trace/ranks.c tests/trace/audit.c tests/trace/audit.h \
	tests/trace/names.h $(CONFORMANCE_CHECKS)
tests_trace_ranks_LDADD = libam.la -ldl -lm
