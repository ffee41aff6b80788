# A library of its own, so that --with-ofi=DIR puts DIR's headers in front of these files alone.
if HAVE_OFI
noinst_LTLIBRARIES += transport/ofi/libofi.la
libam_la_LIBADD += transport/ofi/libofi.la
transport_ofi_libofi_la_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CPPFLAGS)
transport_ofi_libofi_la_CFLAGS = $(libam_la_CFLAGS)
transport_ofi_libofi_la_SOURCES = \
	transport/ofi/endpoint.c \
	transport/ofi/library.c transport/ofi/library.h \
	transport/ofi/memory.c \
	transport/ofi/ofi.c \
	transport/ofi/peers.c \
	transport/ofi/provider.c transport/ofi/provider.h \
	transport/ofi/receive.c \
	transport/ofi/send.c \
	transport/ofi/state.h \
	transport/ofi/transfer.c
endif
