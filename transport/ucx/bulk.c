/*
 * Large puts and gets without RDMA. UCX would emulate them in small copied pieces, several times
 * slower than its rendezvous messages, so they travel as those:
 *
 *     put: WRITE and the bytes ->, <- WRITTEN        get: READ ->, <- REPLY and the bytes
 */
#include "transport/ucx/ucx.h"

#include <stdlib.h>
#include <string.h>

enum step { WRITE, WRITTEN, READ, REPLY };

struct note {
    uint64_t token; /* names the transfer at its origin */
    uint64_t address, size;
    uint32_t sender, step;
};

/* Something that UCX is doing for a note. */
struct errand {
    struct note note;
    struct peer *peer;
    struct transfer *transfer; /* whose buffer is in use; NULL at the target */
    bool receiving;
};

static void send_note(struct peer *peer, struct note note, const void *bytes,
                      struct transfer *transfer);

static void end_errand(struct errand *errand, ucs_status_t status)
{
    struct peer *peer = errand->peer;
    ami_ucx_end_work(peer, status);
    if (errand->transfer && !peer->ucx->closing)
        ami_ucx_end_wait(peer, errand->transfer, status);
    if (errand->receiving && errand->note.step == WRITE)
        send_note(peer, (struct note){.token = errand->note.token, .step = WRITTEN}, NULL, NULL);
    free(errand);
}

static void note_sent(void *request, ucs_status_t status, void *errand)
{
    end_errand(errand, status);
    ami_ucp.request_free(request);
}

static void bytes_received(void *request, ucs_status_t status, size_t size, void *errand)
{
    (void)size;
    note_sent(request, status, errand);
}

/* NULL if the peer has failed, or fails now for want of memory. */
static struct errand *begin_errand(struct peer *peer, struct note note, struct transfer *transfer,
                                   ucp_request_param_t *how)
{
    struct errand *errand = peer->health == PEER_LIVE ? malloc(sizeof *errand) : NULL;
    if (!errand) {
        ami_ucx_condemn(peer, "this rank ran out of memory");
        if (transfer)
            ami_ucx_end_wait(peer, transfer, UCS_ERR_CANCELED);
        return NULL;
    }
    *errand = (struct errand){.note = note, .peer = peer, .transfer = transfer};
    *how = (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .user_data = errand,
    };
    begin_work(peer);
    return errand;
}

static void send_note(struct peer *peer, struct note note, const void *bytes,
                      struct transfer *transfer)
{
    ucp_request_param_t how;
    note.sender = (uint32_t)peer->ucx->env->rank;
    struct errand *errand = begin_errand(peer, note, transfer, &how);
    if (!errand)
        return;
    how.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    how.flags = bytes ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER;
    how.cb.send = note_sent;
    ucs_status_ptr_t request = ami_ucp.am_send_nbx(peer->ep, MESSAGE_BULK, &errand->note,
                                                   sizeof note, bytes, bytes ? note.size : 0, &how);
    if (!UCS_PTR_IS_PTR(request))
        end_errand(errand, UCS_PTR_STATUS(request));
    want_fence(peer);
}

static void receive_bytes(struct peer *peer, struct note note, void *offer, void *into,
                          struct transfer *transfer)
{
    ucp_request_param_t how;
    struct errand *errand = begin_errand(peer, note, transfer, &how);
    if (!errand)
        return;
    errand->receiving = true;
    how.cb.recv_am = bytes_received;
    ucs_status_ptr_t request = ami_ucp.am_recv_data_nbx(
        peer->ucx->engine.worker, offer, into, transfer ? transfer->size : note.size, &how);
    if (!UCS_PTR_IS_PTR(request))
        end_errand(errand, UCS_PTR_STATUS(request));
}

/* Answers come nearly in order, so the search is short. NULL if nothing awaits this one. */
static struct transfer *take_unanswered(struct peer *peer, uint64_t token)
{
    struct transfer_list *queue = &peer->unanswered;
    struct transfer *before = NULL, *transfer = queue->first;
    for (; transfer && (uintptr_t)transfer != token; transfer = transfer->next)
        before = transfer;
    if (!transfer)
        return NULL;
    *(before ? &before->next : &queue->first) = transfer->next;
    if (queue->last == transfer)
        queue->last = before;
    return transfer;
}

ucs_status_t ami_ucx_note_arrived(void *user, const void *header, size_t header_size, void *offer,
                                  size_t size, const ucp_am_recv_param_t *how)
{
    struct ucx *ucx = user;
    struct note note;
    if (header_size != sizeof note || ucx->closing)
        return UCS_OK;
    memcpy(&note, header, sizeof note);
    struct peer *peer =
        note.sender < (uint32_t)ucx->env->size ? ami_ucx_heard_from(ucx, (int)note.sender) : NULL;
    bool has_bytes = (how->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) && size == note.size;
    if (!peer || has_bytes != (note.step == WRITE || note.step == REPLY))
        return UCS_OK;

    struct transfer *transfer;
    if (note.step == WRITE) {
        receive_bytes(peer, note, offer, (void *)(uintptr_t)note.address, NULL);
    } else if (note.step == READ) {
        note.step = REPLY;
        send_note(peer, note, (void *)(uintptr_t)note.address, NULL);
    } else if ((transfer = take_unanswered(peer, note.token))) {
        if (note.step == REPLY)
            receive_bytes(peer, note, offer, transfer->local, transfer);
        else
            ami_ucx_end_wait(peer, transfer, UCS_OK);
    }
    return UCS_OK;
}

void ami_ucx_start_bulk(struct peer *peer, struct transfer *transfer)
{
    bool put = transfer->kind == TRANSFER_PUT;
    const struct note note = {.token = (uintptr_t)transfer,
                              .address = transfer->address,
                              .size = transfer->size,
                              .step = put ? WRITE : READ};
    append_transfer(&peer->unanswered, transfer);
    send_note(peer, note, put ? transfer->local : NULL, transfer);
}

void ami_ucx_give_up_bulk(struct peer *peer)
{
    for (struct transfer *transfer; (transfer = pop_transfer(&peer->unanswered));)
        ami_ucx_end_wait(peer, transfer, UCS_ERR_CANCELED);
}
