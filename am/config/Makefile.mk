libam_la_SOURCES += \
	am/config/config.c am/config/config.h \
	am/config/setting.c am/config/setting.h \
	am/config/tuning.c
