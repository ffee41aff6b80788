/*
 * A step's message above AM_COLL_EAGER_SIZE. Its receiver always says when it is ready.
 *
 * Over a network, a sender with credit streams without waiting for that, and the word returns the
 * credit. Where a rendezvous gains, the sender answers the word with an offer. The receiver fetches
 * the bytes and says so, and an empty message from the sender ends the step. That last message
 * proves that the sender's call had not failed, and given the buffer back, while it was read.
 */
#include "handlers/coll/collective.h"

#include "am/msg/policy.h"
#include "am/msg/post.h"
#include "handlers/rma/rma.h"

#define CREDIT_WINDOWS 4 /* of AM_WINDOW, with each peer */

/* The data of a KIND_READY. */
enum readiness { FOR_STREAM, FOR_OFFER, FETCHED };

struct offer_head {
    struct collective_head collective;
    struct range_head range;
};

/* A message that left before its receiver was ready. */
struct credit_used {
    struct match match; /* first: the table hands it back */
    size_t size;
};

static int say(am_t *am, const struct step *step, enum readiness readiness)
{
    const struct collective_head *head = &step->collective->head;
    struct send_desc desc = {KIND_READY,   step->match.id,        head,
                             sizeof *head, &(uint8_t){readiness}, 1};
    int status = ami_post(am, peer_of(am, step->match.rank), &desc, POST_URGENT);
    am->collectives->sent += status == AM_OK;
    return status;
}

/* A network can bring an operand into the result's place only if this rank's own is not there. */
int ami_say_ready(am_t *am, const struct step *step)
{
    const struct link *link = &peer_of(am, step->match.rank)->link;
    bool fetches = link_can(link, LINK_SHARED_MEMORY) ||
                   (link_can(link, LINK_PASSIVE_RMA) && step->from != step->into &&
                    is_exposed_to(ami_mem_find(am, step->into, step->size), link));
    return say(am, step, fetches ? FOR_OFFER : FOR_STREAM);
}

/*
 * The region to offer, or NULL. On one host it must be mapped: for data that the sender has just
 * written, the kernel's copy between processes takes up to twice as long as the ring's two.
 */
static const am_mem_t *region_to_offer(const am_t *am, const struct peer *peer,
                                       const struct step *step)
{
    const struct link *link = &peer->link;
    const am_mem_t *mem = ami_mem_find(am, step->from, step->size);
    bool fetchable = is_over_network(peer)
                         ? link_can(link, LINK_PASSIVE_RMA) && is_exposed_to(mem, link)
                         : mem && mem->allocation.size && link_can(link, LINK_MAPS_ALLOCATIONS);
    return fetchable && ami_choose_method(am, peer, step->size, (struct buffer_terms){true, mem}) ==
                            BY_RENDEZVOUS
               ? mem
               : NULL;
}

bool ami_use_credit(am_t *am, const struct step *step)
{
    struct peer *peer = peer_of(am, step->match.rank);
    if (!is_over_network(peer) ||
        peer->credit_used + step->size > CREDIT_WINDOWS * am->settings.window ||
        region_to_offer(am, peer, step))
        return false;
    struct credit_used *used = malloc(sizeof *used);
    if (!used)
        return false;
    *used = (struct credit_used){step->match, step->size};
    match_add(&am->collectives->credits_used, &used->match);
    peer->credit_used += step->size;
    return true;
}

bool ami_return_credit(am_t *am, const struct match *key)
{
    struct credit_used *used =
        (struct credit_used *)match_take(&am->collectives->credits_used, key);
    if (!used)
        return false;
    peer_of(am, key->rank)->credit_used -= used->size;
    free(used);
    return true;
}

void ami_end_offer(am_t *am, struct step *step)
{
    if (step->offered_region)
        ami_mem_hold(am, step->offered_region, false);
    step->offered_region = 0;
}

int ami_answer_ready(am_t *am, struct step *step, const struct fragment *ready)
{
    enum readiness readiness = ready->size ? (uint8_t)*ready->data : FOR_STREAM;
    ami_end_offer(am, step);
    step->fetched = readiness == FETCHED;
    struct peer *peer = peer_of(am, step->match.rank);
    const am_mem_t *mem = readiness == FOR_OFFER ? region_to_offer(am, peer, step) : NULL;
    if (!mem)
        return AM_OK;
    struct offer_head head = {step->collective->head,
                              {mem->number, (uint64_t)(step->from - mem->base), step->size, 0}};
    struct send_desc desc = {KIND_OFFER,  step->match.id, &head,
                             sizeof head, mem->key,       mem->key_size};
    int status = ami_post(am, peer, &desc, POST_URGENT);
    if (status < 0)
        return status;
    am->collectives->sent++;
    step->offered_region = mem->number;
    ami_mem_hold(am, mem->number, true);
    return OFFERED;
}

/* After a failure to fetch them, the sender streams the bytes, unless it is lost. */
static int conclude_fetch(am_t *am, struct step *step, int status)
{
    step->fetched = status == AM_OK;
    if (step->fetched && step->from)
        ami_combine(step, step->into);
    return say(am, step, step->fetched ? FETCHED : FOR_STREAM);
}

static void fetch_ended(am_t *am, struct operation *operation, int status)
{
    struct step *step = operation->context;
    step->collective->fetches--;
    if (step->collective->halted)
        tick_soon(am);
    else if ((status = conclude_fetch(am, step, status)) < 0)
        ami_collective_fail(am, step->collective, status);
}

static int fetch(am_t *am, struct step *step, const struct fragment *offer, am_remote_t *source)
{
    const struct range_head *range = &((const struct offer_head *)offer->head)->range;
    size_t offset = range->offset;
    if (source->mapped) {
        struct fragment whole = {offer->source, offer->id, offer->head, source->mapped + offset,
                                 step->size,    0,         step->size};
        int status = ami_absorb(am, step, &whole);
        step->fetched = true;
        return status < 0 ? status : say(am, step, FETCHED);
    }
    struct operation *operation =
        source->imported.usable && step->from != step->into
            ? ami_transfer_create(am, TRANSFER_GET, source, offset, step->into, step->size, NULL)
            : NULL;
    if (!operation)
        return say(am, step, FOR_STREAM);
    operation->finish = fetch_ended;
    operation->context = step;
    int outcome = ami_transfer_start(am, operation);
    if (outcome != TRANSFER_STARTED)
        return conclude_fetch(am, step, outcome);
    step->collective->fetches++;
    return AM_OK;
}

static void offer_arrive(am_t *am, const struct fragment *fragment)
{
    const struct range_head *range = &((const struct offer_head *)fragment->head)->range;
    struct step *step = ami_find_posted(am, fragment, KIND_COLLECTIVE);
    am->collectives->received++;
    if (!step) /* its call has failed since it said that it was ready */
        return;
    am_remote_t *source = NULL;
    int status = range->size == step->size ? AM_OK : ami_fail_sizes(am, step, range->size);
    if (status == AM_OK) {
        source = ami_offered_memory(am, fragment, range);
        status = source ? fetch(am, step, fragment, source) : say(am, step, FOR_STREAM);
    }
    if (status < 0)
        ami_collective_fail(am, step->collective, status);
    if (source)
        ami_remote_unreference(source);
}

const struct protocol ami_offer_protocol = {sizeof(struct offer_head), .arrive = offer_arrive};
