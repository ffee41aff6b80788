/* am_put_notify. A small put travels in the notice itself. */
#include "handlers/onesided.h"

#include "am/receive.h"

#include <stdlib.h>

#define CARRY_MAX 3072

struct parcel *ami_notice_create(am_remote_t *to, size_t offset, size_t size, am_id_t id,
                                 const void *data, size_t data_size)
{
    struct range_head head = {to->number, offset, size, 0};
    struct parcel *parcel = ami_parcel_create(
        to->peer, &(struct letter){KIND_NOTIFY, id, &head, sizeof head, NULL, data_size},
        data_size);
    if (parcel) {
        parcel->letter.data = parcel_data(parcel);
        copy_bytes(parcel_data(parcel), data, data_size);
    }
    return parcel;
}

int ami_notify(am_t *am, am_remote_t *to, size_t offset, size_t size, am_id_t id, const void *data,
               size_t data_size)
{
    struct range_head head = {to->number, offset, size, 0};
    int status =
        ami_post(am, to->peer,
                 &(struct letter){KIND_NOTIFY, id, &head, sizeof head, data, data_size}, 0, NULL);
    return status < 0 ? status : TRANSFER_DONE;
}

static int carry(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size,
                 am_id_t id, const void *data, size_t data_size, am_counter_t *done)
{
    char both[CARRY_MAX];
    memset(both + pad8(size) - 8, 0, 8);
    memcpy(both, from, size);
    copy_bytes(both + pad8(size), data, data_size);
    struct range_head head = {to->number, offset, size, 0};
    struct letter letter = {KIND_CARRY, id, &head, sizeof head, both, pad8(size) + data_size};
    if (!done) { /* quiescence covers it, so it needs no answer */
        int status = ami_post(am, to->peer, &letter, 0, NULL);
        return status < 0 ? status : TRANSFER_DONE;
    }
    struct operation *operation = ami_transfer_create(am, TRANSFER_PUT, to, offset, NULL, 0, done);
    if (!operation)
        return AM_ERR_NOMEM;
    head.token = operation->token;
    return ami_request(am, operation, &letter, 0);
}

static int put_then_notify(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size,
                           struct parcel *notice, am_counter_t *done)
{
    struct operation *operation =
        notice ? ami_transfer_create(am, TRANSFER_PUT, to, offset, (void *)from, size, done) : NULL;
    int outcome = operation ? ami_transfer_start(am, operation) : AM_ERR_NOMEM;
    if (outcome < 0) {
        free(notice);
        return outcome;
    }
    if (outcome == TRANSFER_STARTED && !operation->awaits_reply && !operation->transfer.precedes) {
        notice->blocked = true;
        notice->operation = operation;
        operation->parcel = notice;
    }
    ami_parcel_queue(am, notice);
    if (!in_handler(am))
        ami_outbox_pump(am);
    return outcome;
}

int am_put_notify(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size,
                  am_id_t id, const void *data, size_t data_size, unsigned flags,
                  am_counter_t *done)
{
    ENTER(am);
    int status = check_access(am, __func__, to, offset, from, size, flags);
    if (status < 0)
        return status;
    struct peer *peer = to->peer;
    /* With CMA, a counter can drop at once, which is worth a system call. */
    bool direct = to->mapped || !size;
    bool carried = !direct && size < CARRY_MAX && data_size <= CARRY_MAX - pad8(size) &&
                   !(done && to->via == am->local && to->imported.usable);
    status = ami_check_message(am, __func__, peer->link.rank, id, data, data_size);
    if (status == AM_OK)
        status = ami_admit(am, __func__, peer,
                           sizeof(struct range_head) + (carried ? pad8(size) : 0) + data_size,
                           flags & AM_TRY);
    if (status == AM_OK)
        status = ami_prepare(am, peer);
    if (status < 0)
        return status;
    observe_transfer(am, peer, RECORD_PUT, size);
    observe_message(am, peer, id, data_size, 0);
    if (direct) {
        write_mapped(to, offset, from, size);
        status = ami_notify(am, to, offset, size, id, data, data_size);
    } else if (carried) {
        status = carry(am, to, offset, from, size, id, data, data_size, done);
    } else {
        status = put_then_notify(am, to, offset, from, size,
                                 ami_notice_create(to, offset, size, id, data, data_size), done);
    }
    return ami_conclude(am, status, peer, flags, done);
}

bool ami_notify_run(am_t *am, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    void *placed = resolve(am, head);
    if (placed)
        ami_dispatch(am, piece, placed, head->size);
    else
        ami_defer_failure(am, ami_fail(AM_ERR_ARG,
                                       "rank %d's am_put_notify names memory that rank %d has "
                                       "released, so its handler did not run",
                                       piece->source, am->rank));
    return true;
}

static bool is_whole_carry(const struct piece *piece)
{
    const struct range_head *head = piece->head;
    return piece->size == piece->total && head->size <= piece->size &&
           pad8(head->size) <= piece->size;
}

void ami_carry_arrive(am_t *am, const struct piece *piece)
{
    const struct range_head *head = piece->head;
    char *target = is_whole_carry(piece) ? resolve(am, head) : NULL;
    if (target)
        memcpy(target, piece->data, head->size);
    ami_reply(am, piece->source, head->token, target ? AM_OK : AM_ERR_ARG, NULL, 0);
}

bool ami_carry_run(am_t *am, const struct piece *piece)
{
    if (!is_whole_carry(piece))
        return true;
    size_t carried = pad8(((const struct range_head *)piece->head)->size);
    struct piece notice = *piece;
    notice.data += carried;
    notice.size = notice.total = piece->size - carried;
    return ami_notify_run(am, &notice);
}
