/* The name table, and messages that wait for a name to be registered. */
#ifndef AM_MSG_NAMES_H
#define AM_MSG_NAMES_H

#include "am/context.h"

#include <stdio.h>

/* Lives until am_finalize. */
struct name {
    am_id_t id;
    char *text;              /* NULL while only the id is known; guarded by the table's lock */
    struct binding *binding; /* NULL if not registered; replaced under RCU */
    struct name *next_due;   /* these two are guarded by the table's lock */
    bool due;

    /* The rest belongs to whoever polls. */
    struct unexpected_message *first_unexpected, *last_unexpected;
    LIST_ENTRY(name) with_unexpected;
    struct tally *tally;
    struct binding wrapped;
};

int ami_names_create(am_t *am);
void ami_names_destroy(am_t *am);
/* Copies the binding, whose handler is NULL if there is none. Returns NULL for an unknown id. */
struct name *ami_names_find(am_t *am, am_id_t id, struct binding *binding);
/* Empties the cache of bindings. Only for a thread that may poll. */
void ami_names_evict(am_t *am);
/* Adds the id, and its text if that is given. NULL if memory is short. */
struct name *ami_names_learn(am_t *am, am_id_t id, const char *text, size_t length);
/* The name's text, which never changes once it is set, or NULL. */
const char *ami_names_text(am_t *am, am_id_t id);
/* A name as it is printed: on one line, and short enough to leave room for the advice. */
struct label {
    char text[ERROR_TEXT_MAX * 3 / 4];
};
struct label ami_name_label(const char *text, am_id_t id);
/*
 * Names whose unexpected messages may be able to run: each is due once it has been registered.
 * With wake set, the next registration also ends the poller's sleep.
 */
bool ami_names_are_due(am_t *am, bool wake);
struct name *ami_names_take_due(am_t *am);
void ami_names_make_due(am_t *am, struct name *name);

/* Bits that are already in place as an offset, which saves the fast path a shift. */
static inline struct cached_name *cache_slot(am_t *am, am_id_t id)
{
    size_t offset = id & (sizeof am->cache - sizeof *am->cache);
    return (struct cached_name *)(void *)((char *)am->cache + offset);
}

static inline const struct binding *cached_binding(am_t *am, am_id_t id)
{
    const struct cached_name *slot = cache_slot(am, id);
    /* Relaxed: only the poller fills a slot. Other threads can only empty it. */
    return atomic_load_explicit(&slot->id, memory_order_relaxed) == id ? &slot->binding : NULL;
}

/* unexpected.c */
void ami_unexpected_keep(am_t *am, const am_msg_t *msg, am_id_t id);
void ami_unexpected_run(am_t *am);
bool ami_unexpected_are_due(am_t *am);
/* AM_ERR_HANDLER if messages are held, or were discarded since the last call. */
int ami_unexpected_report(am_t *am);
/* The same for those whose senders count. */
typedef bool sender_filter_t(const void *context, int source);
int ami_unexpected_report_from(am_t *am, sender_filter_t *counts, const void *context);
/* As ami_unexpected_report, but it does not count as that call. */
int ami_unexpected_explain(am_t *am);
void ami_unexpected_describe(am_t *am, FILE *out);
void ami_unexpected_drop(am_t *am, int source);
void ami_unexpected_destroy(am_t *am);
extern const struct protocol ami_name_query_protocol, ami_name_reply_protocol;

#endif
