libam_la_SOURCES += \
	am/mem/memory.h \
	am/mem/protection.c \
	am/mem/region.c \
	am/mem/remote.c \
	am/mem/state.h
