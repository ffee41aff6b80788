/* Messages for names that are not registered yet. */
#include "am/names.h"

#include "am/outbox.h"
#include "am/receive.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct held_message {
    struct held_message *next;
    uint64_t origin;
    am_msg_t msg;
    uint64_t data[];
};

static size_t weight(const am_msg_t *msg)
{
    return sizeof(struct held_message) + msg->size;
}

/* Only so that an error can give the name. */
static void ask_for_text(am_t *am, const struct name *name, int source)
{
    if (!ami_names_text(am, name->id))
        tell(am, source, KIND_NAME_QUERY, name->id);
}

void ami_hold(am_t *am, const am_msg_t *msg, am_id_t id)
{
    bool full = am->held_bytes >= am->settings.held_limit;
    if (full && am->discarded)
        return;
    struct name *name = ami_names_learn(am, id, NULL, 0);
    if (name && full) {
        am->discarded = name;
        am->discarded_source = msg->source;
        ask_for_text(am, name, msg->source);
        return;
    }
    struct held_message *held = name ? malloc(weight(msg)) : NULL;
    if (!held) {
        ami_lose_message(am, msg->source, msg->size);
        return;
    }
    *held = (struct held_message){NULL, am->origin, *msg};
    held->msg.data = memcpy(held->data, msg->data, msg->size);
    am->held_bytes += weight(msg);
    if (name->first_held) {
        name->last_held = name->last_held->next = held;
        return;
    }
    name->first_held = name->last_held = held;
    name->next_held = am->held;
    am->held = name;
    am->attention |= ATTEND_HELD;
    am->held_generation--; /* another thread may have registered it since the miss */
    ask_for_text(am, name, msg->source);
}

static void run_name(am_t *am, struct name *name)
{
    struct binding binding;
    while (name->first_held && ami_names_find(am, name->id, &binding) && binding.handler) {
        if (am->detour & DETOUR_CONGESTED) {
            am->held_generation--;
            return;
        }
        struct held_message *held = name->first_held;
        name->first_held = held->next;
        am->held_bytes -= weight(&held->msg);
        am->origin = held->origin;
        am->moves++;
        run_handler(am, &binding, &held->msg);
        free(held);
    }
}

bool ami_held_are_due(am_t *am)
{
    return am->held && am->held_generation != ami_names_generation(am, false);
}

void ami_held_run(am_t *am)
{
    if (!ami_held_are_due(am))
        return;
    am->held_generation = ami_names_generation(am, false);
    for (struct name **at = &am->held; *at;) {
        run_name(am, *at);
        if ((*at)->first_held)
            at = &(*at)->next_held;
        else
            *at = (*at)->next_held;
    }
    if (!am->held)
        am->attention &= ~ATTEND_HELD;
}

struct label {
    char text[ERROR_TEXT_MAX * 3 / 4];
};

/* A name as it is printed: on one line, and short enough to leave room for the advice. */
static struct label label(am_t *am, const struct name *name)
{
    struct label label;
    const char *text = ami_names_text(am, name->id);
    if (text)
        snprintf(label.text, sizeof label.text, "'%.*s'", (int)sizeof label.text - 3, text);
    else
        snprintf(label.text, sizeof label.text, "id 0x%016" PRIx64, name->id);
    for (char *letter = label.text; *letter; letter++)
        if (iscntrl((unsigned char)*letter))
            *letter = '?';
    return label;
}

int ami_held_report(am_t *am)
{
    const struct name *name = am->discarded ? am->discarded : am->held;
    if (!name)
        return AM_OK;
    ami_set_error("rank %d sent messages for %s, which rank %d has not registered; %s",
                  am->discarded ? am->discarded_source : name->first_held->msg.source,
                  label(am, name).text, am->rank,
                  am->discarded ? "some were discarded: register it sooner, or raise AM_HELD_LIMIT"
                                : "they are held until it calls am_register");
    am->discarded = NULL;
    return AM_ERR_HANDLER;
}

void ami_held_describe(am_t *am, FILE *out)
{
    for (const struct name *name = am->held; name; name = name->next_held) {
        size_t count = 1;
        for (const struct held_message *held = name->first_held; held->next; held = held->next)
            count++;
        fprintf(out,
                "  held for %s, which is not registered: %zu messages, the first from rank %d\n",
                label(am, name).text, count, name->first_held->msg.source);
    }
}

void ami_held_destroy(am_t *am)
{
    for (struct name *name = am->held; name; name = name->next_held)
        FREE_CHAIN(name->first_held, next);
}

static void name_query_arrive(am_t *am, const struct piece *piece)
{
    const char *text = ami_names_text(am, piece->id);
    if (text)
        ami_post(am, &am->peers[piece->source],
                 &(struct letter){KIND_NAME_REPLY, piece->id, .data = text, .size = strlen(text)},
                 POST_URGENT);
}

static void name_reply_arrive(am_t *am, const struct piece *piece)
{
    if (ami_hash(piece->data, piece->size) == piece->id)
        ami_names_learn(am, piece->id, piece->data, piece->size);
}

const struct protocol ami_name_query_protocol = {.arrive = name_query_arrive};
const struct protocol ami_name_reply_protocol = {.arrive = name_reply_arrive};
