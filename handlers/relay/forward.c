/* Forwarding runs as a handler does, so flow control, phases and quiescence apply on each hop. */
#include "handlers/relay/forward.h"

#include "am/msg/receive.h"
#include "am/msg/relay.h"

/* number answers for the destination, or refuses in its name. */
static void send_receipt(am_t *am, struct peer *hop, int destination, int source, uint64_t number)
{
    struct indirect_head head = {(uint32_t)destination, (uint32_t)source, KIND_RECEIPT};
    ami_post(am, hop, &(struct send_desc){KIND_INDIRECT, number, &head, sizeof head, NULL, 0},
             POST_URGENT | POST_VITAL);
}

void ami_refuse_to_relay(am_t *am, const struct peer *gone)
{
    int own_host = host_of(am, am->rank);
    if (!am->forwarded || am->liveness.leaving || host_of(am, gone->link.rank) != own_host)
        return;
    FOR_EACH_PEER (am, peer)
        if (is_in_use(peer) && host_of(am, peer->link.rank) != own_host)
            send_receipt(am, peer, gone->link.rank, peer->link.rank, RELAY_REFUSED);
}

static void forward(am_t *am, int source, struct relay_head head, uint64_t id, struct span data)
{
    struct peer *destination = peer_of(am, (int)head.rank);
    head.rank = (uint32_t)source;
    head.flags |= RELAY_LAST_HOP;
    am->forwarded++;
    struct send_desc desc = {KIND_RELAY, id, &head, sizeof head, data.data, data.size};
    if (ami_post(am, destination, &desc, POST_VITAL) == AM_ERR_PEER)
        send_receipt(am, peer_of(am, source), destination->link.rank, source, RELAY_REFUSED);
}

static bool relay_batch_run(am_t *am, const struct fragment *fragment)
{
    for (size_t at = 0; at < fragment->size;) {
        const struct relay_head *head = (const void *)(fragment->data + at);
        const struct run *first = (const void *)(head + 1);
        size_t left = fragment->size - at;
        if (left < sizeof *head + sizeof *first || head->size > left - sizeof *head ||
            head->size % 8 || head->rank >= (uint32_t)am->size ||
            first->origin >= (uint32_t)am->size) {
            ami_reject_packet(am, fragment->source);
            break;
        }
        exchange_origin(am, (uint64_t)first->origin << PACKET_ORIGIN_SHIFT);
        forward(am, fragment->source, *head, 0, (struct span){first, head->size});
        at += sizeof *head + head->size;
    }
    return true;
}

/* Its source has left a team's collective that this rank is still in. */
static bool is_early(const am_t *am, const struct relay_head *head)
{
    if (!(head->flags & RELAY_NAMES_PHASE))
        return am->phases.waits && am->phases.of_teams &&
               head->phase > am->phases.of_teams[head->rank];
    for (const struct phase_wait *wait = am->phases.waits; wait; wait = wait->next)
        if (wait->tag == head->phase)
            return true;
    return false;
}

static bool consume(am_t *am, struct peer *hop, const struct fragment *fragment, struct span whole)
{
    const struct relay_head *head = fragment->head;
    int rank = (int)head->rank;
    if (!(head->flags & RELAY_LAST_HOP))
        forward(am, hop->link.rank, *head, fragment->id, whole);
    else if (peer_at(am, rank)
                 ->connection.is_written_off) /* this also ends a batch that has begun */
        ami_dispatch_runs(am, hop, rank, (struct span){NULL, 0});
    else if (head->flags & RELAY_ASKS)
        send_receipt(am, hop, am->rank, rank, fragment->id);
    else if (head->flags & RELAY_RUNS)
        return ami_dispatch_runs(am, hop, rank, whole);
    else
        ami_dispatch_whole(am, fragment->id, &(am_msg_t){rank, whole.data, whole.size, NULL, 0, 1});
    return true;
}

static bool relay_run(am_t *am, const struct fragment *fragment)
{
    const struct relay_head *head = fragment->head;
    struct peer *hop = peer_of(am, fragment->source);
    bool is_last_hop = head->flags & RELAY_LAST_HOP;
    /* A rank's messages to itself are never relayed. */
    if (head->rank >= (uint32_t)am->size || (is_last_hop && head->rank == (uint32_t)am->rank)) {
        ami_reject_packet(am, fragment->source);
        return true;
    }
    if (is_last_hop && fragment->offset == 0 && is_early(am, head))
        return false;
    if (fragment->size == fragment->total)
        return consume(am, hop, fragment, (struct span){fragment->data, fragment->size});
    if (fragment->offset == 0) {
        bool is_placed = is_last_hop && !(head->flags & (RELAY_RUNS | RELAY_ASKS));
        void *buffer =
            is_placed ? ami_ask_placer(am, (int)head->rank, fragment->id, fragment->total) : NULL;
        ami_assembly_begin(am, hop, buffer, fragment->total);
        if (!hop->assembly.buffer && !is_last_hop) /* so that its source hears of the loss */
            ami_leave_job(am, AM_ERR_NOMEM);
    }
    if (!ami_assembly_add(&hop->assembly, fragment))
        return true;
    if (hop->assembly.buffer &&
        !consume(am, hop, fragment, (struct span){hop->assembly.buffer, fragment->total}))
        return false;
    ami_assembly_end(am, &hop->assembly);
    return true;
}

const struct protocol ami_relay_protocol = {sizeof(struct relay_head), .run = relay_run};
const struct protocol ami_relay_batch_protocol = {.run = relay_batch_run};
