libam_la_SOURCES += \
	transport/base/clock.h \
	transport/base/common.h \
	transport/base/error.c transport/base/error.h \
	transport/base/loader.c transport/base/loader.h \
	transport/base/transfer_list.h \
	transport/base/topology.c transport/base/topology.h \
	transport/ring.c transport/ring.h transport/ring_copy.c \
	transport/self.c \
	transport/shm/doorbell.c \
	transport/shm/file.c \
	transport/shm/liveness.c \
	transport/shm/memory.c \
	transport/shm/shm.c transport/shm/shm.h \
	transport/transport.h

include transport/ucx/Makefile.mk
include transport/verbs/Makefile.mk
