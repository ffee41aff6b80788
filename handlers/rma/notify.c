/* am_put_notify. A small put travels in the notice itself. */
#include "handlers/rma/rma.h"

#include "am/msg/receive.h"

#include <stdlib.h>

#define CARRY_MAX 3072

static struct send_desc desc_of(const struct notice *notice)
{
    return (struct send_desc){KIND_NOTIFY,           notice->id,   &notice->placed,
                              sizeof notice->placed, notice->data, notice->size};
}

int ami_notice_send(am_t *am, struct peer *peer, const struct notice *notice)
{
    struct send_desc desc = desc_of(notice);
    return ami_post(am, peer, &desc, 0);
}

struct pending_send *ami_notice_create(struct peer *peer, const struct notice *notice)
{
    struct send_desc desc = desc_of(notice);
    struct pending_send *pending = ami_pending_create(peer, &desc, 0);
    if (pending)
        copy_bytes(pending_data(pending), notice->data, notice->size);
    return pending;
}

int ami_notice_follow(am_t *am, int outcome, struct pending_send *notice)
{
    if (outcome < 0)
        free(notice);
    else if (notice)
        ami_backlog_add(am, notice);
    if (outcome >= 0 && !in_handler(am))
        ami_pump(am);
    return outcome;
}

static int carry(am_t *am, am_remote_t *to, const void *from, struct notice *notice,
                 am_counter_t *done)
{
    char both[CARRY_MAX];
    size_t size = notice->placed.size;
    memset(both + pad8(size) - 8, 0, 8);
    memcpy(both, from, size);
    copy_bytes(both + pad8(size), notice->data, notice->size);
    struct send_desc desc = {KIND_CARRY,
                             notice->id,
                             &notice->placed,
                             sizeof notice->placed,
                             both,
                             pad8(size) + notice->size};
    if (!done) /* quiescence covers it, so it needs no answer */
        return ami_post(am, to->peer, &desc, 0);
    struct operation *operation = ami_transfer_create(am, TRANSFER_PUT, to, 0, NULL, 0, done);
    if (!operation)
        return AM_ERR_NOMEM;
    notice->placed.token = operation->token;
    return ami_request(am, operation, &desc, 0);
}

static int put_then_notify(am_t *am, am_remote_t *to, const void *from, const struct notice *notice,
                           am_counter_t *done)
{
    struct pending_send *pending = ami_notice_create(to->peer, notice);
    if (!pending)
        return AM_ERR_NOMEM;
    struct operation *operation = ami_transfer_create(am, TRANSFER_PUT, to, notice->placed.offset,
                                                      (void *)from, notice->placed.size, done);
    int outcome = operation ? ami_transfer_start(am, operation) : AM_ERR_NOMEM;
    if (outcome == TRANSFER_STARTED && !operation->awaits_reply && !operation->transfer.precedes) {
        pending->blocked = true;
        pending->operation = operation;
        operation->pending = pending;
    }
    return ami_notice_follow(am, outcome, pending);
}

int am_put_notify(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size,
                  am_id_t id, const void *data, size_t data_size, unsigned flags,
                  am_counter_t *done)
{
    ENTER(am);
    int status =
        check_access(am, __func__, to, offset, from, size, flags, WRITES_REMOTE | COPIES_RANGE);
    if (status == AM_OK)
        status = ami_check_notice_data(__func__, to, offset, size, (struct span){data, data_size});
    if (status < 0)
        return status;
    struct peer *peer = to->peer;
    /* Where a put finishes at once its counter drops at once, which is worth a system call. */
    bool direct = to->mapped || !size;
    bool carried = !direct && size < CARRY_MAX && data_size <= CARRY_MAX - pad8(size) &&
                   !(done && link_can(&peer->link, LINK_SYNCHRONOUS_RMA) && to->imported.usable);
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
    struct notice notice = {id, data, data_size, {to->number, offset, size, 0}};
    if (direct) {
        write_mapped(to, offset, from, size);
        status = ami_notice_send(am, peer, &notice);
        finish_mapped_put(done);
    } else if (carried) {
        status = carry(am, to, from, &notice, done);
    } else {
        status = put_then_notify(am, to, from, &notice, done);
    }
    return ami_conclude(am, status, peer, flags, done);
}

static bool notify_run(am_t *am, const struct fragment *fragment)
{
    const struct range_head *head = fragment->head;
    void *placed = resolve(am, head);
    if (placed)
        ami_dispatch(am, fragment, placed, head->size);
    else
        ami_defer_failure(am, ami_fail(AM_ERR_ARG,
                                       "rank %d's am_put_notify names memory that rank %d has "
                                       "released, so its handler did not run",
                                       fragment->source, am->rank));
    return true;
}

static bool is_whole_carry(const struct fragment *fragment)
{
    const struct range_head *head = fragment->head;
    return fragment->size == fragment->total && head->size <= fragment->size &&
           pad8(head->size) <= fragment->size;
}

static void carry_arrive(am_t *am, const struct fragment *fragment)
{
    const struct range_head *head = fragment->head;
    char *target = is_whole_carry(fragment) ? resolve(am, head) : NULL;
    if (target)
        memcpy(target, fragment->data, head->size);
    ami_reply(am, fragment, target ? AM_OK : AM_ERR_ARG, NULL, 0);
}

static bool carry_run(am_t *am, const struct fragment *fragment)
{
    if (!is_whole_carry(fragment))
        return true;
    size_t carried = pad8(((const struct range_head *)fragment->head)->size);
    struct fragment notice = *fragment;
    notice.data += carried;
    notice.size = notice.total = fragment->size - carried;
    return notify_run(am, &notice);
}

const struct protocol ami_notify_protocol = {sizeof(struct range_head), .run = notify_run};
const struct protocol ami_carry_protocol = {sizeof(struct range_head), carry_arrive, carry_run};
