libam_la_SOURCES += \
	transport/self/self.c
