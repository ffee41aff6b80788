/* Memory that is released, read-only, or the caller's buffer as well. */
#include "tests/conformance/cases/cases.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static const size_t sizes[] = {8, 4 * KIB, 512 * KIB};
#define ROOM (512 * KIB)

/* The call fails, or else its counter does. */
static void refused(am_t *am, int status, am_counter_t *done, const char *why)
{
    FAILS(status == AM_OK ? am_counter_wait(am, done) : status, AM_ERR_ARG);
    ERROR_SAYS("%s", why);
    EQUAL(done->pending, 0);
    done->status = AM_OK;
}

static void writes_are_refused(am_t *am, am_remote_t *remote, size_t offset, const char *why)
{
    const am_shape_t shape = {8, 1, {2}, {8}, {16}};
    am_counter_t done = AM_COUNTER_INIT;
    struct segment source = {.base = memset(allocate(ROOM), 1, ROOM)};
    for (int registered = 0; registered < 2; registered++) {
        if (registered)
            OK(am_mem_register(am, source.base, ROOM, &source.mem));
        for (size_t i = 0; i < LENGTH(sizes); i++)
            refused(am, am_put(am, remote, offset, source.base, sizes[i], 0, &done), &done, why);
        refused(am, am_put_strided(am, remote, offset, source.base, &shape, 0, NULL, 0, 0, &done),
                &done, why);
    }
    for (size_t width = 4; width <= 8; width += 4)
        refused(am, am_atomic(am, remote, offset, width, AM_ATOMIC_ADD, 1, 0, NULL, 0, &done),
                &done, why);
    OK(am_mem_release(am, source.mem));
    free(source.base);
}

static void use_a_stale_key(am_t *am, enum memory_kind kind, bool used_before)
{
    const am_shape_t shape = {8, 1, {2}, {8}, {16}};
    struct segment old, later;
    am_counter_t done = AM_COUNTER_INIT;
    unsigned char *local = allocate(ROOM);
    segment_open(am, &old, ROOM, kind);
    am_remote_t *stale = old.of[next_rank(am)];
    am_remote_info_t info = {0};
    if (used_before) {
        OK(am_get(am, local, stale, 0, 8, 0, NULL));
        OK(am_remote_info(stale, &info));
    }
    OK(am_quiesce(am));
    OK(am_mem_release(am, old.mem));
    segment_open(am, &later, ROOM, ALLOCATED);
    writes_are_refused(am, stale, 0, "released");
    memset(local, 2, ROOM);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        refused(am, am_get(am, local, stale, 0, sizes[i], 0, &done), &done, "released");
    refused(am, am_get_strided(am, local, stale, 0, &shape, 0, &done), &done, "released");
    if (info.address) /* nothing can refuse a store, but it does no harm */
        memset(info.address, 1, ROOM);
    OK(am_quiesce(am));
    CHECK(all_bytes_are(later.base, ROOM, 0) && all_bytes_are(local, ROOM, 2));
    segment_close(am, &later);
    if (old.on_heap) {
        CHECK(all_bytes_are(old.base, ROOM, 0));
        free(old.base);
    }
    free(local);
}

static void a_peers_stale_key_is_refused(am_t *am)
{
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        use_a_stale_key(am, kind, false);
        use_a_stale_key(am, kind, true);
    }
}

static void a_stale_key_is_refused_without_cma(am_t *am)
{
    a_peers_stale_key_is_refused(am);
}

static void no_put_lands_after_the_release_that_it_races_with(am_t *am)
{
    const size_t size = 2 * MIB;
    unsigned char *data = memset(allocate(size), 1, size);
    for (long round = 0; round < scaled(12); round++) {
        struct segment segment;
        segment_open(am, &segment, am_rank(am) == 0 ? size : 8, REGISTERED);
        if (am_rank(am) == 0) {
            while (!*(volatile unsigned char *)segment.base)
                OK(am_poll(am));
            int status;
            while ((status = am_mem_release(am, segment.mem)) == AM_ERR_STATE)
                OK(am_poll(am));
            OK(status);
            memset(segment.base + size - 64, 0, 64);
        } else if (am_rank(am) == 1) {
            am_counter_t done = AM_COUNTER_INIT;
            int status = AM_OK;
            for (double end = now() + 2; status == AM_OK && now() < end;) {
                status = am_put(am, segment.of[0], 0, data, size, 0, &done);
                status = status == AM_OK ? am_counter_wait(am, &done) : status;
            }
            FAILS(status, AM_ERR_ARG);
        }
        OK(am_quiesce(am));
        if (am_rank(am) == 0)
            CHECK(all_bytes_are(segment.base + size - 64, 64, 0));
        else
            OK(am_mem_release(am, segment.mem));
        free(segment.base);
    }
    free(data);
}

static unsigned char *map_filled(size_t size, uint64_t key)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(base != MAP_FAILED);
    fill(base, size, key);
    return base;
}

static void read_only_memory_takes_gets_and_refuses_writes(am_t *am)
{
    const am_shape_t shape = {8, 1, {2}, {8}, {16}};
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    struct segment segment = {.base = map_filled(ROOM, (uint64_t)am_rank(am))};
    unsigned char *local = allocate(ROOM);
    CHECK(mprotect(segment.base, ROOM, PROT_READ) == 0);
    OK(am_mem_register(am, segment.base, ROOM, &segment.mem));
    OK(am_mem_share(am, segment.mem, segment.of));
    const int owners[] = {next_rank(am), am_rank(am)};
    for (size_t i = 0; i < LENGTH(owners); i++) {
        am_remote_t *remote = segment.of[owners[i]];
        am_counter_t done = AM_COUNTER_INIT;
        writes_are_refused(am, remote, 0, "read-only");
        FAILS(am_put_notify(am, remote, 0, local, 8, id, NULL, 0, 0, NULL), AM_ERR_ARG);
        FAILS(am_put_strided(am, remote, 0, local, &shape, id, NULL, 0, 0, NULL), AM_ERR_ARG);
        OK(am_get(am, local, remote, 0, ROOM, 0, &done));
        OK(am_counter_wait(am, &done));
        CHECK(is_filled(local, ROOM, (uint64_t)owners[i]));
        uint64_t words[2];
        OK(am_get_strided(am, words, remote, 0, &shape, 0, &done));
        OK(am_counter_wait(am, &done));
        CHECK(memcmp(&words[0], local, 8) == 0 && memcmp(&words[1], local + 16, 8) == 0);
    }
    OK(am_quiesce(am));
    EQUAL(arrived, 0);
    CHECK(is_filled(segment.base, ROOM, (uint64_t)am_rank(am)));
    segment_close(am, &segment);
    munmap(segment.base, ROOM);
    free(local);
}

static void only_the_read_only_part_of_a_region_refuses_writes(am_t *am)
{
    if (!all_on_shared_memory(am))
        return; /* an RDMA device gives all of a region one permission */
    struct segment segment = {.base = map_filled(3 * ROOM, 0)};
    CHECK(mprotect(segment.base + ROOM, ROOM, PROT_READ) == 0);
    OK(am_mem_register(am, segment.base, 3 * ROOM, &segment.mem));
    OK(am_mem_share(am, segment.mem, segment.of));
    am_remote_t *next = segment.of[next_rank(am)];
    const uint64_t zero = 0;
    writes_are_refused(am, next, ROOM, "read-only");
    FAILS(am_put(am, next, ROOM - 7, &zero, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_put(am, next, 2 * ROOM - 1, &zero, 8, 0, NULL), AM_ERR_ARG);
    OK(am_put(am, next, ROOM - 8, &zero, 8, 0, NULL));
    OK(am_put(am, next, 2 * ROOM, &zero, 8, 0, NULL));
    segment_close(am, &segment);
    CHECK(all_bytes_are(segment.base + ROOM - 8, 8, 0));
    CHECK(all_bytes_are(segment.base + 2 * ROOM, 8, 0));
    munmap(segment.base, 3 * ROOM);
}

static void memory_that_cannot_be_read_cannot_be_registered(am_t *am)
{
    unsigned char *base = map_filled(2 * ROOM, 0);
    am_mem_t *mem;
    CHECK(mprotect(base + ROOM, ROOM, PROT_NONE) == 0);
    FAILS(am_mem_register(am, base, ROOM + 1, &mem), AM_ERR_ARG);
    ERROR_SAYS("byte %zu", ROOM);
    FAILS(am_mem_register(am, (void *)(uintptr_t)64, 8, &mem), AM_ERR_ARG);
    munmap(base, 2 * ROOM);
}

enum { ARENA = 4096 };

/* Copies within the arena, which is the remote too, and compares with a copy of its old bytes. */
static void copy_within(am_t *am, am_remote_t *remote, unsigned char *arena, bool put,
                        const am_shape_t *shape, size_t local, size_t offset)
{
    unsigned char before[ARENA], expected[ARENA];
    fill(arena, ARENA, local + offset);
    memcpy(expected, memcpy(before, arena, ARENA), ARENA);
    for (size_t i = 0; i < shape->count[0]; i++) {
        size_t here = local + i * shape->local_stride[0];
        size_t there = offset + i * shape->remote_stride[0];
        memcpy(expected + (put ? there : here), before + (put ? here : there), shape->block_size);
    }
    am_counter_t done = AM_COUNTER_INIT;
    if (put)
        OK(am_put_strided(am, remote, offset, arena + local, shape, 0, NULL, 0, 0, &done));
    else
        OK(am_get_strided(am, arena + local, remote, offset, shape, 0, &done));
    OK(am_counter_wait(am, &done));
    CHECK(memcmp(arena, expected, ARENA) == 0);
}

static void overlapping_source_and_target_give_the_old_bytes(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    struct segment segment;
    segment_open(am, &segment, ARENA, ALLOCATED);
    uint64_t random = options.seed;
    const int owners[] = {next_rank(am), am_rank(am)};
    for (size_t i = 0; i < LENGTH(owners); i++) {
        am_remote_t *remote = segment.of[owners[i]];
        am_remote_info_t info;
        OK(am_remote_info(remote, &info));
        for (int round = 0; info.address && round < 2000; round++) {
            size_t block = 1 + draw(&random, 48), stride = block + draw(&random, 64);
            am_shape_t shape = {block, 1, {1 + draw(&random, 4)}, {stride}, {stride}};
            if (round % 4 == 0)
                shape.local_stride[0] = block + draw(&random, 64);
            copy_within(am, remote, info.address, draw(&random, 2), &shape, draw(&random, 128),
                        draw(&random, 128));
        }
        if (info.address) {
            FAILS(am_put_notify(am, remote, 0, &random, 8, id, info.address, 8, 0, NULL),
                  AM_ERR_ARG);
            ERROR_SAYS("overlaps");
        }
        OK(am_quiesce(am));
    }
    segment_close(am, &segment);
}

/* Between endpoints, the owner's own address of the memory is a buffer like any other. */
static void a_buffer_may_be_another_endpoints_region(am_t *am)
{
    struct {
        long pid;
        unsigned char *base;
    } own = {getpid(), NULL}, all[MAX_RANKS];
    const am_shape_t shape = {24, 1, {8}, {32}, {32}};
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, ARENA, kind);
        own.base = segment.base;
        OK(am_allgather(am, NULL, &own, all, sizeof own, NULL));
        if (am_rank(am) == 0 && all[1].pid == own.pid) {
            FAILS(am_put(am, segment.of[1], 8, all[1].base, 2000, 0, NULL), AM_ERR_ARG);
            ERROR_SAYS("overlaps");
            FAILS(am_get(am, all[1].base + 8, segment.of[1], 0, 2000, 0, NULL), AM_ERR_ARG);
            copy_within(am, segment.of[1], all[1].base, true, &shape, 0, 32);
            copy_within(am, segment.of[1], all[1].base, false, &shape, 32, 0);
        }
        segment_close(am, &segment);
    }
}

/* Each sets its flag and then reads the other's, so one at least must see a flag set. */
static void a_finished_put_comes_before_a_later_load(am_t *am)
{
    enum { LINE = 64, ROUNDS = 20000, TURN = ROUNDS * LINE };
    int me = am_rank(am), other = !me;
    struct segment segment;
    segment_open(am, &segment, TURN + LINE, ALLOCATED);
    am_remote_info_t info;
    OK(am_remote_info(segment.of[other], &info));
    unsigned char *missed = allocate(ROUNDS);
    atomic_int *turn = (atomic_int *)(void *)(segment.base + TURN);
    double end = now() + 0.5;
    for (int round = 0; me < 2 && info.address && round < ROUNDS && now() < end; round++) {
        am_counter_t done = AM_COUNTER_INIT;
        const uint64_t set = 1;
        volatile unsigned char *flag = segment.base + (size_t)round * LINE;
        (void)*flag;
        atomic_store((atomic_int *)(void *)((char *)info.address + TURN), round + 1);
        for (unsigned spins = 1; *turn <= round && (spins % 4096 || now() < end);)
            spins++;
        am_put(am, segment.of[other], (size_t)round * LINE, &set, sizeof set, 0, &done);
        missed[round] = !done.pending && !*flag;
    }
    if (me > 1)
        memset(missed, 1, ROUNDS);
    OK(am_allreduce(am, NULL, missed, missed, ROUNDS / 4, AM_UINT32, AM_AND, NULL));
    CHECK(all_bytes_are(missed, ROUNDS, 0));
    free(missed);
    segment_close(am, &segment);
}

enum { STARTED, POLLED };

struct bystander {
    am_t *am;
    struct board *board;
};

static void *poll_meanwhile(void *argument)
{
    const struct bystander *bystander = argument;
    pause_ms(30);
    OK(am_poll(bystander->am));
    board_add(bystander->board, POLLED);
    return NULL;
}

/* The target makes no call, so the puts wait for room until the other thread has had its turn. */
static void a_contiguous_strided_put_that_waits_lets_other_threads_in(am_t *am)
{
    const am_shape_t shape = {8, 1, {2}, {8}, {8}};
    static const uint64_t words[2];
    struct bystander bystander = {am, board_open(am)};
    struct segment segment;
    segment_open(am, &segment, sizeof words, REGISTERED);
    OK(am_flush(am));
    board_add(bystander.board, STARTED);
    board_await(bystander.board, STARTED, am_size(am), am_rank(am) == 1 ? NULL : am);
    if (am_rank(am) == 0) {
        pthread_t thread;
        EQUAL(pthread_create(&thread, NULL, poll_meanwhile, &bystander), 0);
        while (!bystander.board->slot[POLLED])
            OK(am_put_strided(am, segment.of[1], 0, words, &shape, 0, NULL, 0, 0, NULL));
        EQUAL(pthread_join(thread, NULL), 0);
    }
    board_await(bystander.board, POLLED, 1, NULL);
    segment_close(am, &segment);
    board_close(bystander.board);
}

const struct test_case region_cases[] = {
    CASE(a_peers_stale_key_is_refused, .min_ranks = 2),
    CASE(a_stale_key_is_refused_without_cma, .min_ranks = 2, .settings = "cma=no"),
    CASE(no_put_lands_after_the_release_that_it_races_with, .traits = PROCESS, .min_ranks = 2),
    CASE(read_only_memory_takes_gets_and_refuses_writes),
    CASE(only_the_read_only_part_of_a_region_refuses_writes),
    CASE(memory_that_cannot_be_read_cannot_be_registered),
    CASE(overlapping_source_and_target_give_the_old_bytes),
    CASE(a_buffer_may_be_another_endpoints_region, .min_ranks = 2),
    CASE(a_finished_put_comes_before_a_later_load, .traits = PROCESS, .min_ranks = 2),
    CASE(a_contiguous_strided_put_that_waits_lets_other_threads_in, .traits = PROCESS,
         .min_ranks = 2, .settings = "threads=shared cma=no window=64K"),
    END_OF_CASES,
};
