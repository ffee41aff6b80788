aminclude_HEADERS += am/am_mpi.h

libam_la_SOURCES += \
	am/boot/abort.c \
	am/boot/ancestry.c am/boot/ancestry.h \
	am/boot/boot.c am/boot/boot.h \
	am/boot/exchange.c \
	am/boot/launcher.h \
	am/boot/pmi1.c am/boot/pmi_wire.h

if WITH_PMIX
libam_la_SOURCES += am/boot/pmix.c
libam_la_CPPFLAGS += $(PMIX_CPPFLAGS)
else
libam_la_SOURCES += am/boot/pmix_absent.c
endif
