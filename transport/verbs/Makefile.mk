if HAVE_VERBS
libam_la_CPPFLAGS += $(VERBS_CPPFLAGS)
libam_la_SOURCES += \
	transport/verbs/connect.c \
	transport/verbs/device.c \
	transport/verbs/library.c transport/verbs/library.h \
	transport/verbs/port.c transport/verbs/port.h \
	transport/verbs/send.c \
	transport/verbs/state.h \
	transport/verbs/transfer.c \
	transport/verbs/verbs.c
endif
