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
	tools/amrun/spawn.c tools/amrun/spawn.h \
	tools/amrun/terminal.c tools/amrun/terminal.h
amrun_CPPFLAGS = $(COMMAND_CPPFLAGS) $(HWLOC_CFLAGS)
amrun_LDADD = cli/libcli.la $(HWLOC_LIBS)

bin_PROGRAMS += am-info
am_info_SOURCES = tools/info/describe.c tools/info/describe.h tools/info/main.c
am_info_CPPFLAGS = $(COMMAND_CPPFLAGS) $(HWLOC_CFLAGS)
am_info_LDADD = cli/libcli.la libam.la $(HWLOC_LIBS)

include tools/tune/Makefile.mk
include tools/trace/Makefile.mk
