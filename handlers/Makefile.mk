libam_la_SOURCES += \
	handlers/atomic.c \
	handlers/collective.h \
	handlers/engine.c \
	handlers/gather.c \
	handlers/loan.c \
	handlers/notify.c \
	handlers/onesided.h \
	handlers/operators.c \
	handlers/patterns.c \
	handlers/quiesce.c \
	handlers/reduce.c \
	handlers/share.c \
	handlers/strided.c \
	handlers/team.c \
	handlers/transfer.c
