/* Ranks that make different collective calls get an error that names both, and never hang. */
#include "tests/conformance/cases/cases.h"

#include <poll.h>

enum kind {
    BROADCAST,
    GATHER,
    SCATTER,
    REDUCE,
    EXSCAN, /* up to here, some ranks only send */
    ALLREDUCE,
    ALLGATHER,
    ALLTOALL,
    ALLGATHERV,
    ALLTOALLV,
    BARRIER,
    SPLIT,
    SHARE, /* these have no team */
    QUIESCE,
    FINALIZE,
    KINDS
};

static const char *const names[KINDS] = {
    "am_broadcast", "am_gather",     "am_scatter",   "am_reduce",     "am_exscan",
    "am_allreduce", "am_allgather",  "am_alltoall",  "am_allgatherv", "am_alltoallv",
    "am_barrier",   "am_team_split", "am_mem_share", "am_quiesce",    "am_finalize"};

enum { SMALL = 8, MEDIUM = 3000, LARGE = 80000, TEAMS = 3 };
enum form { WAITS, COUNTS, LOOPS /* sleeps on am_arm's descriptor */ };

struct call {
    enum kind kind;
    size_t size;
    int root;
    am_op_t op;
    am_type_t type;
    int team; /* 0 is the whole job, and the others are copies of it */
    enum form form;
};

struct trial {
    struct call calls[2];
    uint64_t who; /* a bit for each rank: which of the two it makes */
};

static int start(am_t *am, am_team_t *team, const struct call *call, char *in, char *out,
                 am_counter_t *done)
{
    size_t sizes[MAX_RANKS], size = call->size;
    am_remote_t *remotes[MAX_RANKS];
    for (int rank = 0; rank < am_size(am); rank++)
        sizes[rank] = size;
    switch (call->kind) {
    case BROADCAST:
        return am_broadcast(am, team, out, size, call->root, done);
    case GATHER:
        return am_gather(am, team, in, out, size, call->root, done);
    case SCATTER:
        return am_scatter(am, team, in, out, size, call->root, done);
    case EXSCAN:
        return am_exscan(am, team, in, out, size / 4, call->type, call->op, done);
    case REDUCE:
        return am_reduce(am, team, in, out, size / 4, call->type, call->op, call->root, done);
    case ALLREDUCE:
        return am_allreduce(am, team, in, out, size / 4, call->type, call->op, done);
    case ALLGATHER:
        return am_allgather(am, team, in, out, size, done);
    case ALLTOALL:
        return am_alltoall(am, team, in, out, size, done);
    case ALLGATHERV:
        return am_allgatherv(am, team, in, out, sizes, done);
    case ALLTOALLV:
        return am_alltoallv(am, team, in, sizes, NULL, out, sizes, NULL, done);
    case BARRIER:
        return am_team_barrier(am, team, done);
    case SPLIT:
        return am_team_split(am, team, 0, 0, &team);
    case SHARE:
        return am_mem_share(am, NULL, remotes);
    case QUIESCE:
        return done ? am_quiesce_start(am, NULL, done) : am_quiesce(am);
    default:
        return am_finalize(am);
    }
}

static int make(am_t *am, am_team_t *team, const struct call *call)
{
    size_t room = call->size * (size_t)am_size(am);
    char *in = allocate(room), *out = allocate(room);
    am_counter_t done = AM_COUNTER_INIT;
    note_place(names[call->kind]);
    int status = start(am, team, call, in, out, call->form == WAITS ? NULL : &done);
    for (int fd; call->form == LOOPS && done.pending; OK(am_poll(am)))
        if (am_arm(am, &fd) == AM_OK && done.pending)
            poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    if (status == AM_OK && call->form != WAITS && call->kind != FINALIZE)
        status = am_counter_wait(am, &done);
    free(in);
    free(out);
    return status;
}

static void check_names(const struct call *call, const struct call *other)
{
    const char *text = strstr(am_last_error(), "called"); /* past the name of the failed call */
    CHECK(text && strstr(text, names[call->kind]));
    if (call->kind <= ALLTOALL)
        ERROR_SAYS("called %s (%zu bytes", names[call->kind], call->size);
    if (call->kind <= REDUCE)
        ERROR_SAYS("root %d)", call->root);
    if (call->kind >= REDUCE && call->kind <= ALLREDUCE)
        ERROR_SAYS("%s of %s", call->op == AM_SUM ? "AM_SUM" : "AM_MIN",
                   call->type == AM_INT32 ? "AM_INT32" : "AM_FLOAT");
    if (call->kind == ALLTOALLV && other->kind == ALLTOALLV && call->team == other->team)
        ERROR_SAYS(" %zu", call->size);
    if (call->team != other->team)
        ERROR_SAYS("on another team");
}

static void run_trial(const struct trial *trial)
{
    am_t *am = join_job(NULL);
    int ranks = am_size(am);
    struct board *board = board_open(am);
    am_team_t *teams[TEAMS] = {NULL};
    for (int i = 1; i < TEAMS; i++)
        OK(am_team_split(am, NULL, 0, 0, &teams[i]));
    board_add(board, 0); /* an early failure would end the slower ranks' last split */
    board_await(board, 0, ranks, am);

    const struct call *both = trial->calls, *call = &both[trial->who >> am_rank(am) % 64 & 1];
    if (call->kind == FINALIZE)
        board_add(board, 1);
    int status = make(am, teams[call->team], call);
    /* A rank that only sends cannot know yet. */
    for (int i = 0; i < 1000 && status == AM_OK && call->kind <= EXSCAN; i++)
        status = am_team_barrier(am, teams[call->team], NULL);
    if (status == AM_ERR_PEER && (both[0].kind == FINALIZE || both[1].kind == FINALIZE)) {
        ERROR_SAYS("has already called am_finalize"); /* its goodbye overtook the news */
    } else {
        FAILS(status, AM_ERR_STATE);
        check_names(&both[0], &both[1]);
        check_names(&both[1], &both[0]);
    }
    if (call->kind != FINALIZE) {
        board_add(board, 1);
        board_await(board, 1, ranks, am);
        am_finalize(am);
    }
    board_close(board);
}

static void calls_that_send_each_other_nothing_fail(am_t *am)
{
    (void)am;
    static const struct trial trials[] = {
        {{{BROADCAST, SMALL, .root = 1}, {BROADCAST, SMALL, .root = 0}}, 2},
        {{{BROADCAST, SMALL, .root = 1, .form = LOOPS}, {REDUCE, SMALL, .root = 1, .form = LOOPS}},
         2},
        {{{BROADCAST, LARGE, .root = 0}, {BROADCAST, LARGE, .root = 1}}, 2},
        {{{BROADCAST, SMALL, .root = 0}, {BROADCAST, SMALL, .root = 1}}, 2},
        {{{BARRIER, .team = 1}, {BARRIER, .team = 2}}, 1},
        {{{ALLREDUCE, LARGE, .team = 1, .form = COUNTS}, {FINALIZE, .team = 0}}, 1},
    };
    for (size_t i = 0; i < LENGTH(trials); i++)
        run_trial(&trials[i]);
}

static struct call draw_call(uint64_t *state, int ranks)
{
    static const size_t sizes[] = {SMALL, MEDIUM, LARGE};
    struct call call;
    call.kind = (enum kind)draw(state, KINDS);
    call.size = sizes[draw(state, LENGTH(sizes))];
    call.root = (int)draw(state, (uint64_t)ranks);
    call.op = draw(state, 2) ? AM_SUM : AM_MIN;
    call.type = draw(state, 2) ? AM_INT32 : AM_FLOAT;
    call.team = (int)draw(state, TEAMS);
    call.form = draw(state, 2) ? WAITS : COUNTS;
    return call;
}

/* Whether the second call, which is the first with one thing changed, must fail against it. */
static bool must_fail(const struct call *a, const struct call *b)
{
    if ((a->kind >= SHARE && a->team) || (b->kind >= SHARE && b->team))
        return false;
    if (a->team != b->team) /* a root may be gone before the others miss it */
        return a->kind > EXSCAN && b->kind > EXSCAN;
    if (a->kind != b->kind)
        return a->kind < QUIESCE || b->kind < QUIESCE;
    return (a->size != b->size && a->kind <= ALLTOALLV) ||
           (a->root != b->root && a->kind <= REDUCE) ||
           ((a->op != b->op || a->type != b->type) && a->kind >= REDUCE && a->kind <= ALLREDUCE);
}

static struct trial draw_trial(uint64_t *state, int ranks)
{
    struct trial trial;
    struct call *changed = &trial.calls[1];
    do {
        *changed = trial.calls[0] = draw_call(state, ranks);
        struct call other = draw_call(state, ranks);
        uint64_t what = draw(state, 20);
        changed->kind = what < 5 ? other.kind : changed->kind;
        changed->size = what / 4 == 1 ? other.size : changed->size;
        changed->root = what / 4 == 2 ? other.root : changed->root;
        changed->op = what / 4 == 3 ? other.op : changed->op;
        changed->type = what / 4 == 4 ? other.type : changed->type;
        changed->team = what == 0 ? other.team : changed->team;
        changed->form = other.form;
    } while (!must_fail(&trial.calls[0], changed));
    trial.who = 1 + draw(state, (UINT64_C(1) << (ranks < 32 ? ranks : 32)) - 2);
    return trial;
}

static void any_two_different_calls_fail(am_t *am)
{
    am = join_job(NULL);
    int ranks = am_size(am);
    OK(am_finalize(am));
    uint64_t state = options.seed;
    for (long i = 0; i < scaled(60); i++) {
        struct trial trial = draw_trial(&state, ranks);
        run_trial(&trial);
    }
}

/* Each waits for the other's go-ahead, and for a message that it takes to be too small for one. */
static void blocks_larger_than_their_receivers_expect_fail(am_t *am)
{
    am = join_job(NULL);
    struct board *board = board_open(am);
    size_t sent[MAX_RANKS] = {0}, expected[MAX_RANKS] = {0};
    sent[next_rank(am)] = LARGE;
    expected[previous_rank(am)] = SMALL;
    char *in = allocate(LARGE), out[SMALL];
    board_add(board, 0);
    board_await(board, 0, am_size(am), am);
    FAILS(am_alltoallv(am, NULL, in, sent, NULL, out, expected, NULL, NULL), AM_ERR_STATE);
    ERROR_SAYS("am_alltoallv to send %d bytes where", LARGE);
    ERROR_SAYS("am_alltoallv to receive %d", SMALL);
    board_add(board, 1);
    board_await(board, 1, am_size(am), am);
    board_close(board);
    FAILS(am_finalize(am), AM_ERR_STATE);
    free(in);
}

static am_team_t *first_two(am_t *am)
{
    am_team_t *pair;
    OK(am_team_split(am, NULL, am_rank(am) < 2 ? 0 : AM_NO_TEAM, 0, &pair));
    return pair;
}

static void finalize_reports_a_broadcast_that_it_never_joined(am_t *am)
{
    am = join_job(NULL);
    am_team_t *pair = first_two(am);
    int rank = am_rank(am);
    if (rank == 0)
        OK(am_broadcast(am, pair, &rank, sizeof rank, 0, NULL));
    EQUAL(am_finalize(am), rank == 1 ? AM_ERR_STATE : AM_OK);
    if (rank == 1)
        ERROR_SAYS("rank 0 called am_broadcast (4 bytes, root 0) where rank 1 called am_finalize");
}

static void a_team_that_a_member_has_released_fails(am_t *am)
{
    am = join_job(NULL);
    am_team_t *pair = first_two(am);
    int rank = am_rank(am);
    if (rank == 0)
        OK(am_team_release(am, pair));
    if (rank == 1) {
        float *data = allocate(LARGE);
        FAILS(am_allreduce(am, pair, data, data, LARGE / 4, AM_FLOAT, AM_SUM, NULL), AM_ERR_STATE);
        ERROR_SAYS("AM_SUM of AM_FLOAT) where rank 0 called am_team_release");
        free(data);
    }
    if (rank == 0)
        FAILS(am_finalize(am), AM_ERR_STATE);
    else
        OK(am_finalize(am));
}

/* No two of them disagree: each waits for the next, in a team of just the two. */
static void three_teams_that_wait_in_a_cycle_fail(am_t *am)
{
    am = join_job(NULL);
    int rank = am_rank(am);
    struct board *board = board_open(am);
    am_team_t *without[3];
    for (int i = 0; i < 3; i++)
        OK(am_team_split(am, NULL, rank < 3 && rank != i ? 0 : AM_NO_TEAM, 0, &without[i]));
    if (rank < 3) {
        FAILS(am_team_barrier(am, without[(rank + 2) % 3], NULL), AM_ERR_STATE);
        ERROR_SAYS("called am_barrier where");
        ERROR_SAYS("on another team");
    }
    board_close(board);
    am_finalize(am);
}

struct rescue {
    am_team_t *team;
    am_counter_t done;
};

static void start_the_missing_barrier(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    struct rescue *rescue = user;
    OK(am_team_barrier(am, rescue->team, &rescue->done));
}

/* Ranks 0 and 1 look deadlocked for as long as rank 2 computes. */
static void a_call_that_a_handler_may_yet_make_is_awaited(am_t *am)
{
    int rank = am_rank(am);
    am_team_t *teams[2];
    for (int i = 0; i < 2; i++)
        teams[i] = first_two(am);
    struct rescue rescue = {teams[1], AM_COUNTER_INIT};
    am_id_t id = serve(am, "rescue", start_the_missing_barrier, &rescue);
    if (rank == 2) {
        pause_ms(1000);
        OK(am_send(am, 0, id, NULL, 0, 0));
    }
    if (rank == 1)
        OK(am_team_barrier(am, teams[1], NULL));
    if (rank < 2)
        OK(am_team_barrier(am, teams[0], NULL));
    OK(am_quiesce(am));
    EQUAL(rescue.done.status, AM_OK);
}

/* The root's broadcast fails after it has offered its buffer, and before rank 1 reads that. */
static void a_buffer_that_a_failure_gave_back_is_not_taken_for_data(am_t *am)
{
    am = join_job(NULL);
    am_team_t *pair = first_two(am);
    int rank = am_rank(am), value = 0;
    void *data;
    am_mem_t *mem;
    OK(am_mem_alloc(am, LARGE, &data, &mem));
    struct board *board = board_open(am);
    am_counter_t done = AM_COUNTER_INIT, later = AM_COUNTER_INIT;
    if (rank == 1) {
        OK(am_broadcast(am, pair, data, LARGE, 0, &done));
        OK(am_allreduce(am, pair, &value, &value, 1, AM_INT32, AM_SUM, &later));
        OK(am_flush(am));
        board_add(board, 0);
        board_await(board, 0, 2, NULL);
        int status = am_counter_wait(am, &done);
        CHECK(status == AM_ERR_STATE || (status == AM_OK && is_filled(data, LARGE, 1)));
        FAILS(am_counter_wait(am, &later), AM_ERR_STATE);
    } else if (rank == 0) {
        fill(data, LARGE, 1);
        board_await(board, 0, 1, NULL);
        OK(am_broadcast(am, pair, data, LARGE, 0, &done));
        FAILS(am_team_barrier(am, pair, NULL), AM_ERR_STATE);
        am_counter_wait(am, &done);
        memset(data, 0, LARGE);
        board_add(board, 0);
    }
    OK(am_mem_release(am, mem));
    board_close(board);
    OK(am_finalize(am));
}

/* Rank 0 misspells a name, and waits for the reply. The last rank holds the message. */
static void wait_for_a_reply_in_vain(bool on_counter, bool holder_quiesces)
{
    am_t *am = join_job(NULL);
    int rank = am_rank(am), holder = last_rank(am);
    if (rank == 0) {
        am_id_t id;
        am_counter_t reply = AM_COUNTER_INIT;
        OK(am_lookup(am, "reqeust", &id));
        OK(am_send(am, holder, id, NULL, 0, 0));
        OK(am_counter_add(am, &reply, 1));
        FAILS(on_counter ? am_counter_wait(am, &reply) : am_wait(am, -1), AM_ERR_HANDLER);
        ERROR_SAYS("'reqeust', which rank %d has not registered", holder);
    }
    if (holder_quiesces)
        EQUAL(am_quiesce(am), rank == holder ? AM_ERR_HANDLER : AM_OK);
    EQUAL(am_finalize(am), rank == holder ? AM_ERR_HANDLER : AM_OK);
}

static void a_misspelt_name_ends_the_wait_for_its_reply(am_t *am)
{
    (void)am;
    wait_for_a_reply_in_vain(false, false);
    wait_for_a_reply_in_vain(true, true);
}

struct late_service {
    long replies;
    am_id_t reply;
};

static void answer(am_t *am, const am_msg_t *msg, void *user)
{
    OK(am_send(am, msg->source, ((struct late_service *)user)->reply, NULL, 0, 0));
}

static void begin_to_serve(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    serve(am, "request", answer, user);
}

/* Rank 1 holds the request in am_quiesce, for as long as rank 2 computes. */
static void a_name_that_a_handler_may_yet_register_is_awaited(am_t *am)
{
    struct late_service service = {0, serve(am, "reply", count_message, &service.replies)};
    am_id_t begin = serve(am, "begin", begin_to_serve, &service), request;
    OK(am_lookup(am, "request", &request));
    if (am_rank(am) == 0) {
        OK(am_send(am, 1, request, NULL, 0, 0));
        WAIT_UNTIL(am, service.replies);
    }
    if (am_rank(am) == 2) {
        pause_ms(700);
        OK(am_send(am, 1, begin, NULL, 0, 0));
    }
    OK(am_quiesce(am));
}

static void a_wait_for_ranks_that_are_all_in_a_barrier_fails(am_t *am)
{
    am = join_job(NULL);
    struct board *board = board_open(am);
    FAILS(am_rank(am) == 0 ? am_wait(am, -1) : am_barrier(am), AM_ERR_STATE);
    ERROR_SAYS("called am_barrier where rank 0 called am_wait");
    board_add(board, 0);
    board_await(board, 0, am_size(am), am);
    board_close(board);
    FAILS(am_finalize(am), AM_ERR_STATE);
}

const struct test_case mismatch_cases[] = {
    CASE(calls_that_send_each_other_nothing_fail, .traits = OWN_INIT, .min_ranks = 2),
    CASE(any_two_different_calls_fail, .traits = OWN_INIT, .min_ranks = 2),
    CASE(blocks_larger_than_their_receivers_expect_fail, .traits = OWN_INIT, .min_ranks = 2),
    CASE(finalize_reports_a_broadcast_that_it_never_joined, .traits = OWN_INIT, .min_ranks = 2),
    CASE(a_team_that_a_member_has_released_fails, .traits = OWN_INIT, .min_ranks = 2),
    CASE(three_teams_that_wait_in_a_cycle_fail, .traits = OWN_INIT, .min_ranks = 3),
    CASE(a_call_that_a_handler_may_yet_make_is_awaited, .min_ranks = 3),
    CASE(a_buffer_that_a_failure_gave_back_is_not_taken_for_data, .traits = OWN_INIT,
         .min_ranks = 2),
    CASE(a_misspelt_name_ends_the_wait_for_its_reply, .traits = OWN_INIT, .min_ranks = 2),
    CASE(a_name_that_a_handler_may_yet_register_is_awaited, .min_ranks = 3),
    CASE(a_wait_for_ranks_that_are_all_in_a_barrier_fails, .traits = OWN_INIT, .min_ranks = 2),
    END_OF_CASES,
};
