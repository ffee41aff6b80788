/* Other ways to receive: whole runs, a buffer of the handler's choice, and keeping a message. */
#include "tests/conformance/cases/cases.h"

struct runs {
    long arrived;
    size_t longest;
};

static size_t size_in_run(long number)
{
    static const size_t sizes[] = {8, 12, 0, 1, 40, 8, 3000};
    return number % 1000 == 999 ? 100 * KIB : sizes[number / 150 % LENGTH(sizes)];
}

static void take_run(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct runs *runs = user;
    CHECK(msg->count > 0);
    size_t stride = (msg->size + 7) / 8 * 8;
    for (size_t i = 0; i < msg->count; i++, runs->arrived++) {
        EQUAL(msg->size, size_in_run(runs->arrived));
        CHECK(is_filled((const char *)msg->data + i * stride, msg->size, (uint64_t)runs->arrived));
    }
    if (msg->count > runs->longest)
        runs->longest = msg->count;
}

static void a_handler_takes_whole_runs(am_t *am)
{
    struct runs runs = {0};
    am_id_t id;
    OK(am_register_with(am, "runs", take_run, NULL, &runs, AM_RUNS, &id));
    long messages = 1000 * scaled(10);
    void *data = allocate(100 * KIB);
    for (long i = 0; i < messages; i++) {
        fill(data, size_in_run(i), (uint64_t)i);
        OK(am_send(am, next_rank(am), id, data, size_in_run(i), i % 97 ? AM_BATCH : 0));
    }
    free(data);
    OK(am_quiesce(am));
    EQUAL(runs.arrived, messages);
    CHECK(runs.longest > 1);
}

#define LARGE (MIB + 5)

struct placement {
    void *chosen[MAX_RANKS];
    long asked[MAX_RANKS], arrived[MAX_RANKS];
};

/* Declines every third message. */
static void *choose_place(am_t *am, int source, size_t size, void *user)
{
    struct placement *placement = user;
    EQUAL(size, LARGE);
    FAILS(am_wait(am, 0), AM_ERR_STATE);
    CHECK(placement->asked[source] == placement->arrived[source]);
    return placement->chosen[source] = placement->asked[source]++ % 3 == 2 ? NULL : allocate(size);
}

static void check_place(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct placement *placement = user;
    if (msg->size < LARGE)
        return;
    void *chosen = placement->chosen[msg->source];
    long number = placement->arrived[msg->source]++;
    EQUAL(placement->asked[msg->source], number + 1);
    CHECK(!chosen || msg->data == chosen);
    CHECK(is_filled(msg->data, LARGE, (uint64_t)(number * MAX_RANKS + msg->source)));
    free(chosen);
}

static void large_messages_land_where_the_placer_says(am_t *am)
{
    struct placement placement = {0};
    am_id_t id;
    OK(am_register_with(am, "placed", check_place, choose_place, &placement, 0, &id));
    struct segment segment;
    segment_open(am, &segment, LARGE, MIXED);
    for (long i = 0; i < 4; i++) {
        am_counter_t done = AM_COUNTER_INIT;
        fill(segment.base, LARGE, (uint64_t)(i * MAX_RANKS + am_rank(am)));
        OK(i % 2 ? am_send(am, 0, id, segment.base, LARGE, 0)
                 : am_send_zc(am, 0, id, segment.base, LARGE, 0, &done));
        OK(am_send(am, 0, id, &i, sizeof i, 0));
        OK(am_counter_wait(am, &done));
    }
    segment_close(am, &segment);
    for (int rank = 0; rank < am_size(am); rank++)
        EQUAL(placement.arrived[rank], am_rank(am) == 0 ? 4 : 0);
}

static const size_t kept_sizes[] = {0, 1, 8, 1000, 30 * KIB, LARGE};

struct shelf {
    void *kept[2 * LENGTH(kept_sizes)];
    size_t count;
};

static void keep_message(am_t *am, const am_msg_t *msg, void *user)
{
    struct shelf *shelf = user;
    OK(am_msg_keep(am, msg, &shelf->kept[shelf->count++]));
}

static void kept_messages_outlive_their_handler(am_t *am)
{
    struct shelf shelf = {0};
    long others = 0;
    am_id_t id = serve(am, "keep", keep_message, &shelf);
    am_id_t other = serve(am, "other", count_message, &others);
    struct segment segment;
    segment_open(am, &segment, LARGE, ALLOCATED);
    for (size_t i = 0; i < LENGTH(shelf.kept); i++) {
        size_t size = kept_sizes[i / 2];
        fill(segment.base, size, i);
        OK(i % 2 ? am_send(am, next_rank(am), id, segment.base, size, AM_BATCH)
                 : am_send_zc(am, next_rank(am), id, segment.base, size, 0, NULL));
        OK(am_quiesce(am));
    }
    memset(segment.base, 0, LARGE);
    for (int i = 0; i < 100; i++) /* overwrite wherever they arrived */
        OK(am_send(am, next_rank(am), other, segment.base, i ? 10 * KIB : LARGE, 0));
    segment_close(am, &segment);
    EQUAL(shelf.count, LENGTH(shelf.kept));
    for (size_t i = 0; i < LENGTH(shelf.kept); i++) {
        CHECK(is_filled(shelf.kept[i], kept_sizes[i / 2], i));
        free(shelf.kept[i]);
    }
    void *data;
    FAILS(am_msg_keep(am, &(am_msg_t){.data = &data, .size = 8, .count = 1}, &data), AM_ERR_STATE);
}

const struct test_case receive_cases[] = {
    CASE(a_handler_takes_whole_runs, .traits = CORE),
    CASE(large_messages_land_where_the_placer_says),
    CASE(kept_messages_outlive_their_handler),
    END_OF_CASES,
};
