/*
 * The receiver's half of a rendezvous: it reads the message in place if it can map it, and
 * otherwise gets it, when it is ready to run the handler.
 */
#include "handlers/rma/rma.h"

#include "am/msg/receive.h"

/* Importing is slow, and a sender tends to use the same few regions. */
static int find_source(am_t *am, const struct fragment *fragment, am_remote_t **remote)
{
    const struct range_head *head = fragment->head;
    const size_t count = sizeof am->rendezvous.sources / sizeof(am_remote_t *);
    am_remote_t **slot =
        &am->rendezvous.sources[((size_t)fragment->source * 5 + head->number) % count];
    if (!*slot || (*slot)->peer->link.rank != fragment->source || (*slot)->number != head->number) {
        if (*slot)
            ami_remote_unreference(*slot);
        *slot = NULL;
        int status = ami_remote_import(am, fragment->data, fragment->size, slot);
        if (status < 0)
            return status;
    }
    *remote = *slot;
    if (head->size && head->offset <= (*slot)->size && head->size <= (*slot)->size - head->offset &&
        is_current(*slot))
        return AM_OK;
    return ami_fail(AM_ERR_ARG, "rank %d offered a range outside its memory", fragment->source);
}

static void fetch_ended(am_t *am, struct operation *operation, int status)
{
    struct peer *peer = peer_of(am, operation->transfer.rank);
    peer->fetch.state = FETCH_ENDED;
    peer->fetch.status = status;
}

/* Runs the handler on the sender's bytes, or starts to bring them into the assembly. */
static int take(am_t *am, const struct fragment *fragment, am_remote_t *remote, size_t offset,
                size_t size)
{
    struct peer *peer = remote->peer;
    void *place = ami_ask_placer(am, fragment->source, fragment->id, size);
    const char *mapped = remote->mapped ? remote->mapped + offset : NULL;
    if (mapped && !place && (uintptr_t)mapped % 8 == 0) {
        ami_dispatch(
            am, &(struct fragment){fragment->source, fragment->id, NULL, mapped, size, 0, size},
            NULL, 0);
        return TRANSFER_DONE;
    }
    ami_assembly_begin(am, peer, place, size);
    if (!peer->assembly.buffer)
        return AM_ERR_NOMEM;
    if (mapped) {
        memcpy(peer->assembly.buffer, mapped, size);
        return TRANSFER_DONE;
    }
    struct operation *operation =
        ami_transfer_create(am, TRANSFER_GET, remote, offset, peer->assembly.buffer, size, NULL);
    if (!operation)
        return AM_ERR_NOMEM;
    operation->finish = fetch_ended;
    return ami_transfer_start(am, operation);
}

static int accept_offer(am_t *am, struct peer *peer, const struct fragment *fragment)
{
    const struct range_head *head = fragment->head;
    am_remote_t *remote;
    int status = head->number ? find_source(am, fragment, &remote)
                              : ami_remote_of_offer(am, peer, head->token, head->offset, head->size,
                                                    &remote);
    if (status < 0)
        return status;
    status = take(am, fragment, remote, head->number ? head->offset : 0, head->size);
    if (!head->number)
        ami_remote_unreference(remote);
    return status;
}

static bool rendezvous_run(am_t *am, const struct fragment *fragment)
{
    struct peer *peer = peer_of(am, fragment->source);
    if (peer->fetch.state == FETCH_RUNNING)
        return false;
    int status =
        peer->fetch.state == FETCH_ENDED ? peer->fetch.status : accept_offer(am, peer, fragment);
    peer->fetch.state = status == TRANSFER_STARTED ? FETCH_RUNNING : FETCH_NONE;
    if (peer->fetch.state == FETCH_RUNNING)
        return false;
    ami_reply(am, fragment, status, NULL, 0);
    if (status == TRANSFER_DONE)
        ami_assembly_dispatch(am, peer, fragment->id, NULL, 0);
    else
        ami_assembly_end(am, &peer->assembly);
    return true;
}

const struct protocol ami_rendezvous_protocol = {sizeof(struct range_head), .run = rendezvous_run};
