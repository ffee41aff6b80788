/* Large messages, which are streamed or fetched. What runs is always a prefix of what was sent. */
#include "tests/conformance/cases/cases.h"

#include <signal.h>

enum { WINDOW = 24, SLOT = 600 * 1024, SOURCES = 3 };

struct inbox {
    uint64_t arrived;
    void *chosen;
};

/* One slot for each message of a window, in allocated, registered and unregistered memory. */
struct sources {
    char *base[SOURCES];
    am_mem_t *mem[2];
};

static struct sources open_sources(am_t *am)
{
    struct sources sources;
    OK(am_mem_alloc(am, (size_t)WINDOW * SLOT, (void **)&sources.base[0], &sources.mem[0]));
    sources.base[1] = allocate((size_t)WINDOW * SLOT);
    sources.base[2] = allocate((size_t)WINDOW * SLOT);
    OK(am_mem_register(am, sources.base[1], (size_t)WINDOW * SLOT, &sources.mem[1]));
    return sources;
}

/* From 8 bytes to a slot, and often beside a power of two, where the methods change. */
static size_t size_of(uint64_t number)
{
    uint64_t state = mix(options.seed) + number;
    size_t power = (size_t)4096 << draw(&state, 8);
    return draw(&state, 2) ? power - 72 + draw(&state, 144) : 8 + draw(&state, power);
}

static void check_in_order(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct inbox *inbox = user;
    EQUAL(msg->size, size_of(inbox->arrived));
    EQUAL((uintptr_t)msg->data % 8, 0);
    CHECK(is_filled(msg->data, msg->size, inbox->arrived++));
    CHECK(!inbox->chosen || msg->data == inbox->chosen);
    free(inbox->chosen);
    inbox->chosen = NULL;
}

static void *place_one_at_a_time(am_t *am, int source, size_t size, void *user)
{
    (void)am, (void)source;
    struct inbox *inbox = user;
    CHECK(!inbox->chosen);
    EQUAL(size, size_of(inbox->arrived));
    return inbox->chosen = inbox->arrived % 3 ? allocate(size) : NULL;
}

static void windows_of_large_messages_run_whole_and_in_order(am_t *am)
{
    struct inbox inbox = {0};
    am_id_t ids[2] = {serve(am, "unplaced", check_in_order, &inbox)};
    OK(am_register_with(am, "placed", check_in_order, place_one_at_a_time, &inbox, 0, &ids[1]));
    struct sources sources = open_sources(am);
    OK(am_barrier(am));
    uint64_t state = options.seed, sent = 0;
    for (long window = 0; window < 1 + scaled(3); window++) {
        am_counter_t done = AM_COUNTER_INIT;
        for (size_t slot = 0; slot < WINDOW; slot++, sent++) {
            char *data = sources.base[draw(&state, SOURCES)] + slot * SLOT + draw(&state, 9);
            am_id_t id = ids[draw(&state, 4) == 0];
            fill(data, size_of(sent), sent);
            OK(draw(&state, 6) ? am_send_zc(am, next_rank(am), id, data, size_of(sent), 0, &done)
                               : am_send(am, next_rank(am), id, data, size_of(sent), 0));
        }
        OK(am_counter_wait(am, &done));
    }
    OK(am_quiesce(am));
    EQUAL(inbox.arrived, sent);
    for (int i = 0; i < 2; i++) {
        OK(am_mem_release(am, sources.mem[i]));
        free(sources.base[i + 1]);
    }
}

const struct test_case large_cases[] = {
    CASE(windows_of_large_messages_run_whole_and_in_order, .traits = CORE),
    END_OF_CASES,
};

static void check_alternating(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    uint64_t *arrived = user;
    EQUAL(msg->size, *arrived % 2 ? 8 : SLOT);
    CHECK(is_filled(msg->data, msg->size, (*arrived)++));
}

/*
 * The last rank sends the others large and small messages in turn, and dies before they look. Each
 * has its first from another kind of memory.
 */
void nothing_runs_after_a_message_that_died_with_its_sender(am_t *am)
{
    am = join_job(NULL);
    uint64_t arrived = 0;
    am_id_t id = serve(am, "alternating", check_alternating, &arrived);
    struct sources sources = open_sources(am);
    struct board *board = board_open(am);
    int victim = last_rank(am);
    OK(am_quiesce(am));
    OK(am_flush(am));
    board_add(board, 0);
    board_await(board, 0, am_size(am), NULL);
    if (am_rank(am) == victim) {
        for (int rank = 0; rank < victim; rank++)
            for (uint64_t number = 0; number < 6; number++) {
                char *data = sources.base[(1 + rank + number / 2) % SOURCES] + number * SLOT;
                size_t size = number % 2 ? 8 : SLOT;
                fill(data, size, number);
                if (am_send_zc(am, rank, id, data, size, AM_TRY, NULL) != AM_OK)
                    break;
            }
        board_add(board, 1);
        raise(SIGKILL);
    }
    board_await(board, 1, 1, NULL);
    pause_ms(50);
    while (am_rank_status(am, victim) == AM_OK)
        wait_past_the_news(am, 10);
    FAILS(am_finalize(am), AM_ERR_PEER);
    free(sources.base[1]);
    free(sources.base[2]);
}
