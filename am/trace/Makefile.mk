libam_la_SOURCES += \
	am/trace/control.c \
	am/trace/format.h \
	am/trace/launcher_ranks.c am/trace/launcher_ranks.h \
	am/trace/observe.c am/trace/observe.h \
	am/trace/stats.c \
	am/trace/stopwatch.c am/trace/stopwatch.h \
	am/trace/streams.c am/trace/streams.h \
	am/trace/trace.c am/trace/trace.h
