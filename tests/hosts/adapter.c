/* Cases for ucx on an RDMA adapter, with two ranks. */
#include "tests/hosts/cases.h"

#include <sys/mman.h>

enum { LARGE = 256 * KIB, WINDOW = 8 };

/* Returns on rank 0 once rank 1 has stopped making calls, and on rank 1 after let_target_return. */
static void send_target_away(am_t *am, struct board *board)
{
    OK(am_quiesce(am));
    OK(am_flush(am));
    if (am_rank(am) == 1)
        board_add(board, 0);
    board_await(board, am_rank(am), 1, am_rank(am) ? NULL : am);
}

static void let_target_return(struct board *board)
{
    board_add(board, 1);
}

void puts_and_gets_need_nothing_from_the_target(am_t *am)
{
    struct board *board = board_open(am);
    struct segment segment;
    segment_open(am, &segment, LARGE, REGISTERED);
    send_target_away(am, board);
    const size_t sizes[] = {8, 20 * KIB, LARGE};
    for (size_t i = 0; am_rank(am) == 0 && i < LENGTH(sizes); i++) {
        unsigned char out[LARGE], back[LARGE];
        am_counter_t done = AM_COUNTER_INIT;
        fill(out, sizes[i], i);
        OK(am_put(am, segment.of[1], 0, out, sizes[i], 0, &done));
        OK(am_counter_wait(am, &done));
        OK(am_get(am, back, segment.of[1], 0, sizes[i], 0, &done));
        OK(am_counter_wait(am, &done));
        CHECK(is_filled(back, sizes[i], i));
    }
    am_remote_info_t info;
    OK(am_remote_info(segment.of[next_rank(am)], &info));
    EQUAL(info.needs_poll, AM_POLL_ATOMIC | AM_POLL_ATOMIC64);
    let_target_return(board);
    segment_close(am, &segment);
}

static void check_placed(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    CHECK(is_filled(msg->placed, msg->placed_size, (uint64_t)(*(long *)user)++));
}

/* The origin makes no call after the last, so no notice can have waited for its put's answer. */
void a_notice_follows_its_put_at_once(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "placed", check_placed, &arrived);
    struct board *board = board_open(am);
    struct segment segment;
    size_t size = 16 * KIB;
    segment_open(am, &segment, WINDOW * size, ALLOCATED);
    OK(am_quiesce(am));
    OK(am_flush(am));
    for (size_t i = 0; am_rank(am) == 0 && i < WINDOW; i++) {
        fill(segment.base + i * size, size, i);
        OK(am_put_notify(am, segment.of[1], i * size, segment.base + i * size, size, id, NULL, 0,
                         AM_TRY, NULL));
    }
    WAIT_UNTIL(am, am_rank(am) == 0 || arrived == WINDOW);
    board_add(board, 0);
    board_await(board, 0, 2, NULL);
    segment_close(am, &segment);
}

static void *place_in_second_half(am_t *am, int source, size_t size, void *user)
{
    (void)am, (void)source, (void)size;
    return ((struct segment *)user)->base + LARGE;
}

static void do_nothing(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)msg, (void)user;
}

/* No CPU can copy pages without access, nor can they be registered. The adapter has them pinned. */
void registered_buffers_are_touched_only_by_the_adapter(am_t *am)
{
    enum { PUT, GET, PUT_NOTIFY, SEND, CALLS };
    struct segment segment;
    am_id_t id;
    OK(am_register_with(am, "large", do_nothing, place_in_second_half, &segment, 0, &id));
    segment_open(am, &segment, 2 * (size_t)LARGE, ALLOCATED);
    unsigned char *from = segment.base, *to = from + LARGE;
    am_remote_t *other = segment.of[next_rank(am)];
    for (int call = 0; call < CALLS; call++) {
        fill(from, LARGE, 2 * (uint64_t)call + (uint64_t)am_rank(am));
        CHECK(mprotect(from, 2 * (size_t)LARGE, PROT_NONE) == 0);
        OK(am_barrier(am));
        OK(call == PUT          ? am_put(am, other, LARGE, from, LARGE, 0, NULL)
           : call == GET        ? am_get(am, to, other, 0, LARGE, 0, NULL)
           : call == PUT_NOTIFY ? am_put_notify(am, other, LARGE, from, LARGE, id, NULL, 0, 0, NULL)
                                : am_send_zc(am, next_rank(am), id, from, LARGE, 0, NULL));
        OK(am_quiesce(am));
        CHECK(mprotect(from, 2 * (size_t)LARGE, PROT_READ | PROT_WRITE) == 0);
        CHECK(is_filled(to, LARGE, (uint64_t)(2 * call + next_rank(am))));
    }
    segment_close(am, &segment);
}

/* UCX keeps registrations by address, and no hook tells it of a change. */
void memory_that_is_mapped_anew_gives_its_new_bytes(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, LARGE, ALLOCATED);
    void *address = NULL;
    for (uint64_t round = 0; round < 4; round++) {
        address = mmap(address, LARGE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);
        CHECK(address != MAP_FAILED);
        fill(address, LARGE, round);
        am_mem_t *mem = NULL;
        if (round % 3)
            OK(am_mem_register(am, address, LARGE, &mem));
        OK(am_put(am, segment.of[next_rank(am)], 0, address, LARGE, 0, NULL));
        OK(am_quiesce(am));
        CHECK(is_filled(segment.base, LARGE, round));
        OK(am_barrier(am));
        if (mem)
            OK(am_mem_release(am, mem));
    }
    munmap(address, LARGE);
    segment_close(am, &segment);
}
