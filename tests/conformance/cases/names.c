/* Promise 6: names need no agreement. */
#include "tests/conformance/cases/cases.h"

static am_id_t look_up(am_t *am, const char *name)
{
    am_id_t id;
    OK(am_lookup(am, name, &id));
    CHECK(id != 0);
    return id;
}

static void ranks_register_different_names(am_t *am)
{
    enum { NAMES = 1000 };
    long arrived[NAMES] = {0};
    char name[64];
    for (int i = 0; i < NAMES; i++) {
        int index = (i * 7 + am_rank(am) * 131) % NAMES;
        snprintf(name, sizeof name, "rank %d's name %d", am_rank(am), index);
        EQUAL(serve(am, name, count_message, &arrived[index]), look_up(am, name));
        snprintf(name, sizeof name, "rank %d's name %d", next_rank(am), i);
        OK(am_send(am, next_rank(am), look_up(am, name), NULL, 0, AM_BATCH));
    }
    OK(am_quiesce(am));
    for (int i = 0; i < NAMES; i++)
        EQUAL(arrived[i], 1);
}

static size_t size_of_number(long number)
{
    return number % 50 == 7 ? 200 * KIB : (size_t)number % 3 * 8;
}

static void expect_number(am_t *am, const am_msg_t *msg, void *user)
{
    long number = *(long *)user;
    EQUAL(msg->source, previous_rank(am));
    EQUAL(msg->size, size_of_number(number));
    EQUAL((uintptr_t)msg->data % 8, 0);
    CHECK(is_filled(msg->data, msg->size, (uint64_t)number));
    count_message(am, msg, user);
}

static void send_numbers(am_t *am, long first, long end)
{
    void *data = allocate(200 * KIB);
    for (long number = first; number < end; number++) {
        fill(data, size_of_number(number), (uint64_t)number);
        OK(am_send(am, next_rank(am), look_up(am, "late"), data, size_of_number(number),
                   number % 4 ? AM_BATCH : 0));
    }
    free(data);
}

/* More than a window is held, and the name that is known still gets through. */
static void early_messages_are_held_and_run_in_order(am_t *am)
{
    long known = 0, late = 0;
    am_id_t id = serve(am, "known", count_message, &known);
    send_numbers(am, 0, 200);
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    WAIT_UNTIL(am, known == 1);
    OK(am_barrier(am));
    send_numbers(am, 200, 210);
    serve(am, "late", expect_number, &late);
    EQUAL(late, 0);
    send_numbers(am, 210, 300);
    OK(am_quiesce(am));
    EQUAL(late, 300);
}

static void register_late(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    serve(am, "late", expect_number, user);
}

static void held_messages_run_before_later_ones_of_their_name(am_t *am)
{
    long late = 0;
    am_id_t id = serve(am, "register", register_late, &late);
    send_numbers(am, 0, 5);
    OK(am_send(am, next_rank(am), id, NULL, 0, AM_BATCH));
    send_numbers(am, 5, 20);
    WAIT_UNTIL(am, late == 20);
    OK(am_quiesce(am));
}

static void check_placed(am_t *am, const am_msg_t *msg, void *user)
{
    CHECK(msg->placed_size == 100 && is_filled(msg->placed, 100, 1));
    CHECK(msg->size == 10 && is_filled(msg->data, 10, 1));
    count_message(am, msg, user);
}

static void quiesce_names_the_sender_and_the_held_name(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 100, MIXED);
    char data[100];
    fill(data, sizeof data, 1);
    if (am_rank(am) == last_rank(am))
        OK(am_put_notify(am, segment.of[0], 0, data, 100, look_up(am, "misspelt"), data, 10, 0,
                         NULL));
    long arrived = 0;
    if (am_rank(am) == 0) {
        FAILS(am_quiesce(am), AM_ERR_HANDLER);
        ERROR_SAYS("misspelt");
        ERROR_SAYS("rank %d", last_rank(am));
        serve(am, "misspelt", check_placed, &arrived);
    } else {
        OK(am_quiesce(am));
    }
    segment_close(am, &segment);
    EQUAL(arrived, am_rank(am) == 0);
}

static void finalize_gives_the_id_that_nobody_named(am_t *am)
{
    am = join_job(NULL);
    int sender = last_rank(am);
    if (am_rank(am) == sender)
        OK(am_send(am, 0, 0x1234abcd5678ef01, NULL, 0, 0));
    if (am_rank(am) == 0) {
        FAILS(am_finalize(am), AM_ERR_HANDLER);
        ERROR_SAYS("1234abcd5678ef01");
        ERROR_SAYS("rank %d", sender);
    } else {
        OK(am_finalize(am));
    }
}

static void messages_past_the_cap_are_discarded_and_reported(am_t *am)
{
    am = join_job("held_limit=1M");
    static const char data[4 * KIB];
    long known = 0, late = 0, messages = 1024;
    am_id_t id = serve(am, "known", count_message, &known);
    if (am_rank(am) == last_rank(am)) {
        for (long i = 0; i < messages; i++)
            OK(am_send(am, 0, look_up(am, "late"), data, sizeof data, 0));
        OK(am_send(am, 0, id, NULL, 0, 0));
    }
    if (am_rank(am) == 0) {
        WAIT_UNTIL(am, known == 1);
        serve(am, "late", count_message, &late);
        FAILS(am_quiesce(am), AM_ERR_HANDLER);
        ERROR_SAYS("'late'");
        ERROR_SAYS("rank %d", last_rank(am));
        CHECK(late >= 200 && late <= 257);
    } else {
        OK(am_quiesce(am));
    }
    OK(am_finalize(am)); /* a loss is reported once */
}

static void a_name_is_registered_once(am_t *am)
{
    long first = 0, second = 0;
    am_id_t id = serve(am, "taken", count_message, &first);
    FAILS(am_register(am, "taken", count_message, &second, NULL), AM_ERR_HANDLER);
    ERROR_SAYS("taken");
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    OK(am_quiesce(am));
    OK(am_register(am, "taken", NULL, NULL, NULL));
    EQUAL(serve(am, "taken", count_message, &second), id);
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    OK(am_quiesce(am));
    CHECK(first == 1 && second == 1);
}

static void run_once(am_t *am, const am_msg_t *msg, void *user)
{
    OK(am_register(am, "once", NULL, NULL, NULL));
    count_message(am, msg, user);
}

static void unregistering_stops_even_the_rest_of_a_batch(am_t *am)
{
    long once = 0, rest = 0, marks = 0;
    am_id_t id = serve(am, "once", run_once, &once);
    am_id_t mark = serve(am, "mark", count_message, &marks);
    for (long i = 0; i < 10; i++)
        OK(am_send(am, next_rank(am), id, &i, sizeof i, AM_BATCH));
    OK(am_send(am, next_rank(am), mark, NULL, 0, 0));
    WAIT_UNTIL(am, marks == 1);
    EQUAL(once, 1);
    serve(am, "once", count_message, &rest);
    OK(am_quiesce(am));
    EQUAL(rest, 9);
}

/* A published collision of 64-bit FNV-1a. */
static void names_with_one_hash_are_refused(am_t *am)
{
    static const char first[] = "8yn0iYCKYHlIj4-BwPqk", second[] = "GReLUrM4wMqfg9yzV3KQ";
    long arrived = 0;
    am_id_t id = serve(am, first, count_message, &arrived), other;
    FAILS(am_register(am, second, count_message, NULL, &other), AM_ERR_HANDLER);
    ERROR_SAYS("%s", first);
    FAILS(am_lookup(am, second, &other), AM_ERR_HANDLER);
    OK(am_send(am, next_rank(am), id, NULL, 0, 0));
    OK(am_quiesce(am));
    EQUAL(arrived, 1);
}

const struct test_case name_cases[] = {
    CASE(ranks_register_different_names),
    CASE(early_messages_are_held_and_run_in_order, .traits = CORE),
    CASE(held_messages_run_before_later_ones_of_their_name),
    CASE(quiesce_names_the_sender_and_the_held_name),
    CASE(finalize_gives_the_id_that_nobody_named, .traits = OWN_INIT),
    CASE(messages_past_the_cap_are_discarded_and_reported, .traits = OWN_INIT),
    CASE(a_name_is_registered_once),
    CASE(names_with_one_hash_are_refused),
    CASE(unregistering_stops_even_the_rest_of_a_batch),
    END_OF_CASES,
};
