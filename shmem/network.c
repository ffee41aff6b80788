/*
 * Operations on memory that is not mapped here.
 *
 * Small puts, small gets and atomics are requests: batched active messages. They run in order, so a
 * fence costs them nothing, and they are not acknowledged one by one. Any answer confirms all that
 * was sent to its PE before, and a quiet asks for an empty one. Larger data goes by am_put and
 * am_get, which move it without a copy.
 */
#include "shmem/network.h"

#include <pthread.h>
#include <stdlib.h>

#define REQUEST_DATA_MAX 4096

/* Starts every request. A put's data follows it. */
struct target {
    uint64_t offset : 48, segment : 8, operation : 4, width : 4;
};

/* Returns to the asker unchanged, with the data after it. */
struct receipt {
    void *into;
    _Atomic size_t *unanswered; /* lowered, unless it is NULL */
    uint64_t confirms;
};

/* Without an answer, it ends before the receipt. A get's operand is its size. */
struct request {
    struct target target;
    uint64_t operand, expected;
    struct receipt receipt;
};

/* Requests that their caller did not wait for. Threads rely on sequential consistency here. */
struct peer {
    _Atomic uint64_t issued, confirmed;
    _Atomic bool is_listed;
};

static struct {
    am_id_t put_id, request_id, answer_id;
    struct peer *peers;
    _Atomic unsigned long sent;
    pthread_mutex_t list_lock;
    int *listed; /* the peers that may have unconfirmed requests */
    _Atomic int listed_count;
} network = {.list_lock = PTHREAD_MUTEX_INITIALIZER};

static const char SERVING[] = "serving another PE";

static char *resolve(const am_msg_t *msg, size_t size)
{
    const struct target *target = msg->data;
    const struct segment *segment =
        &amsh_symmetric.segments[smaller(target->segment, SEGMENTS_MAX)];
    if (unlikely(target->offset + size > size_of(segment)))
        amsh_fail(SERVING, "PE %d named memory that is not symmetric here", msg->source);
    return segment->base + target->offset;
}

static void put_arrive(am_t *am, const am_msg_t *msg, void *unused)
{
    (void)am, (void)unused;
    size_t size = msg->size - sizeof(struct target);
    /* Release: a fence may have come before this put. It pairs with the acquire in a wait. */
    atomic_thread_fence(memory_order_release);
    copy(resolve(msg, size), (const struct target *)msg->data + 1, size);
}

static void request_arrive(am_t *am, const am_msg_t *msg, void *unused)
{
    (void)unused;
    const struct request *request = msg->data;
    enum operation operation = request->target.operation;
    size_t size = operation == OP_GET ? smaller(request->operand, REQUEST_DATA_MAX)
                                      : (size_t)request->target.width;
    struct {
        struct receipt receipt;
        char data[REQUEST_DATA_MAX];
    } answer;
    if (operation != OP_GET)
        apply(resolve(msg, size),
              (struct update){operation, (unsigned)size, request->operand, request->expected},
              answer.data);
    else if (size)
        copy(answer.data, resolve(msg, size), size);
    if (msg->size < sizeof *request)
        return;
    answer.receipt = request->receipt;
    require_ok(SERVING,
               am_send(am, msg->source, network.answer_id, &answer, sizeof answer.receipt + size,
                       answer.receipt.unanswered ? 0 : AM_BATCH));
}

static void answer_arrive(am_t *am, const am_msg_t *msg, void *unused)
{
    (void)am, (void)unused;
    const struct receipt *receipt = msg->data;
    struct peer *peer = &network.peers[msg->source];
    copy(receipt->into, receipt + 1, msg->size - sizeof *receipt);
    if (receipt->confirms > peer->confirmed)
        peer->confirmed = receipt->confirms;
    if (receipt->unanswered)
        --*receipt->unanswered;
}

void amsh_network_open(const char *call)
{
    am_t *am = amsh_job.am;
    network.peers = amsh_allocate(call, (size_t)amsh_job.size, sizeof *network.peers);
    network.listed = amsh_allocate(call, (size_t)amsh_job.size, sizeof *network.listed);
    network.listed_count = 0;
    require_ok(call, am_register(am, "shmem.put", put_arrive, NULL, &network.put_id));
    require_ok(call, am_register(am, "shmem.request", request_arrive, NULL, &network.request_id));
    require_ok(call, am_register(am, "shmem.answer", answer_arrive, NULL, &network.answer_id));
}

void amsh_network_close(void)
{
    free(network.peers);
    free(network.listed);
}

unsigned long amsh_requests_sent(void)
{
    return atomic_load_explicit(&network.sent, memory_order_relaxed); /* a hint */
}

static struct target target_of(struct place place, enum operation operation, unsigned width)
{
    return (struct target){place.offset, (uint64_t)(place.segment - amsh_symmetric.segments),
                           operation, width};
}

static bool is_unconfirmed(int pe)
{
    return network.peers[pe].issued != network.peers[pe].confirmed;
}

/* Sends a request that a quiet must complete. It counts only once it has its place in the order. */
static void issue(const char *call, int pe, am_id_t id, const void *request, size_t size,
                  unsigned flags)
{
    struct peer *peer = &network.peers[pe];
    require_ok(call, am_send(amsh_job.am, pe, id, request, size, flags));
    atomic_store_explicit(&network.sent, amsh_requests_sent() + 1, memory_order_relaxed);
    peer->issued++;
    if (likely(peer->is_listed))
        return;
    pthread_mutex_lock(&network.list_lock);
    if (!peer->is_listed)
        network.listed[network.listed_count++] = pe;
    peer->is_listed = true;
    pthread_mutex_unlock(&network.list_lock);
}

/* The wait for the answer sends the batch, so earlier requests share its packet. */
static void ask(const char *call, int pe, struct request request, _Atomic size_t *unanswered)
{
    request.receipt.unanswered = unanswered;
    request.receipt.confirms = network.peers[pe].issued;
    ++*unanswered;
    require_ok(call,
               am_send(amsh_job.am, pe, network.request_id, &request, sizeof request, AM_BATCH));
}

static int is_zero(void *count)
{
    return *(_Atomic size_t *)count == 0;
}

static void fetch(const char *call, int pe, struct request *request, enum completion completion)
{
    if (completion == NON_BLOCKING) {
        issue(call, pe, network.request_id, request, sizeof *request, AM_BATCH);
        return;
    }
    _Atomic size_t unanswered = 0;
    ask(call, pe, *request, &unanswered);
    amsh_wait(call, is_zero, &unanswered);
}

static void ask_to_confirm(const char *call, int pe, _Atomic size_t *unanswered)
{
    if (is_unconfirmed(pe))
        ask(call, pe, (struct request){.target.operation = OP_GET}, unanswered);
}

static void confirm(const char *call, int pe)
{
    _Atomic size_t unanswered = 0;
    ask_to_confirm(call, pe, &unanswered);
    amsh_wait(call, is_zero, &unanswered);
}

/* An update waits for company, unless a PE is likely to be waiting for it. */
static unsigned flags_for(struct am_shmem_context *context, bool is_urgent)
{
    /* Relaxed: these only choose when a message leaves. */
    if (atomic_load_explicit(&context->follows_fence, memory_order_relaxed)) {
        atomic_store_explicit(&context->follows_fence, false, memory_order_relaxed);
        is_urgent = true;
    }
    return is_urgent && !atomic_load_explicit(&context->batches, memory_order_relaxed) ? 0
                                                                                       : AM_BATCH;
}

static void transfer_to(const char *call, struct am_shmem_context *context, struct place place,
                        const void *source, size_t size, int pe, enum completion completion)
{
    const struct window *window = &place.segment->windows[pe];
    if (context->fences != context->settled) /* a transfer could overtake the requests */
        confirm(call, pe);
    require_ok(call, (completion == BLOCKING ? am_put_copy : am_put)(
                         amsh_job.am, window->remote, window->start + place.offset, source, size, 0,
                         &context->transfers));
}

void amsh_network_put(void *dest, const void *source, size_t size, int pe, const char *call,
                      shmem_ctx_t ctx, enum completion completion)
{
    require_pe(call, pe, amsh_job.size);
    if (size == 0)
        return;
    struct place place = amsh_place(call, dest, size);
    if (size > REQUEST_DATA_MAX) {
        transfer_to(call, context_of(ctx), place, source, size, pe, completion);
        return;
    }
    struct {
        struct target target;
        char data[REQUEST_DATA_MAX];
    } request;
    request.target = target_of(place, OP_SET, 0);
    copy(request.data, source, size);
    issue(call, pe, network.put_id, &request, sizeof request.target + size,
          flags_for(context_of(ctx), false));
}

void amsh_network_get(void *dest, const void *source, size_t size, int pe, const char *call,
                      shmem_ctx_t ctx, enum completion completion)
{
    require_pe(call, pe, amsh_job.size);
    if (size == 0 || amsh_is_constant(source, size)) {
        copy(dest, source, size);
        return;
    }
    struct place place = amsh_place(call, source, size);
    const struct window *window = &place.segment->windows[pe];
    if (size <= REQUEST_DATA_MAX &&
        (!window->is_passive || completion == NON_BLOCKING || is_unconfirmed(pe))) {
        fetch(call, pe, &(struct request){target_of(place, OP_GET, 0), size, .receipt.into = dest},
              completion);
        return;
    }
    am_counter_t own = AM_COUNTER_INIT;
    require_ok(call, am_get(amsh_job.am, dest, window->remote, window->start + place.offset, size,
                            0, completion == BLOCKING ? &own : &context_of(ctx)->transfers));
    if (completion == BLOCKING)
        AWAIT(call, am_counter_wait(amsh_job.am, &own));
}

void amsh_network_atomic(const void *word, const struct update *update, void *old, int pe,
                         const char *call, shmem_ctx_t ctx, enum completion completion)
{
    require_pe(call, pe, amsh_job.size);
    if (update->operation == OP_FETCH && amsh_is_constant(word, update->width)) {
        copy(old, word, update->width);
        return;
    }
    struct place place = amsh_place(call, word, update->width);
    if ((uintptr_t)word % update->width)
        amsh_fail(call, "the address %p is not aligned to %u bytes", word, update->width);
    struct request request = {target_of(place, update->operation, update->width), update->operand,
                              update->expected, .receipt.into = old};
    if (old)
        fetch(call, pe, &request, completion);
    else
        issue(call, pe, network.request_id, &request, offsetof(struct request, receipt),
              flags_for(context_of(ctx), completion == URGENT));
}

void amsh_network_follow_put(const char *call, shmem_ctx_t ctx, size_t size)
{
    if (amsh_symmetric.has_partly_mapped)
        amsh_network_quiet(call, context_of(ctx));
    else if (size > REQUEST_DATA_MAX)
        require_ok(call, am_fence(amsh_job.am));
}

void amsh_network_fence(const char *call, struct am_shmem_context *context)
{
    context->fences++;
    atomic_store_explicit(&context->follows_fence, true, memory_order_relaxed); /* see flags_for */
    amsh_network_follow_put(call, context, SIZE_MAX);
}

static void await_quiet(const char *call, struct am_shmem_context *context,
                        _Atomic size_t *unanswered)
{
    amsh_wait(call, is_zero, unanswered);
    AWAIT(call, am_counter_wait(amsh_job.am, &context->transfers));
}

/* Requests are counted by PE and not by context, so this completes those of other contexts too. */
void amsh_network_quiet(const char *call, struct am_shmem_context *context)
{
    _Atomic size_t unanswered = 0;
    unsigned long fences = context->fences;
    pthread_mutex_lock(&network.list_lock);
    int kept = 0;
    for (int i = 0; i < network.listed_count; i++) {
        int pe = network.listed[i];
        /* Cleared before the test: a thread in issue sees this, or the test sees its request. */
        network.peers[pe].is_listed = false;
        if (is_unconfirmed(pe)) {
            network.peers[pe].is_listed = true;
            network.listed[kept++] = pe;
            ask_to_confirm(call, pe, &unanswered);
        }
    }
    network.listed_count = kept;
    pthread_mutex_unlock(&network.list_lock);
    await_quiet(call, context, &unanswered);
    context->settled = fences;
}

void amsh_network_quiet_some(const char *call, struct am_shmem_context *context, const int *pes,
                             size_t count)
{
    _Atomic size_t unanswered = 0;
    for (size_t i = 0; i < count; i++)
        ask_to_confirm(call, member_of(context->team, pes[i]), &unanswered);
    await_quiet(call, context, &unanswered);
}
