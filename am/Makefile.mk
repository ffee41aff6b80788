lib_LTLIBRARIES = libam.la
amincludedir = $(includedir)/am
aminclude_HEADERS = am/am.h
EXTRA_DIST += am/libam.map

libam_la_CPPFLAGS = $(AM_CPPFLAGS) $(URCU_CFLAGS) $(HWLOC_CFLAGS)
libam_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition -fno-plt
libam_la_LIBADD = $(URCU_LIBS) $(HWLOC_LIBS) -ldl
# A release that adds functions raises the first and last numbers, which keeps the soname.
libam_la_LDFLAGS = -version-info 2:0:2 -Wl,--version-script=$(top_srcdir)/am/libam.map
# dlclose must leave it loaded: threads run liburcu's destructor when they end, and a process can
# join its launcher only once.
libam_la_LDFLAGS += -Wl,-z,nodelete
EXTRA_libam_la_DEPENDENCIES = am/libam.map
libam_la_SOURCES = \
	am/lock.h \
	am/call.c am/call.h \
	am/context.h \
	am/init.c \
	am/packet.h \
	am/upcalls.h

include am/boot/Makefile.mk
include am/config/Makefile.mk
include am/mem/Makefile.mk
include am/msg/Makefile.mk
include am/peer/Makefile.mk
include am/progress/Makefile.mk
include am/trace/Makefile.mk
