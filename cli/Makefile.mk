# A program that includes any of this compiles with $(COMMAND_CPPFLAGS). It links libcli.la, or
# $(APPLICATION_LIBS) if it includes job.h.
COMMAND_CPPFLAGS = $(AM_CPPFLAGS) $(JANSSON_CFLAGS)
APPLICATION_LIBS = cli/libjob.la cli/libcli.la libam.la -lm

noinst_LTLIBRARIES += cli/libcli.la cli/libjob.la

# These do not use libam, so the launcher and the MPI benchmarks can link them.
cli_libcli_la_SOURCES = \
	cli/clock.h \
	cli/command_line.c cli/command_line.h \
	cli/document.c cli/document.h \
	cli/problem.c cli/problem.h \
	cli/quantile.h \
	cli/random.h \
	cli/replacement.c cli/replacement.h \
	cli/report.c cli/report.h \
	cli/text.c cli/text.h
cli_libcli_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
cli_libcli_la_LIBADD = $(JANSSON_LIBS) -lm

cli_libjob_la_SOURCES = \
	cli/job.c cli/job.h \
	cli/output.c cli/output.h \
	cli/shared.c cli/shared.h
cli_libjob_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
