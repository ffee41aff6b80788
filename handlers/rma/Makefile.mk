libam_la_SOURCES += \
	handlers/rma/access.c \
	handlers/rma/atomic.c \
	handlers/rma/blocks.c \
	handlers/rma/fence.c \
	handlers/rma/notify.c \
	handlers/rma/rendezvous.c \
	handlers/rma/request.c \
	handlers/rma/rma.h \
	handlers/rma/shape.c handlers/rma/shape.h \
	handlers/rma/strided.c handlers/rma/strided.h \
	handlers/rma/transfer.c
