/*
 * Large puts and gets without RDMA. UCX would emulate them in small copied fragments, unchecked and
 * several times slower than its rendezvous messages, so they travel as those:
 *
 *     put: WRITE and the bytes ->, <- WRITTEN        get: READ ->, <- REPLY and the bytes
 *
 * The answer is STALE if the target has released the memory.
 */
#include "transport/ucx/ucx.h"

#include <stdlib.h>
#include <string.h>

enum step { WRITE, WRITTEN, READ, REPLY, STALE };

struct note {
    uint64_t token; /* names the transfer at its origin */
    uint64_t region, offset, size;
    uint32_t sender, step;
};

static void free_note(struct ucx_peer *peer, void *kept)
{
    const struct note *note = kept;
    const struct transport_env *env = peer->ucx->base.env;
    if (note->step == REPLY)
        env->hold(env->core, note->region, false);
    free(kept);
}

static void send_note(struct ucx_peer *peer, struct note note, const void *bytes)
{
    struct note *kept = is_live(peer) ? malloc(sizeof *kept) : NULL;
    if (!kept) {
        ami_ucx_mark_failed(peer, "this rank ran out of memory");
        return;
    }
    *kept = note;
    kept->sender = (uint32_t)peer->ucx->base.env->rank;
    if (note.step == REPLY)
        peer->ucx->base.env->hold(peer->ucx->base.env->core, note.region, true);
    ucp_request_param_t how;
    followed(&how, peer, bytes ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER);
    ucs_status_ptr_t request = ami_ucp.am_send_nbx(peer->ep, MESSAGE_NOTE, kept, sizeof *kept,
                                                   bytes, bytes ? note.size : 0, &how);
    ami_ucx_follow(peer, request, (struct completion){free_note, kept});
    want_fence(peer);
}

static void confirm_write(struct ucx_peer *peer, void *kept)
{
    const struct note *write = kept;
    peer->ucx->base.env->hold(peer->ucx->base.env->core, write->region, false);
    send_note(peer, (struct note){.token = write->token, .step = WRITTEN}, NULL);
    free(kept);
}

static void bytes_received(void *request, ucs_status_t status, size_t size, void *peer)
{
    (void)size;
    ami_ucx_request_ended(request, status, peer);
}

static void receive_bytes(struct ucx_peer *peer, void *offer, void *into, size_t size,
                          struct completion completion)
{
    ucp_request_param_t how;
    followed(&how, peer, 0)->cb.recv_am = bytes_received;
    ami_ucx_follow(peer,
                   ami_ucp.am_recv_data_nbx(peer->ucx->engine.worker, offer, into, size, &how),
                   completion);
}

static void serve(struct ucx_peer *peer, struct note note, void *offer)
{
    const struct transport_env *env = peer->ucx->base.env;
    void *bytes = env->resolve(env->core, note.region, note.offset, note.size);
    if (bytes && note.step == WRITE) {
        struct note *kept = malloc(sizeof *kept);
        if (!kept) {
            ami_ucx_mark_failed(peer, "this rank ran out of memory");
            return;
        }
        *kept = note;
        env->hold(env->core, note.region, true);
        receive_bytes(peer, offer, bytes, note.size, (struct completion){confirm_write, kept});
    } else {
        note.step = bytes ? REPLY : STALE;
        send_note(peer, note, bytes);
    }
}

/* Answers come nearly in order, so the search is short. */
static void take_answer(struct ucx_peer *peer, struct note note, void *offer)
{
    struct transfer *before = NULL, *transfer = peer->waiting.first;
    for (; transfer && (uintptr_t)transfer != note.token; transfer = transfer->next)
        before = transfer;
    if (!transfer)
        return;
    *(before ? &before->next : &peer->waiting.first) = transfer->next;
    if (peer->waiting.last == transfer)
        peer->waiting.last = before;
    transfer->next = NULL;

    const struct transport_env *env = peer->ucx->base.env;
    if (note.step == REPLY)
        receive_bytes(peer, offer, transfer->local, transfer->size,
                      (struct completion){ami_ucx_finish, transfer});
    else if (note.step == WRITTEN)
        env->finished(env->core, transfer, AM_OK);
    else
        env->finished(env->core, transfer,
                      ami_fail(AM_ERR_ARG,
                               "rank %d has released the memory that a remote refers to",
                               peer->rank));
}

ucs_status_t ami_ucx_note_arrived(void *user, const void *header, size_t header_size, void *offer,
                                  size_t size, const ucp_am_recv_param_t *how)
{
    struct ucx *ucx = user;
    struct note note;
    if (header_size != sizeof note)
        return UCS_OK;
    memcpy(&note, header, sizeof note);
    struct ucx_peer *peer = sender_of(ucx, note.sender);
    bool has_bytes = (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) && size == note.size;
    if (!peer || has_bytes != (note.step == WRITE || note.step == REPLY))
        return UCS_OK;
    if (note.step == WRITE || note.step == READ)
        serve(peer, note, offer);
    else
        take_answer(peer, note, offer);
    return UCS_OK;
}

void ami_ucx_start_bulk(struct ucx_peer *peer, struct transfer *transfer)
{
    bool put = transfer->kind == TRANSFER_PUT;
    const struct note note = {.token = (uintptr_t)transfer,
                              .region = transfer->region,
                              .offset = transfer->offset,
                              .size = transfer->size,
                              .step = put ? WRITE : READ};
    append_transfer(&peer->waiting, transfer);
    send_note(peer, note, put ? transfer->local : NULL);
}
