libam_la_SOURCES += \
	base/checker.c base/checker.h \
	base/clock.h \
	base/common.h \
	base/error.c base/error.h \
	base/guest.c base/guest.h \
	base/handles.c base/handles.h \
	base/hash.c base/hash.h \
	base/loader.c base/loader.h \
	base/pages.c base/pages.h \
	base/topology.c base/topology.h \
	base/version.c
