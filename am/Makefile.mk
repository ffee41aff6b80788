lib_LTLIBRARIES = libam.la
amincludedir = $(includedir)/am
aminclude_HEADERS = am/am.h
EXTRA_DIST += am/libam.map

libam_la_CPPFLAGS = $(AM_CPPFLAGS) $(URCU_CFLAGS) $(HWLOC_CFLAGS)
libam_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition -fno-plt
libam_la_LIBADD = $(URCU_LIBS) $(HWLOC_LIBS) -ldl
# A release that adds functions raises the first and last numbers, which keeps the soname.
libam_la_LDFLAGS = -version-info 1:0:1 -Wl,--version-script=$(top_srcdir)/am/libam.map
EXTRA_libam_la_DEPENDENCIES = am/libam.map
libam_la_SOURCES = \
	am/batch.c \
	am/config.c am/config.h \
	am/context.c am/context.h \
	am/counter.c \
	am/directory.c \
	am/dispatch.c \
	am/greetings.c \
	am/held.c \
	am/init.c \
	am/introduce.c \
	am/memory.c am/memory.h \
	am/names.c am/names.h \
	am/observe.c am/observe.h \
	am/operation.c am/operation.h \
	am/outbox.c am/outbox.h \
	am/pace.c \
	am/packet.h \
	am/peers.c am/peers.h \
	am/progress.c am/progress.h \
	am/receive.c am/receive.h \
	am/remote.c \
	am/reserve.c \
	am/routes.c \
	am/send.c am/send.h \
	am/setting.c am/setting.h \
	am/sleep.c \
	am/slots.c am/slots.h \
	am/stats.c \
	am/threads.c \
	am/throttle.c \
	am/trace.c am/trace.h am/trace_format.h \
	am/tuning.c \
	am/wait.c \
	am/watchdog.c \
	am/wiring.h

include am/boot/Makefile.mk
