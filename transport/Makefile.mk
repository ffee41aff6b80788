libam_la_SOURCES += \
	transport/base/clock.h \
	transport/base/error.c transport/base/error.h \
	transport/base/loader.c transport/base/loader.h \
	transport/ring.h \
	transport/transport.h

include transport/ucx/Makefile.mk
include transport/verbs/Makefile.mk
