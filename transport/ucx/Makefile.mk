# A library of its own, so that --with-ucx=DIR puts DIR's headers in front of these files alone.
if HAVE_UCX
noinst_LTLIBRARIES += transport/ucx/libucx.la
libam_la_LIBADD += transport/ucx/libucx.la
transport_ucx_libucx_la_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CPPFLAGS)
# Newer UCX headers use the asm keyword.
transport_ucx_libucx_la_CFLAGS = $(libam_la_CFLAGS) -std=gnu11
transport_ucx_libucx_la_SOURCES = \
	transport/ucx/devices.c transport/ucx/devices.h \
	transport/ucx/errors.c \
	transport/ucx/inquiry.c \
	transport/ucx/library.c transport/ucx/library.h \
	transport/ucx/liveness.c \
	transport/ucx/memory.c \
	transport/ucx/packets.c \
	transport/ucx/peers.c \
	transport/ucx/refusal.c \
	transport/ucx/transfers.c \
	transport/ucx/ucx.c transport/ucx/ucx.h
endif
