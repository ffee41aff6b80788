/* Keys that an adapter refuses, or does not have. All cases are for two ranks. */
#include "tests/rdma/cases.h"

#include <signal.h>
#include <sys/mman.h>

struct release {
    struct segment segment;
    struct board *board;
};

static void release_region(am_t *am, const am_msg_t *msg, void *user)
{
    struct release *release = user;
    CHECK(is_filled(msg->placed, msg->placed_size, 3));
    OK(am_mem_release(am, release->segment.mem));
    board_add(release->board, 0);
}

/* The origin makes no call until the handler has run, so the notice waits for no round trip. */
void a_notice_may_release_its_region(am_t *am)
{
    static const size_t sizes[] = {4 * KIB, 64 * KIB, MIB};
    struct release release = {.board = board_open(am)};
    am_id_t id = serve(am, "release", release_region, &release);
    for (size_t i = 0; i < 2 * LENGTH(sizes); i++) {
        size_t size = sizes[i / 2];
        segment_open(am, &release.segment, size, ALLOCATED);
        if (am_rank(am) == 0) {
            unsigned char *heap = allocate(size), *from = i % 2 ? heap : release.segment.base;
            am_counter_t done = AM_COUNTER_INIT;
            fill(from, size, 3);
            OK(am_put_notify(am, release.segment.of[1], 0, from, size, id, NULL, 0, 0, &done));
            board_await(release.board, 0, (long)i + 1, NULL);
            OK(am_counter_wait(am, &done));
            free(heap);
        }
        OK(am_quiesce(am));
    }
    board_close(release.board);
}

/* Remotes of the other rank's memory, which it has released. */
static void make_stale(am_t *am, am_remote_t **stale, int count, unsigned char *memory, size_t size)
{
    for (int i = 0; i < count; i++) {
        am_remote_t *both[2];
        am_mem_t *mem;
        OK(am_mem_register(am, memory, size, &mem));
        OK(am_mem_share(am, mem, both));
        OK(am_mem_release(am, mem));
        stale[i] = both[next_rank(am)];
    }
    OK(am_quiesce(am));
}

enum { BLOCK = 20000, STEPS = 240, STALE_KEYS = 24 };

static void take_in_order(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    long *next = user;
    CHECK(is_filled(msg->data, msg->size, (uint64_t)*next));
    CHECK(!msg->placed || is_filled(msg->placed, msg->placed_size, (uint64_t)*next));
    ++*next;
}

static void use_stale(am_t *am, am_remote_t *stale, uint64_t *random, am_counter_t *done)
{
    static unsigned char local[BLOCK];
    memset(local, 1, sizeof local);
    size_t size = draw(random, 2) ? 8 : BLOCK;
    uint64_t kind = draw(random, 4);
    int status = kind == 0   ? am_put(am, stale, 0, local, size, 0, done)
                 : kind == 1 ? am_get(am, local, stale, 0, size, 0, done)
                             : am_atomic(am, stale, 0, 8, kind == 2 ? AM_ATOMIC_ADD : AM_ATOMIC_OR,
                                         1, 0, NULL, 0, done);
    EQUAL(status, AM_OK);
}

/* Both ranks mix stale keys into all kinds of traffic, which must still run once and in order. */
void refused_keys_spoil_nothing_else(am_t *am)
{
    static unsigned char released[BLOCK], sources[STEPS][BLOCK];
    am_remote_t *stale[STALE_KEYS];
    am_counter_t good = AM_COUNTER_INIT, bad[STALE_KEYS];
    uint64_t random = options.seed + (uint64_t)am_rank(am), tickets[STEPS], toggled = 0;
    long sent = 0, arrived = 0, drawn = 0;
    am_id_t id = serve(am, "in order", take_in_order, &arrived);
    struct segment segment;
    segment_open(am, &segment, (size_t)(STEPS + 1) * BLOCK, ALLOCATED);
    make_stale(am, stale, STALE_KEYS, released, sizeof released);
    am_remote_t *other = segment.of[next_rank(am)];
    for (size_t step = 0; step < STEPS; step++) {
        size_t size = draw(&random, 2) ? 8 : 8 * (1 + draw(&random, BLOCK / 8));
        size_t key = step / (STEPS / STALE_KEYS);
        uint64_t kind = draw(&random, 4);
        if (step % (STEPS / STALE_KEYS) == 0) {
            bad[key] = (am_counter_t)AM_COUNTER_INIT;
            use_stale(am, stale[key], &random, &bad[key]);
        }
        if (kind < 2)
            fill(sources[step], size, (uint64_t)sent++);
        if (kind == 0)
            OK(am_send(am, next_rank(am), id, sources[step], size, 0));
        else if (kind == 1)
            OK(am_put_notify(am, other, (step + 1) * BLOCK, sources[step], size, id, NULL, 0, 0,
                             &good));
        else if (kind == 2)
            OK(am_atomic(am, other, 0, 8, AM_ATOMIC_ADD, 1, 0, &tickets[drawn++], 0, &good));
        else
            OK(am_atomic(am, other, 8, 8, AM_ATOMIC_XOR, mix(step), 0, NULL, 0, &good));
        toggled ^= kind == 3 ? mix(step) : 0;
        if (draw(&random, 16) == 0)
            OK(am_counter_wait(am, &good));
    }
    OK(am_counter_wait(am, &good));
    for (size_t key = 0; key < STALE_KEYS; key++) {
        FAILS(am_counter_wait(am, &bad[key]), AM_ERR_ARG);
        FAILS(am_get(am, released, stale[key], 0, 8, 0, NULL), AM_ERR_ARG);
    }
    uint64_t words[2];
    OK(am_get(am, words, other, 0, sizeof words, 0, NULL));
    OK(am_quiesce(am));
    for (long i = 0; i < drawn; i++)
        EQUAL(tickets[i], i);
    EQUAL(words[0], drawn);
    EQUAL(words[1], toggled);
    long counts[2];
    OK(am_allgather(am, NULL, &sent, counts, sizeof sent, NULL));
    EQUAL(arrived, counts[next_rank(am)]);
    CHECK(all_bytes_are(released, sizeof released, 0));
    segment_close(am, &segment);
}

/* Rank 0 has its put refused, and sends a message behind it. Rank 1 returns once that is so. */
static void refuse_while_away(am_t *am, am_id_t id)
{
    static unsigned char released[8];
    am_remote_t *stale;
    struct board *board = board_open(am);
    make_stale(am, &stale, 1, released, sizeof released);
    OK(am_flush(am));
    board_add(board, 0);
    board_await(board, 0, 2, am_rank(am) == 0 ? am : NULL);
    if (am_rank(am) == 0) {
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_put(am, stale, 0, "refused", 8, 0, &done));
        OK(am_send(am, 1, id, NULL, 0, 0));
        FAILS(am_counter_wait(am, &done), AM_ERR_ARG);
        ERROR_SAYS("released");
        board_add(board, 1);
    }
    board_await(board, 1, 1, NULL);
    board_close(board);
}

void a_refusal_needs_no_call_from_the_owner(am_t *am)
{
    long arrived = 0;
    refuse_while_away(am, serve(am, "count", count_message, &arrived));
    if (am_rank(am) == 1)
        pause_ms(timeout_ms() * 3 / 2);
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am));
}

void an_owner_that_dies_after_a_refusal_is_missed(am_t *am)
{
    long arrived = 0;
    am = join_job(NULL);
    refuse_while_away(am, serve(am, "count", count_message, &arrived));
    if (am_rank(am) == 1)
        raise(SIGKILL);
    FAILS(am_wait(am, 4 * timeout_ms()), AM_ERR_PEER);
    FAILS(am_finalize(am), AM_ERR_PEER);
    puts("survived");
}

/* An adapter gives all of a region one permission. */
void partly_read_only_memory_is_served(am_t *am)
{
    const size_t half = 64 * KIB;
    struct segment segment = {
        .base = mmap(NULL, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)};
    CHECK(segment.base != MAP_FAILED && mprotect(segment.base, half, PROT_READ) == 0);
    OK(am_mem_register(am, segment.base, 2 * half, &segment.mem));
    OK(am_mem_share(am, segment.mem, segment.of));
    am_remote_t *other = segment.of[next_rank(am)];
    am_remote_info_t info;
    OK(am_remote_info(other, &info));
    CHECK(info.needs_poll & AM_POLL_TRANSFER && info.needs_poll & AM_POLL_ATOMIC64);
    FAILS(am_put(am, other, 0, "refused", 8, 0, NULL), AM_ERR_ARG);
    OK(am_put(am, other, half + 8, "written", 8, 0, NULL));
    for (int rank = 0; rank < 2; rank++)
        OK(am_atomic(am, segment.of[rank], half, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL));
    segment_close(am, &segment);
    EQUAL(*(uint64_t *)(void *)(segment.base + half), 2);
    CHECK(memcmp(segment.base + half + 8, "written", 8) == 0);
    munmap(segment.base, 2 * half);
}
