/*
 * A collective that fails on one rank must end on the others, even if that rank then only polls.
 * The tour cannot show that: its am_finalize ends their wait.
 *
 * usage: collectives VICTIM list 0 | VICTIM once|onward SITE, with the tour's output.
 */
#include "tests/conformance/check.h"
#include "tests/faults/injector.h"

enum slot { READY, RETURNS, FAILED_STEP };
enum { SECONDS = 20, SMALL = 8, LARGE = 256 * 1024, RANKS_MAX = 4 };
enum call { SHARE, SPLIT, BARRIER, BROADCAST, REDUCE, ALLREDUCE, ALLGATHER, ALLTOALL, CALL_COUNT };

static uint64_t in[RANKS_MAX * LARGE / 8], out[RANKS_MAX * LARGE / 8];

static int make_call(am_t *am, am_mem_t *mem, enum call call, size_t size)
{
    am_remote_t *remotes[RANKS_MAX];
    am_team_t *team;
    switch (call) {
    case SHARE:
        return am_mem_share(am, mem, remotes);
    case SPLIT:
        return am_team_split(am, NULL, 0, 0, &team);
    case BARRIER:
        return am_barrier(am);
    case BROADCAST:
        return am_broadcast(am, NULL, out, size, 0, NULL);
    case REDUCE:
        return am_reduce(am, NULL, in, out, size / 8, AM_UINT64, AM_SUM, 0, NULL);
    case ALLREDUCE:
        return am_allreduce(am, NULL, in, out, size / 8, AM_UINT64, AM_SUM, NULL);
    case ALLGATHER:
        return am_allgather(am, NULL, in, out, size, NULL);
    default:
        return am_alltoall(am, NULL, in, out, size, NULL);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    set_time_limit(SECONDS);
    if (!injector_start(argv[1], argv[2], argv[3]))
        return CANNOT_INJECT;
    injector_pause(true);
    am_t *am = join_job(NULL);
    CHECK(am_size(am) <= RANKS_MAX);
    struct board *board = board_open(am);
    am_mem_t *mem;
    OK(am_mem_register(am, in, sizeof in, &mem));
    board_add(board, READY); /* or the failure could end a slower rank's board_open */
    board_await(board, READY, am_size(am), NULL);

    int status = AM_OK;
    for (long step = 1; step <= 2L * CALL_COUNT; step++) {
        note_place(HERE);
        injector_pause(false);
        status = make_call(am, mem, step % CALL_COUNT, step <= CALL_COUNT ? SMALL : LARGE);
        injector_pause(true);
        if (status < 0) {
            printf("failed %d: %s\n", status, am_last_error());
            board->slot[FAILED_STEP] = step;
        }
        board_add(board, RETURNS);
        while (board->slot[RETURNS] < step * am_size(am))
            am_wait(am, 1); /* it may report the same failure */
        if (board->slot[FAILED_STEP] == step)
            break;
    }
    printf("%s%s", injector_has_struck() ? "struck\n" : "", status < 0 ? "" : "whole\n");
    am_finalize(am);
    board_close(board);
    return 0;
}
