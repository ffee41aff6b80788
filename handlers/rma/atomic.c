/*
 * Atomics. A NIC's are not atomic against a CPU's, so either every rank of the job uses the NIC,
 * the owner too, or all use a CPU: their own where the memory is mapped, and else the owner's. A
 * NIC changes 8 bytes at a time, so 4-byte words always go to a CPU, and so does memory that the
 * NIC has no key for.
 */
#include "handlers/rma/rma.h"

#include "transport/atomic_ops.h"

struct atomic_head {
    struct range_head word;
    uint64_t operand, expected;
};

/* Sequentially consistent, so that programs can build locks of them. */
#define DEFINE_APPLY(name, type)                                                                   \
    __attribute__((noinline)) static type name##_by_swapping(_Atomic(type) *word,                  \
                                                             am_atomic_op_t op, type operand)      \
    {                                                                                              \
        type old = atomic_load(word);                                                              \
        while (!atomic_compare_exchange_weak(word, &old,                                           \
                                             (type)atomic_outcome(op, sizeof old, old, operand)))  \
            continue;                                                                              \
        return old;                                                                                \
    }                                                                                              \
    static inline void name(void *address, am_atomic_op_t op, type operand, type old,              \
                            void *result)                                                          \
    {                                                                                              \
        _Atomic(type) *word = address;                                                             \
        if (op == AM_ATOMIC_ADD)                                                                   \
            old = atomic_fetch_add(word, operand);                                                 \
        else if (op == AM_ATOMIC_CAS)                                                              \
            atomic_compare_exchange_strong(word, &old, operand);                                   \
        else if (op == AM_ATOMIC_SWAP)                                                             \
            old = atomic_exchange(word, operand);                                                  \
        else if (op == AM_ATOMIC_AND)                                                              \
            old = atomic_fetch_and(word, operand);                                                 \
        else if (op == AM_ATOMIC_OR)                                                               \
            old = atomic_fetch_or(word, operand);                                                  \
        else if (op == AM_ATOMIC_XOR)                                                              \
            old = atomic_fetch_xor(word, operand);                                                 \
        else if (op == AM_ATOMIC_FETCH)                                                            \
            old = atomic_load(word);                                                               \
        else                                                                                       \
            old = name##_by_swapping(word, op, operand);                                           \
        if (result)                                                                                \
            memcpy(result, &old, sizeof old);                                                      \
    }

DEFINE_APPLY(apply32, uint32_t)
DEFINE_APPLY(apply64, uint64_t)

static inline void apply(void *word, size_t width, am_atomic_op_t op, uint64_t operand,
                         uint64_t expected, void *old)
{
    if (width == 8)
        apply64(word, op, operand, expected, old);
    else
        apply32(word, op, (uint32_t)operand, (uint32_t)expected, old);
}

static bool is_valid(uint64_t address, size_t width, uint64_t op)
{
    return (width == 8 || width == 4) && (address & (width - 1)) == 0 && op <= AM_ATOMIC_FADD;
}

static int start_on_device(am_t *am, struct operation *operation)
{
    am_remote_t *at = operation->remote;
    struct transport *device = network_of(am);
    if (at->atomics_key)
        operation->transfer.key = at->atomics_key;
    at->made_atomic = operation->needs_calls = true;
    expect_network(am);
    return ami_operation_begin(am, operation,
                               device->ops.start(device, &at->peer->link, &operation->transfer));
}

__attribute__((noinline)) static int send_atomic(am_t *am, am_remote_t *at, struct atomic_head head,
                                                 am_atomic_op_t op, void *old, unsigned flags,
                                                 am_counter_t *done)
{
    bool on_device = at->device_atomics && head.word.size == 8;
    int status =
        on_device && is_behind_fence(am, at->peer) ? ami_await_fence(am, at->peer, flags) : AM_OK;
    if (status == AM_OK)
        status = ami_admit(am, "am_atomic", at->peer, sizeof head, flags & AM_TRY);
    if (status < 0)
        return status;
    observe_transfer(am, at->peer, RECORD_ATOMIC, head.word.size);
    struct operation *operation =
        ami_transfer_create(am, TRANSFER_ATOMIC, at, head.word.offset, old, head.word.size, done);
    if (!operation)
        return AM_ERR_NOMEM;
    struct transfer *transfer = &operation->transfer;
    transfer->local = old ? old : &operation->unwanted;
    transfer->op = op == AM_ATOMIC_FETCH ? AM_ATOMIC_ADD : op;
    transfer->operand = op == AM_ATOMIC_FETCH ? 0 : head.operand;
    transfer->expected = head.expected;
    head.word.token = operation->token;
    status =
        on_device && !is_lost(at->peer)
            ? start_on_device(am, operation)
            : ami_request(am, operation,
                          &(struct send_desc){KIND_ATOMIC, op, &head, sizeof head, NULL, 0}, 0);
    return ami_conclude(am, status, at->peer, flags, done);
}

int am_atomic(am_t *am, am_remote_t *at, size_t offset, size_t width, am_atomic_op_t op,
              uint64_t operand, uint64_t expected, void *old, unsigned flags, am_counter_t *done)
{
    ENTER(am);
    int status = check_access(am, __func__, at, offset, am, width, flags, WRITES_REMOTE);
    if (unlikely(status < 0))
        return status;
    if (unlikely(!is_valid(at->imported.address + offset, width, op)))
        return ami_fail(AM_ERR_ARG,
                        "am_atomic: operation %d on %zu bytes at offset %zu; it needs an "
                        "am_atomic_op_t and an aligned word of 4 or 8 bytes",
                        (int)op, width, offset);
    if (unlikely(!at->mapped || (at->device_atomics && width == 8)))
        return send_atomic(am, at,
                           (struct atomic_head){{at->number, offset, width, 0}, operand, expected},
                           op, old, flags, done);
    apply(at->mapped + offset, width, op, operand, expected, old);
    observe_transfer(am, at->peer, RECORD_ATOMIC, width);
    return finished_at_once(am, done);
}

static void atomic_arrive(am_t *am, const struct fragment *fragment)
{
    const struct atomic_head *head = fragment->head;
    char *word = resolve(am, &head->word);
    bool valid = word && is_valid((uintptr_t)word, head->word.size, fragment->id);
    uint64_t old = 0;
    if (valid)
        apply(word, head->word.size, (am_atomic_op_t)fragment->id, head->operand, head->expected,
              &old);
    ami_reply(am, fragment, valid ? AM_OK : AM_ERR_ARG, &old, head->word.size);
}

const struct protocol ami_atomic_protocol = {sizeof(struct atomic_head), .arrive = atomic_arrive};
