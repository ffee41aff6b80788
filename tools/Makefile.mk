# Every command links $(COMMAND_LIBS) and compiles with $(COMMAND_CPPFLAGS).
COMMAND_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
COMMAND_LIBS = tools/cli/libcli.la libam.la

noinst_LTLIBRARIES += tools/cli/libcli.la
tools_cli_libcli_la_SOURCES = tools/cli/report.c tools/cli/report.h
tools_cli_libcli_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
tools_cli_libcli_la_LIBADD = $(JANSSON_LIBS)

bin_PROGRAMS += amrun
amrun_SOURCES = \
	tools/amrun/binding.c tools/amrun/binding.h \
	tools/amrun/children.c tools/amrun/children.h \
	tools/amrun/keeper.c tools/amrun/keeper.h \
	tools/amrun/main.c \
	tools/amrun/map.c tools/amrun/map.h tools/amrun/map_format.h \
	tools/amrun/must.h \
	tools/amrun/options.c tools/amrun/options.h \
	tools/amrun/output.c tools/amrun/output.h \
	tools/amrun/server.c tools/amrun/server.h \
	tools/amrun/spawn.c tools/amrun/spawn.h
amrun_CPPFLAGS = $(COMMAND_CPPFLAGS) $(HWLOC_CFLAGS)
amrun_LDADD = tools/cli/libcli.la $(HWLOC_LIBS)

bin_PROGRAMS += am-info
am_info_SOURCES = tools/info/describe.c tools/info/describe.h tools/info/main.c
am_info_CPPFLAGS = $(COMMAND_CPPFLAGS) $(HWLOC_CFLAGS)
am_info_LDADD = $(COMMAND_LIBS) $(HWLOC_LIBS)

include tools/tune/Makefile.mk

include tools/trace/Makefile.mk
