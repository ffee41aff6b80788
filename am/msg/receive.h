/* From an arriving packet to its handler. */
#ifndef AM_MSG_RECEIVE_H
#define AM_MSG_RECEIVE_H

#include "am/call.h"
#include "am/msg/budget.h"
#include "am/msg/names.h"
#include "am/peer/connection.h"

extern const struct protocol ami_message_protocol, ami_batch_protocol;

/* Consumes the packet: acts on it, runs it, or copies it to the deferred queue. */
void ami_receive(am_t *am, int source, const struct packet *packet);
void ami_deliver_packet(void *core, int rank, const void *packet, size_t size);
void ami_deferred_run(am_t *am);
bool ami_deferred_is_due(const am_t *am);
void ami_deferred_destroy(struct peer *peer);

/* dispatch.c */
/* Runs the handler for fragment->id once the last fragment has come, or holds the message. */
void ami_dispatch(am_t *am, const struct fragment *fragment, void *placed, size_t placed_size);
void ami_dispatch_whole(am_t *am, am_id_t id, const am_msg_t *msg);
/* A batch from source that came on the hop's link. Returns as a protocol's run does. */
bool ami_dispatch_runs(am_t *am, struct peer *hop, int source, struct span batch);
/* Readies peer->assembly, in buffer or else in the library's own. Its buffer is NULL on failure. */
void ami_assembly_begin(am_t *am, struct peer *peer, void *buffer, size_t total);
/* Returns whether the message is whole. The last fragment may be added again. */
bool ami_assembly_add(struct assembly *assembly, const struct fragment *fragment);
/* The user's own buffer for such a message, or NULL. */
void *ami_ask_placer(am_t *am, int source, am_id_t id, size_t total);
void ami_assembly_dispatch(am_t *am, struct peer *peer, am_id_t id, void *placed,
                           size_t placed_size);
void ami_assembly_end(am_t *am, struct assembly *assembly);

__attribute__((cold)) static inline void ami_lose_message(am_t *am, int source, size_t size)
{
    ami_defer_failure(am,
                      ami_fail(AM_ERR_NOMEM,
                               "rank %d had no memory for %zu bytes from rank %d, and lost them",
                               am->rank, size, source));
}

__attribute__((cold)) static inline void ami_reject_packet(am_t *am, int source)
{
    ami_link_lost(am, source, LOSS_UNREACHABLE, "it sent a malformed packet");
}

/* What is sent from now on is caused by this rank itself. */
static inline void reset_origin(am_t *am)
{
    am->origin = am->own_origin;
}

static inline uint64_t exchange_origin(am_t *am, uint64_t origin)
{
    uint64_t old = am->origin;
    am->origin = origin;
    return old;
}

/* While handlers are barred, messages are deferred and no counter's done runs. */
static inline void bar_handlers(am_t *am, bool barred)
{
    am->detour = (am->detour & ~(unsigned)DETOUR_NO_HANDLERS) | (barred ? DETOUR_NO_HANDLERS : 0);
}

static inline void run_handler(am_t *am, const struct binding *binding, const am_msg_t *msg)
{
    count_events(am, msg->count);
    binding->handler(am, msg, binding->user);
    spend_budget(am);
}

/* The binding for a whole message of the current phase whose name is cached, or else NULL. */
static inline const struct binding *plain_binding(am_t *am, const struct packet *packet,
                                                  uint64_t header)
{
    return unlikely(header & PACKET_UNUSUAL_BITS) ? NULL : cached_binding(am, packet->id);
}

/* Runs such a message. The caller counts the event. */
static inline void run_plain(am_t *am, int source, const struct packet *packet, uint64_t header,
                             const struct binding *binding)
{
    am->msg.source = source;
    am->msg.data = packet->body;
    am->msg.size = header_size(header);
    am->origin = header & PACKET_ORIGIN_BITS;
    am->received++;
    binding->handler(am, &am->msg, binding->user);
}

#endif
