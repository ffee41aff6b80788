libam_la_SOURCES += \
	transport/shm/cma.c \
	transport/shm/doorbell.c \
	transport/shm/file.c \
	transport/shm/handover.c \
	transport/shm/heap.c \
	transport/shm/liveness.c \
	transport/shm/memory.c \
	transport/shm/shm.c transport/shm/shm.h
