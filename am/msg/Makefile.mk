libam_la_SOURCES += \
	am/msg/admit.c \
	am/msg/backlog.c am/msg/backlog.h \
	am/msg/batch.c am/msg/batch.h \
	am/msg/budget.c am/msg/budget.h \
	am/msg/counter.c am/msg/counter.h \
	am/msg/dispatch.c \
	am/msg/emit.h \
	am/msg/flow.c am/msg/flow.h \
	am/msg/linger.c \
	am/msg/lists.h \
	am/msg/msg.c am/msg/msg.h \
	am/msg/names.c am/msg/names.h \
	am/msg/operation.c am/msg/operation.h \
	am/msg/pending.c am/msg/pending.h \
	am/msg/phase.c am/msg/phase.h \
	am/msg/policy.c am/msg/policy.h \
	am/msg/post.c am/msg/post.h \
	am/msg/receipt.c am/msg/receipt.h \
	am/msg/receive.c am/msg/receive.h \
	am/msg/relay.c am/msg/relay.h \
	am/msg/relay_ledger.c \
	am/msg/reserve.c \
	am/msg/send.c am/msg/send.h \
	am/msg/send_zc.c \
	am/msg/stage.c am/msg/stage.h \
	am/msg/state.h \
	am/msg/stream.c am/msg/stream.h \
	am/msg/unexpected.c
