libam_la_SOURCES += \
	am/progress/arm.c \
	am/progress/callback.c \
	am/progress/direct.h \
	am/progress/flush.c \
	am/progress/lock.c \
	am/progress/poll.c \
	am/progress/progress.h \
	am/progress/sleep.c \
	am/progress/state.h \
	am/progress/thread.c \
	am/progress/threads.h \
	am/progress/turns.c \
	am/progress/wait.c \
	am/progress/watchdog.c
