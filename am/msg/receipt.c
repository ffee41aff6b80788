/*
 * The inlined sends count nothing by peer. Instead a request diverts the next message to the
 * general path, which advances the peer's serial.
 */
#include "am/msg/receipt.h"

#include "am/msg/post.h"

int ami_request_receipt(am_t *am, struct peer *peer)
{
    int status = ami_prepare(am, peer);
    if (status < 0)
        return status;
    uint64_t serial = peer->receipts.serial + 1;
    status =
        ami_post(am, peer, &(struct send_desc){KIND_RECEIPT_REQUEST, .id = serial}, POST_VITAL);
    if (status < 0)
        return status;
    peer->receipts.requested = peer->receipts.serial = serial;
    divert_next_message(peer);
    return AM_OK;
}

static bool request_run(am_t *am, const struct fragment *fragment)
{
    /* Not urgent: it must not overtake the backlog. */
    ami_post(am, peer_of(am, fragment->source),
             &(struct send_desc){KIND_RECEIPT, .id = fragment->id}, POST_VITAL);
    return true;
}

static void receipt_arrive(am_t *am, const struct fragment *fragment)
{
    struct receipts *receipts = &peer_of(am, fragment->source)->receipts;
    if (fragment->id > receipts->received && fragment->id <= receipts->requested)
        receipts->received = fragment->id;
}

const struct protocol ami_receipt_request_protocol = {.run = request_run};
const struct protocol ami_receipt_protocol = {.arrive = receipt_arrive};
