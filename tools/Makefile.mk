# Every command links $(COMMAND_LIBS) and compiles with $(COMMAND_CPPFLAGS).
COMMAND_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
COMMAND_LIBS = tools/cli/libcli.la libam.la

noinst_LTLIBRARIES += tools/cli/libcli.la
tools_cli_libcli_la_SOURCES = tools/cli/report.c tools/cli/report.h
tools_cli_libcli_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
tools_cli_libcli_la_LIBADD = $(JANSSON_LIBS)
