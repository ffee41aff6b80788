bin_PROGRAMS += am-tune
am_tune_SOURCES = \
	tools/tune/census.c tools/tune/census.h \
	tools/tune/computing.c tools/tune/computing.h \
	tools/tune/links.c tools/tune/links.h \
	tools/tune/main.c \
	tools/tune/median.h \
	tools/tune/probe.c tools/tune/probe.h \
	tools/tune/request.h \
	tools/tune/screen.c \
	tools/tune/suspects.c tools/tune/suspects.h
am_tune_CPPFLAGS = $(COMMAND_CPPFLAGS)
am_tune_LDADD = $(APPLICATION_LIBS)
