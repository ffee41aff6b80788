/*
 * Recovery from a broken network, with every rank alive: partitions CASE OUT COMMAND [LATER].
 * COMMAND is a line for sh that breaks it. OUT has a bit for each rank that must then be left out.
 */
#include "tests/conformance/check.h"

enum { READY, BROKEN, SURVIVORS };

struct scene {
    struct board *board;
    uint64_t out;
    int survivors;
};

static void run_line(const char *line)
{
    CHECK(line && system(line) == 0); // NOLINT(cert-env33-c): the test's own line
}

static am_t *break_network(struct scene *scene)
{
    am_t *am = join_job(NULL);
    *scene = (struct scene){board_open(am), .out = (uint64_t)number_argument()};
    scene->survivors = am_size(am) - __builtin_popcountll(scene->out);
    board_add(scene->board, READY);
    board_await(scene->board, READY, am_size(am), am);
    if (am_rank(am) == 0) {
        run_line(options.arguments[1]);
        board_add(scene->board, BROKEN);
    }
    board_await(scene->board, BROKEN, 1, NULL);
    return am;
}

static bool is_out(const struct scene *scene, int rank)
{
    return scene->out >> rank & 1;
}

/* The alltoall fails as long as any two members cannot reach each other. */
static int shrink_until_it_works(am_t *am, am_team_t **team)
{
    static char in[MAX_RANKS * KIB], out[MAX_RANKS * KIB];
    for (;;) {
        uint64_t worked = am_alltoall(am, *team, in, out, KIB, NULL) == AM_OK;
        int status = am_team_agree(am, *team, &worked);
        if (status < 0 || worked || (status = am_team_shrink(am, *team, team)) < 0)
            return status;
    }
}

static _Noreturn void accept_being_out(am_t *am, int status)
{
    FAILS(status, AM_ERR_PEER);
    printf("rank %d is out: %s\n", am_rank(am), am_last_error());
    am_team_t *team;
    FAILS(am_team_shrink(am, NULL, &team), AM_ERR_PEER);
    FAILS(am_send(am, next_rank(am), 1, NULL, 0, 0), AM_ERR_PEER);
    FAILS(am_finalize(am), AM_ERR_PEER);
    exit(1);
}

static void check_survivors(am_t *am, const struct scene *scene, am_team_t *team)
{
    EQUAL(am_team_size(am, team), scene->survivors);
    for (int rank = 0; rank < am_size(am); rank++)
        EQUAL(am_rank_status(am, rank), is_out(scene, rank) ? AM_ERR_PEER : AM_OK);
}

/* The survivors stay, so that the others cannot learn anything from the end of their processes. */
static void finish(am_t *am, const struct scene *scene, am_team_t *team)
{
    board_await(scene->board, READY, 2 * am_size(am) - scene->survivors, am);
    OK(am_team_quiesce(am, team, NULL));
    OK(am_finalize(am));
    puts("survived");
}

static void all_take_part(am_t *am)
{
    struct scene scene;
    am = break_network(&scene);
    am_team_t *team = NULL;
    int status = shrink_until_it_works(am, &team);
    if (is_out(&scene, am_rank(am))) {
        board_add(scene.board, READY);
        accept_being_out(am, status);
    }
    OK(status);
    check_survivors(am, &scene, team);
    finish(am, &scene, team);
}

/* One rank makes no call until the others have recovered, and LATER has mended the network. */
static void one_comes_back(am_t *am)
{
    struct scene scene;
    am = break_network(&scene);
    am_team_t *team = NULL;
    if (is_out(&scene, am_rank(am))) {
        board_await(scene.board, SURVIVORS, scene.survivors, NULL);
        run_line(options.arguments[2]);
        int status = am_team_shrink(am, NULL, &team);
        board_add(scene.board, READY);
        accept_being_out(am, status);
    }
    OK(shrink_until_it_works(am, &team));
    check_survivors(am, &scene, team);
    board_add(scene.board, SURVIVORS);
    finish(am, &scene, team);
}

/* For AM_QUORUM=no: each side takes the other for dead. */
static void both_sides_go_on(am_t *am)
{
    struct scene scene;
    am = break_network(&scene);
    am_team_t *team = NULL;
    OK(shrink_until_it_works(am, &team));
    EQUAL(am_team_size(am, team),
          is_out(&scene, am_rank(am)) ? am_size(am) - scene.survivors : scene.survivors);
    OK(am_finalize(am));
    puts("survived");
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        CASE(all_take_part, .traits = OWN_INIT),
        CASE(one_comes_back, .traits = OWN_INIT),
        CASE(both_sides_go_on, .traits = OWN_INIT),
        END_OF_CASES,
    };
    return run_named_case(cases, argv);
}
