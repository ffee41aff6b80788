/* Messages for names that are not registered yet. */
#include "am/msg/names.h"

#include "am/msg/post.h"
#include "am/msg/receive.h"
#include "am/peer/grid.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct unexpected_message {
    struct unexpected_message *next;
    uint64_t origin;
    am_msg_t msg;
    uint64_t data[];
};

static size_t weight(const am_msg_t *msg)
{
    return sizeof(struct unexpected_message) + msg->size;
}

/* A message that was relayed has come without a link to its source. */
static void post_urgently(am_t *am, int rank, struct send_desc desc, unsigned flags)
{
    struct indirect_head head;
    int hop = ami_first_hop_to(am, rank);
    address_by_hop(am, hop, rank, &desc, &head);
    ami_post(am, peer_of(am, hop), &desc, POST_URGENT | flags);
}

/* Only so that an error can give the name. */
static void ask_for_text(am_t *am, const struct name *name, int source)
{
    if (!ami_names_text(am, name->id))
        post_urgently(am, source, (struct send_desc){KIND_NAME_QUERY, .id = name->id}, POST_VITAL);
}

void ami_unexpected_keep(am_t *am, const am_msg_t *msg, am_id_t id)
{
    bool full = am->unexpected.bytes >= am->settings.held_limit;
    if (full && am->unexpected.discarded)
        return;
    struct name *name = ami_names_learn(am, id, NULL, 0);
    if (name && full) {
        am->unexpected.discarded = name;
        am->unexpected.discarded_source = msg->source;
        ask_for_text(am, name, msg->source);
        return;
    }
    struct unexpected_message *held = name ? malloc(weight(msg)) : NULL;
    if (!held) {
        ami_lose_message(am, msg->source, msg->size);
        return;
    }
    *held = (struct unexpected_message){NULL, am->origin, *msg};
    held->msg.data = memcpy(held->data, msg->data, msg->size);
    am->unexpected.bytes += weight(msg);
    if (name->first_unexpected) {
        name->last_unexpected = name->last_unexpected->next = held;
        return;
    }
    name->first_unexpected = name->last_unexpected = held;
    LIST_INSERT_HEAD(&am->unexpected.names, name, with_unexpected);
    attend(am, ATTEND_UNEXPECTED);
    ask_for_text(am, name, msg->source);
}

/* Returns false if it had to stop for now. */
static bool run_name(am_t *am, struct name *name)
{
    struct binding binding;
    while (name->first_unexpected && ami_names_find(am, name->id, &binding) && binding.handler) {
        if (am->detour & (DETOUR_CONGESTED | DETOUR_TURN_OVER))
            return false;
        struct unexpected_message *held = name->first_unexpected;
        name->first_unexpected = held->next;
        if (!held->next)
            LIST_REMOVE(name, with_unexpected);
        am->unexpected.bytes -= weight(&held->msg);
        am->origin = held->origin;
        note_progress(am);
        run_handler(am, &binding, &held->msg);
        free(held);
    }
    return true;
}

bool ami_unexpected_are_due(am_t *am)
{
    return am->attention & ATTEND_UNEXPECTED && ami_names_are_due(am, false);
}

void ami_unexpected_run(am_t *am)
{
    while (ami_unexpected_are_due(am)) {
        struct name *name = ami_names_take_due(am);
        bool finished = run_name(am, name);
        if (LIST_EMPTY(&am->unexpected.names))
            stop_attending(am, ATTEND_UNEXPECTED);
        if (!finished) {
            ami_names_make_due(am, name);
            break;
        }
    }
    end_turn(am);
}

static struct label label(am_t *am, const struct name *name)
{
    return ami_name_label(ami_names_text(am, name->id), name->id);
}

static int fail_unregistered(am_t *am, const struct name *name, int source, const char *fate)
{
    return ami_fail(AM_ERR_HANDLER,
                    "rank %d sent messages for %s, which rank %d has not registered; %s", source,
                    label(am, name).text, am->rank, fate);
}

static int explain(am_t *am, sender_filter_t *counts, const void *context)
{
    const struct name *name = am->unexpected.discarded;
    if (name && counts(context, am->unexpected.discarded_source))
        return fail_unregistered(am, name, am->unexpected.discarded_source,
                                 "some were discarded: register it sooner, or raise AM_HELD_LIMIT");
    LIST_FOREACH (name, &am->unexpected.names, with_unexpected)
        for (const struct unexpected_message *held = name->first_unexpected; held;
             held = held->next)
            if (counts(context, held->msg.source))
                return fail_unregistered(am, name, held->msg.source,
                                         "they are held until it calls am_register");
    return AM_OK;
}

static bool anyone(const void *context, int source)
{
    (void)context, (void)source;
    return true;
}

int ami_unexpected_explain(am_t *am)
{
    return explain(am, anyone, NULL);
}

int ami_unexpected_report_from(am_t *am, sender_filter_t *counts, const void *context)
{
    int status = explain(am, counts, context);
    if (am->unexpected.discarded && counts(context, am->unexpected.discarded_source))
        am->unexpected.discarded = NULL;
    return status;
}

int ami_unexpected_report(am_t *am)
{
    return ami_unexpected_report_from(am, anyone, NULL);
}

void ami_unexpected_describe(am_t *am, FILE *out)
{
    const struct name *name;
    LIST_FOREACH (name, &am->unexpected.names, with_unexpected) {
        size_t count = 1;
        for (const struct unexpected_message *held = name->first_unexpected; held->next;
             held = held->next)
            count++;
        fprintf(out,
                "  held for %s, which is not registered: %zu messages, the first from rank %d\n",
                label(am, name).text, count, name->first_unexpected->msg.source);
    }
}

static void drop_from_name(am_t *am, struct name *name, int source)
{
    for (struct unexpected_message **at = &name->first_unexpected, *held; (held = *at);) {
        if (held->msg.source != source) {
            name->last_unexpected = held;
            at = &held->next;
            continue;
        }
        *at = held->next;
        am->unexpected.bytes -= weight(&held->msg);
        free(held);
    }
    if (!name->first_unexpected)
        LIST_REMOVE(name, with_unexpected);
}

void ami_unexpected_drop(am_t *am, int source)
{
    for (struct name *name = LIST_FIRST(&am->unexpected.names), *next; name; name = next) {
        next = LIST_NEXT(name, with_unexpected);
        drop_from_name(am, name, source);
    }
    if (LIST_EMPTY(&am->unexpected.names))
        stop_attending(am, ATTEND_UNEXPECTED);
    if (am->unexpected.discarded_source == source)
        am->unexpected.discarded = NULL;
}

void ami_unexpected_destroy(am_t *am)
{
    struct name *name;
    LIST_FOREACH (name, &am->unexpected.names, with_unexpected)
        FREE_CHAIN(name->first_unexpected, next);
}

static void name_query_arrive(am_t *am, const struct fragment *fragment)
{
    const char *text = ami_names_text(am, fragment->id);
    if (text)
        post_urgently(
            am, fragment->source,
            (struct send_desc){KIND_NAME_REPLY, fragment->id, .data = text, .size = strlen(text)},
            0);
}

static void name_reply_arrive(am_t *am, const struct fragment *fragment)
{
    if (ami_hash(fragment->data, fragment->size) == fragment->id)
        ami_names_learn(am, fragment->id, fragment->data, fragment->size);
}

const struct protocol ami_name_query_protocol = {.arrive = name_query_arrive};
const struct protocol ami_name_reply_protocol = {.arrive = name_reply_arrive};
