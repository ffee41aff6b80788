noinst_LTLIBRARIES += tools/trace/libtrace.la
tools_trace_libtrace_la_SOURCES = \
	tools/trace/align.c \
	tools/trace/causes.c \
	tools/trace/directory.c tools/trace/directory.h \
	tools/trace/loading.h \
	tools/trace/names.c \
	tools/trace/parse.c \
	tools/trace/reader.c tools/trace/reader.h \
	tools/trace/records.c tools/trace/records.h \
	tools/trace/tables.c tools/trace/tables.h
tools_trace_libtrace_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
tools_trace_libtrace_la_LIBADD = $(JANSSON_LIBS) -lm

bin_PROGRAMS += am-trace
am_trace_SOURCES = \
	tools/trace/charts.c tools/trace/charts.h \
	tools/trace/findings.c tools/trace/findings.h \
	tools/trace/main.c \
	tools/trace/page.c tools/trace/page.h \
	tools/trace/timeline.c tools/trace/timeline.h
am_trace_CPPFLAGS = $(COMMAND_CPPFLAGS)
am_trace_LDADD = tools/trace/libtrace.la cli/libcli.la
