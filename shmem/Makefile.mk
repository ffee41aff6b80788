# OpenSHMEM. Its headers have a folder of their own, so that they hide no other implementation's.
lib_LTLIBRARIES += libam-shmem.la
shmemincludedir = $(includedir)/libam-shmem
shmeminclude_HEADERS = \
	shmem/include/pshmem.h \
	shmem/include/shmem.h \
	shmem/include/shmem_generic.h \
	shmem/include/shmem_routines.h \
	shmem/include/shmem_types.h \
	shmem/include/shmemx.h
shmemmppdir = $(shmemincludedir)/mpp
shmemmpp_HEADERS = shmem/include/mpp/pshmem.h shmem/include/mpp/shmem.h shmem/include/mpp/shmemx.h
pkgconfig_DATA += libam-shmem.pc
bin_SCRIPTS = am-oshcc am-oshc++
EXTRA_DIST += shmem/libam-shmem.map

SHMEM_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/shmem/include
libam_shmem_la_CPPFLAGS = $(SHMEM_CPPFLAGS)
libam_shmem_la_CFLAGS = $(AM_CFLAGS) -fno-semantic-interposition -fno-plt
libam_shmem_la_LIBADD = libam.la
libam_shmem_la_LDFLAGS = -version-info 0:0:0 \
	-Wl,--version-script=$(top_srcdir)/shmem/libam-shmem.map
EXTRA_libam_shmem_la_DEPENDENCIES = shmem/libam-shmem.map
libam_shmem_la_SOURCES = \
	shmem/active_sets.c \
	shmem/atomics.c \
	shmem/collectives.c shmem/collectives.h \
	shmem/contexts.c \
	shmem/environment.c \
	shmem/exit.c \
	shmem/heap.c \
	shmem/locks.c \
	shmem/network.c shmem/network.h \
	shmem/reductions.c \
	shmem/runtime.h \
	shmem/segments.c shmem/memory.h \
	shmem/service.c \
	shmem/setup.c \
	shmem/strided.c \
	shmem/teams.c shmem/team.h \
	shmem/transfers.c \
	shmem/variables.c \
	shmem/waits.c
