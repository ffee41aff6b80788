libam_la_SOURCES += \
	am/peer/addresses.c \
	am/peer/bootstrap.h \
	am/peer/connection.c am/peer/connection.h \
	am/peer/grid.c am/peer/grid.h \
	am/peer/layout.c \
	am/peer/peers.c am/peer/peers.h \
	am/peer/routes.c \
	am/peer/state.h
