# The harnesses link only in the build of their own that fuzz.sh makes, with clang.
FUZZ = graph keys matrix pmi_client pmi_server records settings trace tune
FUZZ_FLAGS = -max_total_time=600
FUZZ_DIR = fuzz
.PHONY: fuzz
fuzz:
	@$(top_srcdir)/tests/fuzz/fuzz.sh '$(FUZZ_DIR)' '$(FUZZ)' $(FUZZ_FLAGS)

EXTRA_DIST += tests/fuzz/fuzz.sh tests/fuzz/seeds
tests_suite_SOURCES += tests/fuzz/fuzz_test.c
LIBFUZZER = -fsanitize=fuzzer

EXTRA_PROGRAMS = tests/fuzz/graph
tests_fuzz_graph_SOURCES = tests/fuzz/graph.c tests/fuzz/fuzz.h $(GRAPH_FORMATS) \
	examples/common/market.c cli/text.c
tests_fuzz_graph_CPPFLAGS = $(AM_CPPFLAGS)
tests_fuzz_graph_LDADD = -lm
tests_fuzz_graph_LDFLAGS = $(LIBFUZZER)

EXTRA_PROGRAMS += tests/fuzz/matrix
tests_fuzz_matrix_SOURCES = tests/fuzz/matrix.c examples/common/market.c cli/text.c
tests_fuzz_matrix_CPPFLAGS = $(AM_CPPFLAGS)
tests_fuzz_matrix_LDFLAGS = $(LIBFUZZER)

EXTRA_PROGRAMS += tests/fuzz/keys
tests_fuzz_keys_SOURCES = tests/fuzz/keys.c
tests_fuzz_keys_LDADD = libam.la
tests_fuzz_keys_LDFLAGS = $(LIBFUZZER)

EXTRA_PROGRAMS += tests/fuzz/settings
tests_fuzz_settings_SOURCES = tests/fuzz/settings.c
tests_fuzz_settings_LDADD = libam.la
tests_fuzz_settings_LDFLAGS = $(LIBFUZZER)

EXTRA_PROGRAMS += tests/fuzz/pmi_client
tests_fuzz_pmi_client_SOURCES = tests/fuzz/pmi_client.c
tests_fuzz_pmi_client_LDADD = libam.la
tests_fuzz_pmi_client_LDFLAGS = $(LIBFUZZER)

EXTRA_PROGRAMS += tests/fuzz/pmi_server
tests_fuzz_pmi_server_SOURCES = tests/fuzz/pmi_server.c tools/amrun/server.c
tests_fuzz_pmi_server_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_fuzz_pmi_server_LDADD = $(JANSSON_LIBS)
tests_fuzz_pmi_server_LDFLAGS = $(LIBFUZZER)

FUZZ_PAIR = tests/fuzz/pair.c tests/fuzz/pair.h tests/fuzz/wire.c tests/fuzz/wire.h
EXTRA_PROGRAMS += tests/fuzz/records
tests_fuzz_records_SOURCES = tests/fuzz/records.c $(FUZZ_PAIR)
tests_fuzz_records_LDADD = libam.la
tests_fuzz_records_LDFLAGS = $(LIBFUZZER)

EXTRA_PROGRAMS += tests/fuzz/malformed
tests_fuzz_malformed_SOURCES = tests/fuzz/malformed.c $(FUZZ_PAIR)
tests_fuzz_malformed_LDADD = libam.la

EXTRA_PROGRAMS += tests/fuzz/trace
tests_fuzz_trace_SOURCES = tests/fuzz/trace.c tools/trace/charts.c tools/trace/findings.c \
	tools/trace/page.c tools/trace/timeline.c
tests_fuzz_trace_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_fuzz_trace_LDADD = tools/trace/libtrace.la cli/libcli.la
tests_fuzz_trace_LDFLAGS = $(LIBFUZZER)

EXTRA_PROGRAMS += tests/fuzz/tune
tests_fuzz_tune_SOURCES = tests/fuzz/tune.c tools/tune/fit.c tools/tune/knobs.c tools/tune/links.c \
	tools/tune/loads.c tools/tune/model.c tools/tune/probe.c tools/tune/tuning_file.c \
	tools/tune/verdict.c
tests_fuzz_tune_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_fuzz_tune_LDADD = $(APPLICATION_LIBS)
tests_fuzz_tune_LDFLAGS = $(LIBFUZZER)
