libam_la_SOURCES += \
	am/trace/format.h \
	am/trace/observe.c am/trace/observe.h \
	am/trace/stats.c \
	am/trace/trace.c am/trace/trace.h
