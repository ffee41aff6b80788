libam_la_SOURCES += \
	handlers/abort.c \
	handlers/atomic.c \
	handlers/collective.c handlers/collective.h \
	handlers/describe.c \
	handlers/engine.c \
	handlers/gather.c \
	handlers/loan.c \
	handlers/mismatch.c \
	handlers/notify.c \
	handlers/onesided.h \
	handlers/operators.c \
	handlers/patterns.c handlers/patterns.h \
	handlers/quiesce.c \
	handlers/reduce.c \
	handlers/request.c \
	handlers/shape.c handlers/shape.h \
	handlers/share.c \
	handlers/strided.c \
	handlers/summary.c \
	handlers/team.c handlers/team.h \
	handlers/transfer.c
