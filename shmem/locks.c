/*
 * Locks, as the queues of Mellor-Crummey and Scott: first come, first served, and a PE waits on its
 * own memory. PE numbers are stored plus one, so that a zeroed lock is free.
 */
#include "shmem/network.h"

#define GRANTED (UINT32_C(1) << 31)

struct __attribute__((may_alias)) lock {
    _Atomic uint32_t tail; /* on the lock's home PE: the last in the queue */
    _Atomic uint32_t node; /* on each PE: its successor, and GRANTED */
};
_Static_assert(sizeof(struct lock) == sizeof(long), "a lock is a long");

static uint32_t own_ticket(void)
{
    return (uint32_t)amsh_job.me + 1;
}

/* Homes are spread, so that an array of locks does not load one PE. */
static uint32_t change_tail(const char *call, struct lock *lock, enum operation operation,
                            uint32_t ticket, uint32_t expected)
{
    size_t index = amsh_place(call, lock, sizeof *lock).offset / sizeof *lock;
    uint32_t old;
    atomically(&lock->tail, (struct update){operation, sizeof old, ticket, expected}, &old,
               (int)(index % (size_t)amsh_job.size), call, SHMEM_CTX_DEFAULT, BLOCKING);
    return old;
}

static void tell(const char *call, struct lock *lock, uint32_t ticket, uint32_t bits)
{
    atomically(&lock->node, (struct update){OP_OR, sizeof bits, bits, 0}, NULL, (int)ticket - 1,
               call, SHMEM_CTX_DEFAULT, URGENT);
}

static int is_granted(void *lock)
{
    return (((struct lock *)lock)->node & GRANTED) != 0;
}

static int successor_of(void *lock)
{
    return (int)(((struct lock *)lock)->node & ~GRANTED);
}

ROUTINE(void, shmem_set_lock, long *word)
{
    struct lock *lock = (struct lock *)word;
    uint32_t predecessor = change_tail(CALL, lock, OP_SWAP, own_ticket(), 0);
    if (predecessor == own_ticket())
        amsh_fail(CALL, "this PE already holds the lock at %p", (void *)lock);
    if (predecessor > (uint32_t)amsh_job.size)
        amsh_fail(CALL, "the lock at %p did not start as zero", (void *)lock);
    if (predecessor) {
        tell(CALL, lock, predecessor, own_ticket());
        amsh_wait(CALL, is_granted, lock);
    } else {
        lock->node |= GRANTED;
    }
}

ROUTINE(int, shmem_test_lock, long *word)
{
    struct lock *lock = (struct lock *)word;
    if (change_tail(CALL, lock, OP_CSWAP, own_ticket(), 0)) {
        amsh_poll(CALL);
        return 1;
    }
    lock->node |= GRANTED;
    return 0;
}

ROUTINE(void, shmem_clear_lock, long *word)
{
    struct lock *lock = (struct lock *)word;
    require_symmetric(CALL, lock, sizeof *lock);
    if (!is_granted(lock))
        amsh_fail(CALL, "this PE does not hold the lock at %p", (void *)lock);
    amsh_quiet(CALL, &amsh_default_context);
    if (successor_of(lock) || change_tail(CALL, lock, OP_CSWAP, 0, own_ticket()) != own_ticket())
        amsh_wait(CALL, successor_of, lock);
    uint32_t successor = atomic_exchange(&lock->node, 0) & ~GRANTED;
    if (successor)
        tell(CALL, lock, successor, GRANTED);
}
