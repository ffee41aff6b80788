libam_la_SOURCES += \
	transport/atomic_ops.h \
	transport/interfaces.c transport/interfaces.h \
	transport/keepalive.c transport/keepalive.h \
	transport/ring.c transport/ring.h \
	transport/ring_copy.c \
	transport/settings.h \
	transport/table.c transport/table.h \
	transport/transfer_list.h \
	transport/transport.c transport/transport.h

include transport/ofi/Makefile.mk
include transport/self/Makefile.mk
include transport/shm/Makefile.mk
include transport/ucx/Makefile.mk
include transport/verbs/Makefile.mk
