EXTRA_DIST += tests/tune/plant.sh tests/tune/data

tests_suite_SOURCES += tests/tune/file_test.c tests/tune/predict_test.c tests/tune/screen_test.c \
	tests/tune/statistics_test.c tests/tune/tune_test.c tools/tune/fit.c tools/tune/verdict.c

check_PROGRAMS += tests/tune/patterns tests/tune/settings
tests_tune_patterns_SOURCES = tests/tune/patterns.c
tests_tune_patterns_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_tune_patterns_LDADD = $(APPLICATION_LIBS)
tests_tune_settings_SOURCES = tests/tune/settings.c
tests_tune_settings_LDADD = libam.la
