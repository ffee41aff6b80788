libam_la_SOURCES += am/boot/boot.h
