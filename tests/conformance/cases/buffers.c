/* Promise 2: whose buffer it is, and what one-sided operations guarantee. */
#include "tests/conformance/cases/cases.h"

#include <sys/mman.h>
#include <unistd.h>

static const size_t sizes[] = {0, 1, 7, 8, 100, 4097, 70001, MIB + 3};
#define ROOM (MIB + 4 * KIB)

static void put_then_get(am_t *am, struct segment *remote, unsigned char *local, size_t size)
{
    am_counter_t done = AM_COUNTER_INIT;
    size_t offset = 1 + size % 13;
    uint64_t key = size * MAX_RANKS;
    fill(local, size, key + (uint64_t)am_rank(am));
    OK(am_put(am, remote->of[next_rank(am)], offset, local, size, 0, &done));
    OK(am_counter_wait(am, &done));
    memset(local, 0xee, size + 1);
    OK(am_get(am, local, remote->of[next_rank(am)], offset, size, 0, &done));
    OK(am_counter_wait(am, &done));
    CHECK(is_filled(local, size, key + (uint64_t)am_rank(am)));
    EQUAL(local[size], 0xee);
    OK(am_barrier(am));
    CHECK(is_filled(remote->base + offset, size, key + (uint64_t)previous_rank(am)));
    CHECK(all_bytes_are(remote->base, offset, 0));
    CHECK(all_bytes_are(remote->base + offset + size, 64, 0));
    memset(remote->base + offset, 0, size);
    OK(am_barrier(am));
}

static void put_and_get_between_all_kinds_of_memory(am_t *am)
{
    unsigned char stack[128], *heap = allocate(ROOM);
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment remote, local;
        segment_open(am, &remote, ROOM, kind);
        segment_open(am, &local, ROOM, MIXED);
        for (size_t i = 0; i < LENGTH(sizes); i++) {
            put_then_get(am, &remote, sizes[i] < sizeof stack ? stack : heap + 3, sizes[i]);
            put_then_get(am, &remote, local.base + 5, sizes[i]);
        }
        segment_close(am, &local);
        segment_close(am, &remote);
    }
    free(heap);
}

/* The news that the put finished travels outside libam, so it cannot push the bytes ahead. */
static void a_finished_put_is_visible_at_the_target(am_t *am)
{
    enum { PUT, SEEN };
    struct board *board = board_open(am);
    unsigned char *data = allocate(ROOM);
    long round = 0;
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, ROOM, kind);
        for (size_t i = 1; i < LENGTH(sizes); i++) {
            round++;
            if (am_rank(am) == 0) {
                am_counter_t done = AM_COUNTER_INIT;
                fill(data, sizes[i], (uint64_t)round);
                OK(am_put(am, segment.of[last_rank(am)], 0, data, sizes[i], 0, &done));
                OK(am_counter_wait(am, &done));
                board_add(board, PUT);
                board_await(board, SEEN, round, NULL);
            } else if (am_rank(am) == last_rank(am)) {
                while (board->slot[PUT] < round)
                    OK(am_poll(am));
                CHECK(is_filled(segment.base, sizes[i], (uint64_t)round));
                board_add(board, SEEN);
            }
        }
        segment_close(am, &segment);
    }
    free(data);
    board_close(board);
}

static void many_transfers_share_one_counter(am_t *am)
{
    size_t piece = 200, pieces = (size_t)scaled(3000), size = piece * pieces;
    unsigned char *out = allocate(size), *back = allocate(size);
    struct segment segment;
    segment_open(am, &segment, size, MIXED);
    am_remote_t *next = segment.of[next_rank(am)];
    fill(out, size, (uint64_t)am_rank(am));
    am_counter_t done = AM_COUNTER_INIT;
    for (size_t at = 0; at < size; at += piece)
        OK(am_put(am, next, at, out + at, piece, at % 3 ? AM_BATCH : 0, &done));
    OK(am_counter_wait(am, &done));
    for (size_t at = 0; at < size; at += piece)
        OK(am_get(am, back + at, next, at, piece, at % 3 ? AM_BATCH : 0, &done));
    OK(am_counter_wait(am, &done));
    EQUAL(done.pending, 0);
    CHECK(is_filled(back, size, (uint64_t)am_rank(am)));
    segment_close(am, &segment);
    free(out);
    free(back);
}

struct landing {
    struct segment segment;
    long arrived;
};

struct notice {
    size_t offset, size;
};

static void check_landing(am_t *am, const am_msg_t *msg, void *user)
{
    struct landing *landing = user;
    const struct notice *notice = msg->data;
    EQUAL(msg->source, previous_rank(am));
    EQUAL(msg->size, sizeof *notice);
    EQUAL(notice->size, sizes[landing->arrived++]);
    EQUAL(msg->placed_size, notice->size);
    CHECK(msg->placed == landing->segment.base + notice->offset);
    CHECK(is_filled(msg->placed, notice->size, notice->offset));
}

static void notification_follows_its_bytes(am_t *am)
{
    struct landing landing;
    am_id_t id = serve(am, "landed", check_landing, &landing);
    unsigned char *data = allocate(2 * ROOM);
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        landing.arrived = 0;
        segment_open(am, &landing.segment, 2 * ROOM, kind);
        OK(am_barrier(am));
        am_counter_t done = AM_COUNTER_INIT;
        for (size_t i = 0, offset = 3; i < LENGTH(sizes); offset += sizes[i++]) {
            struct notice notice = {offset, sizes[i]};
            fill(data + offset, sizes[i], offset);
            OK(am_put_notify(am, landing.segment.of[next_rank(am)], offset, data + offset, sizes[i],
                             id, &notice, sizeof notice, 0, &done));
            fill(&notice, sizeof notice, 0);
        }
        OK(am_counter_wait(am, &done));
        memset(data, 0, 2 * ROOM);
        segment_close(am, &landing.segment);
        EQUAL(landing.arrived, LENGTH(sizes));
    }
    free(data);
}

static void a_range_outside_the_remote_is_refused(am_t *am)
{
    enum { SIZE = 1000 };
    static const struct notice outside[] = {{SIZE, 1},     {SIZE - 7, 8},     {0, SIZE + 1},
                                            {SIZE + 1, 0}, {SIZE_MAX - 3, 8}, {8, SIZE_MAX - 3}};
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    char data[SIZE + 8];
    memset(data, 1, sizeof data);
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, SIZE, kind);
        am_remote_t *next = segment.of[next_rank(am)];
        for (const struct notice *bad = outside; bad < outside + LENGTH(outside); bad++) {
            FAILS(am_put(am, next, bad->offset, data, bad->size, 0, NULL), AM_ERR_ARG);
            FAILS(am_get(am, data, next, bad->offset, bad->size, 0, NULL), AM_ERR_ARG);
            FAILS(am_put_notify(am, next, bad->offset, data, bad->size, id, NULL, 0, 0, NULL),
                  AM_ERR_ARG);
        }
        OK(am_put(am, next, SIZE - 1, data, 1, 0, NULL));
        OK(am_put(am, next, SIZE, data, 0, 0, NULL));
        OK(am_quiesce(am));
        CHECK(all_bytes_are(segment.base, SIZE - 1, 0) && segment.base[SIZE - 1] == 1);
        segment_close(am, &segment);
    }
    EQUAL(arrived, 0);
}

static void check_by_arrival(am_t *am, const am_msg_t *msg, void *user)
{
    CHECK(is_filled(msg->data, msg->size, (uint64_t) * (long *)user));
    count_message(am, msg, user);
}

static void registered_memory_is_not_copied(am_t *am)
{
    size_t size = (size_t)scaled(32) * MIB;
    long arrived = 0;
    am_id_t id = serve(am, "bulk", check_by_arrival, &arrived);
    struct segment segment;
    segment_open(am, &segment, am_rank(am) == 0 ? size : 8, REGISTERED);
    if (am_rank(am) == 0) {
        am_counter_t done = AM_COUNTER_INIT;
        fill(segment.base, size, 0);
        reset_peak_memory();
        OK(am_send_zc(am, last_rank(am), id, segment.base, size, 0, &done));
        OK(am_counter_wait(am, &done));
        BELOW(memory_growth(), 16 * MIB);
        memset(segment.base, 0, size);
    }
    segment_close(am, &segment);
    EQUAL(arrived, am_rank(am) == last_rank(am));
}

static void read_only_memory_mapped_again_sends_its_new_bytes(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "bulk", check_by_arrival, &arrived);
    struct segment segment;
    segment_open(am, &segment, MIB, MIXED);
    void *data = NULL;
    for (uint64_t round = 0; round < 4; round++) {
        data = mmap(data, MIB, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | (data ? MAP_FIXED : 0), -1, 0);
        CHECK(data != MAP_FAILED);
        fill(data, MIB, round);
        am_mem_t *mem = NULL;
        if (round % 2)
            CHECK(mprotect(data, MIB, PROT_READ) == 0);
        else
            OK(am_mem_register(am, data, MIB, &mem));
        OK(am_send_zc(am, next_rank(am), id, data, MIB, 0, NULL));
        OK(am_put(am, segment.of[next_rank(am)], 0, data, MIB, 0, NULL));
        OK(am_quiesce(am));
        CHECK(is_filled(segment.base, MIB, round));
        if (mem)
            OK(am_mem_release(am, mem));
        OK(am_barrier(am));
    }
    munmap(data, MIB);
    segment_close(am, &segment);
    EQUAL(arrived, 4);
}

static void allocated_memory_is_zeroed_and_page_aligned(am_t *am)
{
    for (size_t i = 2; i < 2 * LENGTH(sizes); i++) {
        void *base;
        am_mem_t *mem;
        OK(am_mem_alloc(am, sizes[i / 2], &base, &mem));
        EQUAL((uintptr_t)base % (uintptr_t)sysconf(_SC_PAGESIZE), 0);
        CHECK(all_bytes_are(base, sizes[i / 2], 0));
        memset(base, 1, sizes[i / 2]);
        OK(am_mem_release(am, mem));
    }
}

static void a_rank_may_share_nothing(am_t *am)
{
    uint64_t word = 100 + (uint64_t)am_rank(am);
    am_mem_t *mem = NULL;
    am_remote_t *remotes[MAX_RANKS];
    memset(remotes, 1, sizeof remotes);
    if (am_rank(am) % 2)
        OK(am_mem_register(am, &word, sizeof word, &mem));
    OK(am_mem_share(am, mem, remotes));
    uint64_t words[MAX_RANKS] = {0};
    for (int rank = 0; rank < am_size(am); rank++) {
        EQUAL(remotes[rank] != NULL, rank % 2);
        if (remotes[rank])
            OK(am_get(am, &words[rank], remotes[rank], 0, sizeof word, 0, NULL));
    }
    OK(am_quiesce(am));
    for (int rank = 1; rank < am_size(am); rank += 2)
        EQUAL(words[rank], 100 + rank);
    /* am_finalize releases the rest. */
}

static void use_without_the_owner(am_t *am, am_remote_t *remote, unsigned needs_poll)
{
    am_counter_t done = AM_COUNTER_INIT;
    uint64_t words[2] = {0}, old;
    am_shape_t shape = {8, 1, {2}, {8}, {16}};
    if (!(needs_poll & AM_POLL_TRANSFER)) {
        OK(am_put(am, remote, 64, words, 8, 0, &done));
        OK(am_get(am, words + 1, remote, 72, 8, 0, &done));
        OK(am_counter_wait(am, &done));
    }
    if (!(needs_poll & AM_POLL_STRIDED))
        OK(am_put_strided(am, remote, 128, words, &shape, 0, NULL, 0, 0, &done));
    if (!(needs_poll & AM_POLL_ATOMIC))
        OK(am_atomic(am, remote, 264, 4, AM_ATOMIC_ADD, 1, 0, NULL, 0, &done));
    if (!(needs_poll & AM_POLL_ATOMIC64))
        OK(am_atomic(am, remote, 256, 8, AM_ATOMIC_ADD, 1, 0, &old, 0, &done));
    OK(am_counter_wait(am, &done));
}

static void remote_info_tells_the_truth(am_t *am)
{
    struct board *board = board_open(am);
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, 1000 + (size_t)am_rank(am), kind);
        fill(segment.base, 64, (uint64_t)am_rank(am));
        OK(am_quiesce(am));
        for (int rank = 0; rank < am_size(am); rank++) {
            am_remote_info_t info;
            OK(am_remote_info(segment.of[rank], &info));
            EQUAL(info.rank, rank);
            EQUAL(info.size, 1000 + rank);
            if (rank == am_rank(am) || (kind == ALLOCATED && all_on_shared_memory(am)))
                CHECK(info.address);
            if (info.address)
                CHECK(is_filled(info.address, 64, (uint64_t)rank));
            if (am_rank(am) == 0)
                use_without_the_owner(am, segment.of[rank], info.needs_poll);
        }
        OK(am_flush(am));
        if (am_rank(am) == 0)
            board_add(board, kind);
        board_await(board, kind, 1, NULL);
        segment_close(am, &segment);
    }
    board_close(board);
}

const struct test_case buffer_cases[] = {
    CASE(put_and_get_between_all_kinds_of_memory, .traits = CORE),
    CASE(a_finished_put_is_visible_at_the_target, .traits = PROCESS, .min_ranks = 2),
    CASE(many_transfers_share_one_counter),
    CASE(notification_follows_its_bytes, .traits = CORE),
    CASE(a_range_outside_the_remote_is_refused),
    CASE(registered_memory_is_not_copied, .traits = PROCESS, .min_ranks = 2),
    CASE(read_only_memory_mapped_again_sends_its_new_bytes),
    CASE(allocated_memory_is_zeroed_and_page_aligned),
    CASE(a_rank_may_share_nothing),
    CASE(remote_info_tells_the_truth),
    END_OF_CASES,
};
