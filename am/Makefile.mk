lib_LTLIBRARIES = libam.la
amincludedir = $(includedir)/am
aminclude_HEADERS = am/am.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libam.pc
EXTRA_DIST += am/libam.map

libam_la_CPPFLAGS = $(AM_CPPFLAGS) $(URCU_CFLAGS) $(HWLOC_CFLAGS)
libam_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition -fno-plt
libam_la_LIBADD = $(URCU_LIBS) $(HWLOC_LIBS) -ldl
libam_la_LDFLAGS = -version-info 0:0:0 -Wl,--version-script=$(top_srcdir)/am/libam.map
EXTRA_libam_la_DEPENDENCIES = am/libam.map
libam_la_SOURCES =

include am/boot/Makefile.mk
