libam_la_SOURCES += \
	handlers/job/connect.c \
	handlers/job/deaths.c \
	handlers/job/goodbye.c \
	handlers/job/job.h \
	handlers/job/survivors.c
