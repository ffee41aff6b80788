/* Promise 8: phases do not leak. */
#include "tests/conformance/cases/cases.h"

struct cascade {
    am_id_t id;
    struct segment segment;
    struct board *board;
};

/* Each message leaves two children: one sent, one carried by a put. Leaves mark the board. */
static void branch(am_t *am, const am_msg_t *msg, void *user)
{
    static const char bulk[20 * KIB];
    struct cascade *cascade = user;
    int depth = *(const int *)msg->data - 1;
    if (depth < 0) {
        board_add(cascade->board, 0);
        return;
    }
    int far = (am_rank(am) + depth) % am_size(am);
    OK(am_send(am, next_rank(am), cascade->id, &depth, sizeof depth, AM_BATCH));
    OK(am_put_notify(am, cascade->segment.of[far], 0, bulk, depth % 3 ? 8 : sizeof bulk,
                     cascade->id, &depth, sizeof depth, 0, NULL));
}

static void quiesce_waits_for_all_that_handlers_start(am_t *am)
{
    struct cascade cascade = {.board = board_open(am)};
    cascade.id = serve(am, "branch", branch, &cascade);
    segment_open(am, &cascade.segment, 20 * KIB, MIXED);
    long leaves = 0;
    for (int round = 0; round < scaled(30); round++) {
        int depth = (round + 6) % 8;
        if (am_rank(am) == round % am_size(am))
            OK(am_send(am, next_rank(am), cascade.id, &depth, sizeof depth, 0));
        OK(am_quiesce(am));
        leaves += 1L << depth;
        CHECK(cascade.board->slot[0] >= leaves);
    }
    segment_close(am, &cascade.segment);
    EQUAL(cascade.board->slot[0], leaves);
    board_close(cascade.board);
}

struct token {
    am_id_t id;
    struct board *board;
};

static void hop(am_t *am, const am_msg_t *msg, void *user)
{
    struct token *token = user;
    uint64_t hops = *(const uint64_t *)msg->data;
    if (hops-- == 0)
        board_add(token->board, 0);
    else
        OK(am_send(am, (int)(mix(hops) % (uint64_t)am_size(am)), token->id, &hops, 8, 0));
}

/* With one message in flight, every rank looks idle nearly all the time. */
static void quiesce_does_not_miss_a_lone_message(am_t *am)
{
    struct token token = {.board = board_open(am)};
    token.id = serve(am, "hop", hop, &token);
    for (long round = 1; round <= scaled(400 / am_size(am)); round++) {
        uint64_t hops = mix(options.seed + (uint64_t)round) % 30;
        if (am_rank(am) == round % am_size(am))
            OK(am_send(am, next_rank(am), token.id, &hops, sizeof hops, 0));
        OK(am_quiesce(am));
        CHECK(token.board->slot[0] >= round);
    }
    board_close(token.board);
}

static void quiesce_finishes_uncounted_transfers(am_t *am)
{
    size_t size = 600 * KIB;
    unsigned char *out = allocate(size), *in = allocate(size);
    struct segment segment;
    segment_open(am, &segment, 2 * size, MIXED);
    fill(segment.base, size, (uint64_t)am_rank(am));
    fill(out, size, ~(uint64_t)am_rank(am));
    OK(am_barrier(am));
    OK(am_get(am, in, segment.of[next_rank(am)], 0, size, 0, NULL));
    OK(am_put(am, segment.of[next_rank(am)], size, out, size, 0, NULL));
    OK(am_quiesce(am));
    CHECK(is_filled(in, size, (uint64_t)next_rank(am)));
    CHECK(is_filled(segment.base + size, size, ~(uint64_t)previous_rank(am)));
    segment_close(am, &segment);
    free(out);
    free(in);
}

enum { MEETINGS = 6 };

static void meet(am_t *am, long kind)
{
    int64_t in[MAX_RANKS] = {0}, out[MAX_RANKS];
    switch (kind % MEETINGS) {
    case 0:
        OK(am_barrier(am));
        break;
    case 1:
        OK(am_quiesce(am));
        break;
    case 2:
        OK(am_allreduce(am, NULL, in, out, 1, AM_INT64, AM_SUM, NULL));
        break;
    case 3:
        OK(am_allgather(am, NULL, in, out, sizeof *in, NULL));
        break;
    case 4:
        OK(am_alltoall(am, NULL, in, out, sizeof *in, NULL));
        break;
    default:
        OK(am_team_barrier(am, NULL, NULL));
    }
}

static void nobody_leaves_before_all_arrive(am_t *am)
{
    struct board *board = board_open(am);
    for (long round = 0; round < 4L * MEETINGS; round++) {
        if (am_rank(am) == (int)(mix((uint64_t)round) % (uint64_t)am_size(am)))
            pause_ms(2);
        board_add(board, 0);
        meet(am, round);
        CHECK(board->slot[0] >= (round + 1) * am_size(am));
    }
    board_close(board);
}

struct phase {
    long current, arrived;
};

static void check_phase(am_t *am, const am_msg_t *msg, void *user)
{
    struct phase *phase = user;
    long sent_in = *(const long *)msg->data;
    if (sent_in > phase->current)
        fail(HERE, "a message from rank %d ran inside meeting %ld, of kind %ld, that it follows",
             msg->source, phase->current, phase->current % MEETINGS);
    count_message(am, msg, &phase->arrived);
}

static void a_later_message_waits_for_its_receiver_to_leave(am_t *am)
{
    struct phase phase = {0};
    am_id_t id = serve(am, "phase", check_phase, &phase);
    long phases = scaled(400 / am_size(am)) * MEETINGS, *data = allocate(100 * KIB);
    for (; phase.current < phases; phase.current++) {
        *data = phase.current;
        size_t size = phase.current % 37 ? sizeof *data : 100 * KIB;
        for (int rank = 0; rank < am_size(am); rank++)
            OK(am_send(am, rank, id, data, size, phase.current % 5 ? 0 : AM_BATCH));
        meet(am, phase.current);
    }
    OK(am_quiesce(am));
    EQUAL(phase.arrived, phases * am_size(am));
    free(data);
}

static void finalize_runs_what_others_still_send(am_t *am)
{
    am = join_job(NULL);
    long arrived = 0, each = scaled(3000), senders = am_size(am) - 1;
    am_id_t id = serve(am, "count", count_message, &arrived);
    bool receiver = am_rank(am) == 0;
    if (!receiver) {
        pause_ms(20);
        for (long i = 0; i < each; i++)
            OK(am_send(am, 0, id, &i, sizeof i, i % 2 ? AM_BATCH : 0));
        OK(am_rank_status(am, 0));
    }
    OK(am_finalize(am));
    EQUAL(arrived, receiver ? each * senders : 0);
}

const struct test_case phase_cases[] = {
    CASE(quiesce_waits_for_all_that_handlers_start, .traits = CORE),
    CASE(quiesce_does_not_miss_a_lone_message),
    CASE(quiesce_finishes_uncounted_transfers),
    CASE(nobody_leaves_before_all_arrive),
    CASE(a_later_message_waits_for_its_receiver_to_leave, .traits = CORE),
    CASE(finalize_runs_what_others_still_send, .traits = OWN_INIT | CORE),
    END_OF_CASES,
};
