/*
 * The receiver's half of a rendezvous. It reads the message in place if it can map it, and
 * otherwise gets it when its turn has come. Over a network, those that wait behind it are fetched
 * early, so that a window of messages costs one round trip.
 *
 * A message that cannot be fetched ends its link, and nothing that its sender sent later runs.
 */
#include "handlers/rma/rma.h"

#include "am/msg/receive.h"
#include "am/msg/stream.h"

#define EARLY_WINDOWS 16 /* of AM_WINDOW: the memory for all early fetches */

struct early_fetch {
    struct early_fetch *next;
    struct range_head offer;
    am_remote_t *source;
    char *buffer; /* once it has started */
    int outcome;
    bool awaited; /* its turn has come */
};

/* The region whose key came with the offer. Importing is slow, and senders reuse their regions. */
static am_remote_t *import_region(am_t *am, const struct fragment *fragment)
{
    struct key_head key;
    if (fragment->size < sizeof key)
        return NULL;
    memcpy(&key, fragment->data, sizeof key);
    const size_t count = sizeof am->rendezvous.sources / sizeof(am_remote_t *);
    am_remote_t **slot =
        &am->rendezvous.sources[((size_t)fragment->source * 5 + key.number) % count];
    if (*slot && (*slot)->rank == fragment->source && (*slot)->number == key.number)
        return *slot;
    if (*slot)
        ami_remote_unreference(*slot);
    if (key.rank != (uint32_t)fragment->source ||
        ami_remote_import(am, fragment->data, fragment->size, slot) < 0)
        *slot = NULL;
    return *slot;
}

/* A reference to the offered memory, or NULL if only its owner can send the bytes. */
static am_remote_t *find_source(am_t *am, const struct range_head *offer, am_remote_t *region)
{
    am_remote_t *source = NULL;
    if (region && !offer->number) {
        if (ami_remote_of_offer(am, region->peer, offer->token, offer->offset, offer->size,
                                &source) < 0)
            return NULL;
    } else if (region && offer->offset <= region->size &&
               offer->size <= region->size - offer->offset) {
        source = region;
        source->references++;
    }
    return source;
}

am_remote_t *ami_offered_memory(am_t *am, const struct fragment *key,
                                const struct range_head *offer)
{
    return offer->number ? find_source(am, offer, import_region(am, key)) : NULL;
}

static void fetch_ended(am_t *am, struct operation *operation, int status)
{
    struct fetch *fetch = &peer_of(am, operation->transfer.rank)->fetch;
    struct early_fetch *early = operation->context;
    if (early)
        early->outcome = status;
    if (!early || early->awaited) {
        fetch->state = FETCH_ENDED;
        fetch->status = status;
    }
}

static int start_fetch(am_t *am, struct peer *peer, const struct range_head *offer,
                       am_remote_t *source, char *into, struct early_fetch *early)
{
    struct operation *operation =
        source ? ami_transfer_create(am, TRANSFER_GET, source, offer->number ? offer->offset : 0,
                                     into, offer->size, NULL)
               : ami_operation_create(am, peer->link.rank);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->finish = fetch_ended;
    operation->context = early;
    if (source)
        return ami_transfer_start(am, operation);
    operation->transfer.local = into;
    operation->reply_size = operation->transfer.size = offer->size;
    struct range_head head = {.size = offer->size, .token = operation->token};
    return ami_request(am, operation,
                       &(struct send_desc){KIND_GET, offer->token, &head, sizeof head, NULL, 0}, 0);
}

static void start_early_fetches(am_t *am, struct peer *peer)
{
    size_t limit = EARLY_WINDOWS * am->settings.window;
    for (struct early_fetch *early; (early = peer->fetch.next_to_start) && !is_lost(peer) &&
                                    early->offer.size <= limit - am->rendezvous.early_bytes &&
                                    (early->buffer = malloc(early->offer.size));) {
        peer->fetch.next_to_start = early->next;
        am->rendezvous.early_bytes += early->offer.size;
        early->outcome = start_fetch(am, peer, &early->offer, early->source, early->buffer, early);
    }
}

/* A placer is promised one message from each source at a time, so its messages wait their turn. */
static void rendezvous_arrive(am_t *am, const struct fragment *fragment)
{
    const struct range_head *offer = fragment->head;
    struct peer *peer = peer_of(am, fragment->source);
    struct fetch *fetch = &peer->fetch;
    struct binding binding;
    if (!peer->deferred.first || !is_over_network(peer) || is_lost(peer) || !offer->size)
        return;
    ami_names_find(am, fragment->id, &binding);
    struct early_fetch *early = binding.handler && !binding.placer ? malloc(sizeof *early) : NULL;
    if (!early)
        return;
    *early =
        (struct early_fetch){.offer = *offer, find_source(am, offer, import_region(am, fragment))};
    *(fetch->first ? &fetch->last->next : &fetch->first) = early;
    fetch->last = early;
    if (!fetch->next_to_start)
        fetch->next_to_start = early;
    start_early_fetches(am, peer);
}

/* Ends the first early fetch, which is not running. Returns its buffer, or NULL if it has none. */
static char *end_early_fetch(am_t *am, struct fetch *fetch)
{
    struct early_fetch *early = fetch->first;
    char *buffer = early->buffer;
    fetch->first = early->next;
    if (fetch->next_to_start == early)
        fetch->next_to_start = early->next;
    if (early->source)
        ami_remote_unreference(early->source);
    am->rendezvous.early_bytes -= buffer ? early->offer.size : 0;
    free(early);
    return buffer;
}

/*
 * A sender that gives up in am_finalize releases its memory, which then reads as zeros, or lets its
 * caller write to it. The region's guard tells. The fence keeps a copy ahead of that load.
 */
static bool is_withdrawn(const am_remote_t *region)
{
    atomic_thread_fence(memory_order_acquire);
    return region && !is_current(region);
}

/* Runs the handler on the sender's bytes, or brings them into the assembly, or starts to. */
static int take(am_t *am, struct peer *peer, const struct fragment *fragment, am_remote_t *source)
{
    const struct range_head *offer = fragment->head;
    void *place = ami_ask_placer(am, fragment->source, fragment->id, offer->size);
    const char *mapped = source && source->mapped ? source->mapped + offer->offset : NULL;
    if (mapped && !place && (uintptr_t)mapped % 8 == 0) {
        ami_dispatch(am,
                     &(struct fragment){fragment->source, fragment->id, NULL, mapped, offer->size,
                                        0, offer->size},
                     NULL, 0);
        return TRANSFER_DONE;
    }
    ami_assembly_begin(am, peer, place, offer->size);
    if (!peer->assembly.buffer)
        return AM_ERR_NOMEM;
    if (!mapped)
        return start_fetch(am, peer, offer, source, peer->assembly.buffer, NULL);
    memcpy(peer->assembly.buffer, mapped, offer->size);
    return TRANSFER_DONE;
}

static int accept_offer(am_t *am, struct peer *peer, const struct fragment *fragment)
{
    const struct range_head *offer = fragment->head;
    struct early_fetch *early = peer->fetch.first;
    if (early && early->offer.token == offer->token) {
        early->awaited = early->buffer;
        if (early->awaited)
            return early->outcome;
        end_early_fetch(am, &peer->fetch);
    }
    if (is_lost(peer))
        return AM_ERR_PEER;
    am_remote_t *region = import_region(am, fragment);
    if (!offer->size || is_withdrawn(region))
        return AM_ERR_ARG;
    am_remote_t *source = find_source(am, offer, region);
    int outcome = take(am, peer, fragment, source);
    if (source)
        ami_remote_unreference(source);
    bool copied = outcome == TRANSFER_DONE && peer->assembly.buffer;
    return copied && is_withdrawn(region) ? AM_ERR_ARG : outcome;
}

/* The fetch counts as running until ami_rendezvous_tick has dropped what waits behind it. */
static void sever(am_t *am, struct peer *peer, int status)
{
    char why[ERROR_TEXT_MAX];
    snprintf(why, sizeof why, "rank %d could not fetch a message from its am_send_zc (%s)",
             am->rank, status == AM_ERR_ARG ? "the memory is gone" : am_strerror(status));
    if (peer->link.rank == am->rank)
        ami_leave_job(am, status);
    else
        ami_link_lost(am, peer->link.rank, LOSS_UNREACHABLE, why);
    peer->fetch.state = FETCH_RUNNING;
    peer->fetch.severed = true;
    am->rendezvous.any_severed = true;
}

static bool rendezvous_run(am_t *am, const struct fragment *fragment)
{
    struct peer *peer = peer_of(am, fragment->source);
    struct fetch *fetch = &peer->fetch;
    if (fetch->state == FETCH_RUNNING)
        return false;
    int status = fetch->state == FETCH_ENDED ? fetch->status : accept_offer(am, peer, fragment);
    fetch->state = status == TRANSFER_STARTED ? FETCH_RUNNING : FETCH_NONE;
    if (status < 0)
        sever(am, peer, status);
    if (fetch->state == FETCH_RUNNING)
        return false;
    if (fetch->first && fetch->first->awaited) {
        size_t size = fetch->first->offer.size;
        ami_assembly_adopt(am, peer, end_early_fetch(am, fetch), size);
    }
    start_early_fetches(am, peer);
    ami_reply(am, fragment, AM_OK, NULL, 0);
    ami_assembly_dispatch(am, peer, fragment->id, NULL, 0);
    return true;
}

void ami_rendezvous_tick(am_t *am)
{
    if (!am->rendezvous.any_severed)
        return;
    am->rendezvous.any_severed = false;
    FOR_EACH_PEER (am, peer) {
        if (peer->fetch.severed && is_gone(peer)) {
            ami_deferred_drop(am, peer);
            while (peer->fetch.first)
                free(end_early_fetch(am, &peer->fetch));
            peer->fetch.severed = false;
        }
        am->rendezvous.any_severed |= peer->fetch.severed;
    }
}

void ami_rendezvous_forget(am_t *am, struct peer *peer)
{
    while (peer->fetch.first)
        free(end_early_fetch(am, &peer->fetch));
    am_remote_t **sources = am->rendezvous.sources;
    for (size_t i = 0; i < sizeof am->rendezvous.sources / sizeof(am_remote_t *); i++) {
        if (sources[i] && sources[i]->rank == peer->link.rank) {
            ami_remote_unreference(sources[i]);
            sources[i] = NULL;
        }
    }
}

void ami_rendezvous_destroy(am_t *am)
{
    FOR_EACH_PEER (am, peer) {
        for (struct early_fetch *early = peer->fetch.first; early; early = early->next)
            free(early->buffer);
        FREE_CHAIN(peer->fetch.first, next);
    }
}

const struct protocol ami_rendezvous_protocol = {sizeof(struct range_head), rendezvous_arrive,
                                                 rendezvous_run};
