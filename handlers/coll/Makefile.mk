libam_la_SOURCES += \
	handlers/coll/abort.c \
	handlers/coll/agree.c \
	handlers/coll/agreement.h \
	handlers/coll/allgather.c \
	handlers/coll/alltoall.c \
	handlers/coll/ballots.c \
	handlers/coll/barrier.c \
	handlers/coll/blocks.h \
	handlers/coll/broadcast.c \
	handlers/coll/collective.c handlers/coll/collective.h \
	handlers/coll/deadlock.c \
	handlers/coll/describe.c \
	handlers/coll/engine.c \
	handlers/coll/gather.c \
	handlers/coll/large.c \
	handlers/coll/match.c handlers/coll/match.h \
	handlers/coll/mismatch.c \
	handlers/coll/notes.c \
	handlers/coll/operators.c \
	handlers/coll/patterns.c handlers/coll/patterns.h \
	handlers/coll/quiesce.c \
	handlers/coll/reduce.c \
	handlers/coll/rooted.h \
	handlers/coll/share.c \
	handlers/coll/summary.c \
	handlers/coll/team.c handlers/coll/team.h \
	handlers/coll/team_quiesce.c \
	handlers/coll/write_off.c
