/*
 * A small PGAS runtime (a symmetric heap, global pointers and futures), and on top of it a
 * distributed hash table and a queue lock.
 *
 *     cc pgas.c $(pkg-config --cflags --libs libam) -o pgas && amrun -n 4 ./pgas
 */
#include <am/am.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static am_t *am;

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "pgas: %s\n", am_last_error());
        exit(1);
    }
}

/* ---- The symmetric heap: an object has the same offset on every rank ---- */

typedef struct {
    int rank;
    size_t offset;
} global_ptr;

static struct {
    size_t size, used;
    am_remote_t **of_rank;
} heap;

static void heap_create(size_t size)
{
    void *base;
    am_mem_t *mem;
    heap.size = size;
    heap.of_rank = calloc((size_t)am_size(am), sizeof(am_remote_t *));
    if (!heap.of_rank) {
        perror("pgas");
        exit(1);
    }
    check(am_mem_alloc(am, size, &base, &mem));
    check(am_mem_share(am, mem, heap.of_rank));
}

/* Every rank makes the same calls. Returns rank 0's copy, zeroed. */
static global_ptr heap_alloc(size_t size)
{
    size_t offset = heap.used;
    heap.used += (size + 63) / 64 * 64;
    if (heap.used > heap.size) {
        fprintf(stderr, "pgas: the symmetric heap of %zu bytes is full\n", heap.size);
        exit(1);
    }
    return (global_ptr){0, offset};
}

static global_ptr on_rank(global_ptr pointer, int rank)
{
    return (global_ptr){rank, pointer.offset};
}

static global_ptr plus(global_ptr pointer, size_t bytes)
{
    return (global_ptr){pointer.rank, pointer.offset + bytes};
}

/* ---- Futures of one word. A future must stay where it is until it has been awaited. ---- */

typedef struct {
    am_counter_t ready;
    uint64_t value;
} future;

static void start_get(future *result, global_ptr from)
{
    *result = (future){AM_COUNTER_INIT, 0};
    check(am_get(am, &result->value, heap.of_rank[from.rank], from.offset, sizeof result->value,
                 AM_BATCH, &result->ready));
}

static void start_put(future *result, global_ptr to, uint64_t value)
{
    *result = (future){AM_COUNTER_INIT, value};
    check(am_put(am, heap.of_rank[to.rank], to.offset, &result->value, sizeof value, AM_BATCH,
                 &result->ready));
}

/* The future's value is what the word held before. */
static void start_atomic(future *result, global_ptr at, am_atomic_op_t op, uint64_t operand,
                         uint64_t expected)
{
    *result = (future){AM_COUNTER_INIT, 0};
    check(am_atomic(am, heap.of_rank[at.rank], at.offset, sizeof result->value, op, operand,
                    expected, &result->value, AM_BATCH, &result->ready));
}

static uint64_t await(future *result)
{
    check(am_counter_wait(am, &result->ready));
    return result->value;
}

static uint64_t get(global_ptr from)
{
    future result;
    start_get(&result, from);
    return await(&result);
}

static void put(global_ptr to, uint64_t value)
{
    future result;
    start_put(&result, to, value);
    await(&result);
}

static uint64_t atomic(global_ptr at, am_atomic_op_t op, uint64_t operand, uint64_t expected)
{
    future result;
    start_atomic(&result, at, op, operand, expected);
    return await(&result);
}

/* ---- A hash table from non-zero keys to sums, by linear probing across all ranks ---- */

enum { SLOTS_PER_RANK = 16384, KEYS_PER_RANK = 4096, IN_FLIGHT = 64 };

struct slot {
    uint64_t key, sum;
};

static global_ptr table;

static global_ptr slot_of(uint64_t key, uint64_t probe)
{
    uint64_t hash = (key ^ key >> 29) * 0xbf58476d1ce4e5b9;
    uint64_t index = ((hash >> 24) + probe) % ((uint64_t)am_size(am) * SLOTS_PER_RANK);
    return plus(on_rank(table, (int)(index / SLOTS_PER_RANK)),
                index % SLOTS_PER_RANK * sizeof(struct slot));
}

static global_ptr sum_in(global_ptr slot)
{
    return plus(slot, offsetof(struct slot, sum));
}

/* Most keys settle at their first probe, so all first probes travel together. */
static void table_add(const uint64_t keys[IN_FLIGHT], uint64_t amount)
{
    future futures[IN_FLIGHT];
    for (int i = 0; i < IN_FLIGHT; i++)
        start_atomic(&futures[i], slot_of(keys[i], 0), AM_ATOMIC_CAS, keys[i], 0);
    for (int i = 0; i < IN_FLIGHT; i++) {
        uint64_t probe = 0, owner = await(&futures[i]);
        while (owner != 0 && owner != keys[i])
            owner = atomic(slot_of(keys[i], ++probe), AM_ATOMIC_CAS, keys[i], 0);
        start_atomic(&futures[i], sum_in(slot_of(keys[i], probe)), AM_ATOMIC_ADD, amount, 0);
    }
    for (int i = 0; i < IN_FLIGHT; i++)
        await(&futures[i]);
}

/* 0 for a key that is absent. */
static uint64_t table_find(uint64_t key)
{
    for (uint64_t probe = 0;; probe++) {
        future owner, sum;
        start_get(&owner, slot_of(key, probe));
        start_get(&sum, sum_in(slot_of(key, probe)));
        await(&sum);
        if (await(&owner) == 0 || owner.value == key)
            return sum.value;
    }
}

static uint64_t key_of(int rank, int index)
{
    return ((uint64_t)rank * KEYS_PER_RANK + (uint64_t)index + 1) * 0x9e3779b97f4a7c15;
}

/* Each rank and its neighbour race to insert the same keys. Returns the number of wrong answers. */
static uint64_t exercise_table(void)
{
    int me = am_rank(am), ranks = am_size(am);
    for (int first = 0; first < KEYS_PER_RANK; first += IN_FLIGHT) {
        uint64_t mine[IN_FLIGHT], neighbours[IN_FLIGHT];
        for (int i = 0; i < IN_FLIGHT; i++) {
            mine[i] = key_of(me, first + i);
            neighbours[i] = key_of((me + 1) % ranks, first + i);
        }
        table_add(mine, (uint64_t)first);
        table_add(neighbours, 1000000);
    }
    check(am_barrier(am));
    uint64_t wrong = 0;
    for (int i = 0; i < KEYS_PER_RANK; i++) {
        wrong += table_find(key_of((me + i) % ranks, i)) != 1000000 + (uint64_t)(i - i % IN_FLIGHT);
        wrong += table_find(key_of(ranks + me, i)) != 0;
    }
    return wrong;
}

/* ---- A queue lock (Mellor-Crummey and Scott). Waiting ranks sleep until a message comes. ---- */

enum { NOBODY = -1, TURNS_PER_RANK = 200 };

struct lock {
    global_ptr tail; /* the last rank in the queue, plus one; 0 when the lock is free */
    am_id_t follow, grant;
    int successor;
    bool granted;
};

static void on_follow(am_t *context, const am_msg_t *msg, void *lock)
{
    (void)context;
    ((struct lock *)lock)->successor = msg->source;
}

static void on_grant(am_t *context, const am_msg_t *msg, void *lock)
{
    (void)context, (void)msg;
    ((struct lock *)lock)->granted = true;
}

static void lock_create(struct lock *lock)
{
    lock->tail = heap_alloc(sizeof(uint64_t));
    check(am_register(am, "lock.follow", on_follow, lock, &lock->follow));
    check(am_register(am, "lock.grant", on_grant, lock, &lock->grant));
}

static void lock_acquire(struct lock *lock)
{
    lock->successor = NOBODY;
    lock->granted = false;
    int ahead = (int)atomic(lock->tail, AM_ATOMIC_SWAP, (uint64_t)am_rank(am) + 1, 0) - 1;
    if (ahead == NOBODY)
        return;
    check(am_send(am, ahead, lock->follow, NULL, 0, 0));
    while (!lock->granted)
        check(am_wait(am, -1));
}

static void lock_release(struct lock *lock)
{
    uint64_t me = (uint64_t)am_rank(am) + 1;
    if (lock->successor == NOBODY && atomic(lock->tail, AM_ATOMIC_CAS, 0, me) == me)
        return;
    while (lock->successor == NOBODY)
        check(am_wait(am, -1));
    check(am_send(am, lock->successor, lock->grant, NULL, 0, 0));
}

/* A get and then a put would lose updates, but for the lock. Returns the final count. */
static uint64_t exercise_lock(struct lock *lock)
{
    global_ptr count = on_rank(heap_alloc(sizeof(uint64_t)), am_size(am) - 1);
    check(am_barrier(am));
    for (int turn = 0; turn < TURNS_PER_RANK; turn++) {
        lock_acquire(lock);
        put(count, get(count) + 1);
        lock_release(lock);
    }
    check(am_barrier(am));
    return get(count);
}

int main(void)
{
    check(am_init(&am, NULL));
    heap_create(1 << 20);
    table = heap_alloc(SLOTS_PER_RANK * sizeof(struct slot));
    struct lock lock;
    lock_create(&lock);

    uint64_t wrong = exercise_table();
    uint64_t count = exercise_lock(&lock);
    wrong += count != (uint64_t)am_size(am) * TURNS_PER_RANK;
    check(am_allreduce(am, NULL, &wrong, &wrong, 1, AM_UINT64, AM_SUM, NULL));
    if (am_rank(am) == 0)
        printf("ranks: %d\nkeys: %ld\nlocked_increments: %" PRIu64 "\ncheck: %s\n", am_size(am),
               (long)am_size(am) * KEYS_PER_RANK, count, wrong ? "FAILED" : "passed");
    check(am_finalize(am)); /* also releases the heap */
    free(heap.of_rank);
    return wrong != 0;
}
