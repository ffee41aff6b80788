if HAVE_VERBS
libam_la_CPPFLAGS += $(VERBS_CPPFLAGS)
libam_la_SOURCES += \
	transport/verbs/connect.c \
	transport/verbs/device.c \
	transport/verbs/fork.c \
	transport/verbs/library.c transport/verbs/library.h \
	transport/verbs/memory.c \
	transport/verbs/port.c transport/verbs/port.h \
	transport/verbs/queue_pair.c \
	transport/verbs/receive.c \
	transport/verbs/send.c \
	transport/verbs/state.h \
	transport/verbs/transfer.c \
	transport/verbs/verbs.c
endif
