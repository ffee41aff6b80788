libam_la_SOURCES += \
	handlers/relay/control.c \
	handlers/relay/forward.c handlers/relay/forward.h
