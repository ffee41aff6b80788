/* Control packets between ranks that have no link, and would otherwise make one. */
#include "handlers/relay/forward.h"

#include "am/msg/receive.h"
#include "am/msg/relay.h"

static void take(am_t *am, const struct indirect_head *head, const struct fragment *fragment)
{
    struct fragment inner = *fragment;
    inner.source = (int)head->source;
    if (head->kind == KIND_PAUSE)
        ami_pause_sends(am, inner.source, fragment->source, fragment->id);
    else if (head->kind == KIND_RECEIPT)
        ami_relay_receipt(am, inner.source, peer_of(am, fragment->source), fragment->id);
    else if (head->kind == KIND_RESUME || head->kind == KIND_NAME_QUERY ||
             head->kind == KIND_NAME_REPLY)
        am->upcalls->protocols[head->kind]->arrive(am, &inner);
    else
        ami_reject_packet(am, fragment->source);
}

static void indirect_arrive(am_t *am, const struct fragment *fragment)
{
    const struct indirect_head *head = fragment->head;
    struct send_desc desc = {KIND_INDIRECT, fragment->id,   head,
                             sizeof *head,  fragment->data, fragment->size};
    if (head->source >= (uint32_t)am->size || head->destination >= (uint32_t)am->size)
        ami_reject_packet(am, fragment->source);
    else if (head->destination == (uint32_t)am->rank)
        take(am, head, fragment);
    else
        ami_post(am, peer_of(am, (int)head->destination), &desc, POST_URGENT | POST_VITAL);
}

const struct protocol ami_indirect_protocol = {sizeof(struct indirect_head),
                                               .arrive = indirect_arrive};
