/*
 * A solver that outlives its ranks: Jacobi's iteration for the temperature of a plate, whose rows
 * are divided among a team.
 *
 *     amrun --keep-going -n 8 ./checkpoint [KILLS [SEED]]
 *
 * KILLS ranks kill themselves at steps that SEED chooses. The answer has the same bits regardless.
 *
 * Every few steps each member copies its rows, and gives the next member a copy too. After a death
 * the survivors form a new team, divide the rows anew, and go on from those copies. If a member and
 * the next have both died since, they start again from step 0.
 */
#include <am/am.h>

#include <inttypes.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { HEIGHT = 192, WIDTH = 128, STEPS = 400, STEPS_PER_CHECKPOINT = 25 };

typedef double row_t[WIDTH];

/* The rows from first to end. A message is one of these, and then the rows. */
struct range {
    int first, end;
};

struct copy {
    struct range range;
    row_t rows[];
};

struct checkpoint {
    int step;
    struct copy *own, *ward; /* the ward is the member before this one */
    int ward_rank;
};

struct solver {
    am_t *am;
    am_team_t *team; /* NULL, which is the whole job, until the first death */
    am_id_t take_rows, keep_copy;
    struct range range;
    row_t *now, *next; /* with one more row on either side */
    int step, dies_at;
    struct checkpoint safe, tentative;
    uint64_t answer;
};

static int must(am_t *am, int status)
{
    if (status < 0) {
        fprintf(stderr, "checkpoint: %s\n", am_last_error());
        if (status == AM_ERR_PEER) /* this rank is cut off, and the others go on */
            exit(1);
        am_abort(am, 1);
    }
    return status;
}

/* A death is the one failure to recover from. */
static bool works(am_t *am, int status)
{
    return status != AM_ERR_PEER && must(am, status) >= 0;
}

static void *allocate(am_t *am, size_t size)
{
    void *memory = calloc(1, size);
    if (!memory) {
        perror("checkpoint");
        am_abort(am, 1);
    }
    return memory;
}

static struct range range_of(const struct solver *solver, int member)
{
    int members = am_team_size(solver->am, solver->team);
    return (struct range){HEIGHT * member / members, HEIGHT * (member + 1) / members};
}

static struct range overlap(struct range a, struct range b)
{
    return (struct range){a.first > b.first ? a.first : b.first, a.end < b.end ? a.end : b.end};
}

static size_t size_of(struct range range)
{
    return range.first < range.end ? (size_t)(range.end - range.first) * sizeof(row_t) : 0;
}

static row_t *row_at(const struct solver *solver, int row)
{
    return &solver->now[row - solver->range.first + 1];
}

/* A message from before a death may name rows that are no longer here. */
static void take_rows(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    const struct solver *solver = user;
    const struct copy *copy = msg->data;
    struct range here =
        overlap(copy->range, (struct range){solver->range.first - 1, solver->range.end + 1});
    if (size_of(here))
        memcpy(row_at(solver, here.first), &copy->rows[here.first - copy->range.first],
               size_of(here));
}

static void keep_copy(am_t *am, const am_msg_t *msg, void *user)
{
    struct checkpoint *tentative = &((struct solver *)user)->tentative;
    void *kept;
    must(am, am_msg_keep(am, msg, &kept));
    free(tentative->ward);
    tentative->ward = kept;
    tentative->ward_rank = msg->source;
}

/* If the member is dead, the quiescence that follows will say so. */
static void send_rows(const struct solver *solver, int member, am_id_t id, struct range range,
                      const void *rows)
{
    struct iovec parts[] = {{&range, sizeof range}, {(void *)rows, size_of(range)}};
    int rank = am_team_member(solver->am, solver->team, member);
    works(solver->am, am_sendv(solver->am, rank, id, parts, 2, 0));
}

static bool quiesce(const struct solver *solver)
{
    return works(solver->am, am_team_quiesce(solver->am, solver->team, NULL));
}

static bool take_step(struct solver *solver)
{
    int member = am_team_rank(solver->am, solver->team);
    int first = solver->range.first, end = solver->range.end;
    if (solver->step == solver->dies_at)
        raise(SIGKILL);
    if (first > 0)
        send_rows(solver, member - 1, solver->take_rows, (struct range){first, first + 1},
                  row_at(solver, first));
    if (end < HEIGHT)
        send_rows(solver, member + 1, solver->take_rows, (struct range){end - 1, end},
                  row_at(solver, end - 1));
    if (!quiesce(solver))
        return false;
    row_t *now = solver->now, *next = solver->next;
    for (int y = 1; y <= end - first; y++) {
        next[y][0] = (double)(first + y) / HEIGHT; /* the heated edge */
        for (int x = 1; x < WIDTH - 1; x++)
            next[y][x] = (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]) / 4;
    }
    solver->now = next;
    solver->next = now;
    solver->step++;
    return true;
}

static bool make_checkpoint(struct solver *solver)
{
    am_t *am = solver->am;
    struct copy *own = allocate(am, sizeof *own + size_of(solver->range));
    own->range = solver->range;
    memcpy(own->rows, row_at(solver, own->range.first), size_of(own->range));
    free(solver->tentative.own);
    solver->tentative.own = own;
    solver->tentative.step = solver->step;
    int keeper = (am_team_rank(am, solver->team) + 1) % am_team_size(am, solver->team);
    send_rows(solver, keeper, solver->keep_copy, own->range, own->rows);
    return quiesce(solver);
}

/* A sum of integers, which does not depend on how the rows are divided. */
static bool add_up(struct solver *solver)
{
    uint64_t sum = 0;
    for (int y = solver->range.first; y < solver->range.end; y++) {
        for (int x = 0; x < WIDTH; x++) {
            uint64_t bits;
            memcpy(&bits, &(*row_at(solver, y))[x], sizeof bits);
            sum += bits * (uint64_t)(2 * (y * WIDTH + x) + 1);
        }
    }
    return works(solver->am, am_allreduce(solver->am, solver->team, &sum, &solver->answer, 1,
                                          AM_UINT64, AM_SUM, NULL));
}

static bool run_to_checkpoint(struct solver *solver)
{
    do {
        if (!take_step(solver))
            return false;
    } while (solver->step % STEPS_PER_CHECKPOINT);
    return solver->step == STEPS ? add_up(solver) : make_checkpoint(solver);
}

static void divide_rows(struct solver *solver)
{
    solver->range = range_of(solver, am_team_rank(solver->am, solver->team));
    free(solver->now);
    free(solver->next);
    solver->now = allocate(solver->am, size_of(solver->range) + 2 * sizeof(row_t));
    solver->next = allocate(solver->am, size_of(solver->range) + 2 * sizeof(row_t));
    solver->step = 0;
}

static bool is_member(const struct solver *solver, int rank)
{
    bool found = false;
    for (int member = 0; member < am_team_size(solver->am, solver->team); member++)
        found |= am_team_member(solver->am, solver->team, member) == rank;
    return found;
}

static void hand_out(const struct solver *solver, const struct copy *copy)
{
    for (int member = 0; copy && member < am_team_size(solver->am, solver->team); member++) {
        struct range part = overlap(copy->range, range_of(solver, member));
        if (size_of(part))
            send_rows(solver, member, solver->take_rows, part,
                      &copy->rows[part.first - copy->range.first]);
    }
}

static bool restore(struct solver *solver)
{
    if (!quiesce(solver)) /* so that no message of the failed steps is still to come */
        return false;
    divide_rows(solver);
    const struct copy *own = solver->safe.own;
    const struct copy *orphan =
        is_member(solver, solver->safe.ward_rank) ? NULL : solver->safe.ward;
    uint64_t saved = (own ? size_of(own->range) : 0) + (orphan ? size_of(orphan->range) : 0);
    if (!works(solver->am,
               am_allreduce(solver->am, solver->team, &saved, &saved, 1, AM_UINT64, AM_SUM, NULL)))
        return false;
    if (saved < HEIGHT * sizeof(row_t))
        return true;
    hand_out(solver, own);
    hand_out(solver, orphan);
    solver->step = solver->safe.step;
    return quiesce(solver);
}

static void replace_team(struct solver *solver)
{
    am_team_t *survivors;
    must(solver->am, am_team_shrink(solver->am, solver->team, &survivors));
    if (solver->team)
        must(solver->am, am_team_release(solver->am, solver->team));
    solver->team = survivors;
}

/* A death can fail a collective on some members only, so all agree on how each stretch went. */
static void solve(struct solver *solver)
{
    for (bool intact = true;;) {
        bool restores = !intact;
        intact = !restores || restore(solver);
        if (restores && intact && am_team_rank(solver->am, solver->team) == 0)
            printf("%d ranks go on from step %d\n", am_team_size(solver->am, solver->team),
                   solver->step);
        uint64_t succeeded = intact && run_to_checkpoint(solver);
        must(solver->am, am_team_agree(solver->am, solver->team, &succeeded));
        intact = succeeded;
        if (!intact) {
            replace_team(solver);
        } else if (solver->step < STEPS) {
            struct checkpoint old = solver->safe;
            solver->safe = solver->tentative;
            solver->tentative = old;
        } else {
            return;
        }
    }
}

/* Every rank draws the same victims. Returns this rank's last step, or -1. */
static int choose_death(const am_t *am, int kills, uint64_t state)
{
    int dies_at = -1;
    for (int rank = 0, ranks = am_size(am); rank <= am_rank(am); rank++) {
        state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        bool dies = (int)(state >> 44) % (ranks - rank) < kills;
        kills -= dies;
        dies_at = dies ? (int)(state >> 24 & 0xfffff) % STEPS : -1;
    }
    return dies_at;
}

static long argument(int argc, char **argv, int index)
{
    char *end = NULL;
    long value = index < argc ? strtol(argv[index], &end, 10) : 0;
    return end && (*end || end == argv[index]) ? -1 : value;
}

int main(int argc, char **argv)
{
    struct solver solver = {0};
    if (am_init(&solver.am, NULL) < 0) {
        fprintf(stderr, "checkpoint: %s\n", am_last_error());
        return 1;
    }
    am_t *am = solver.am;
    long kills = argument(argc, argv, 1), seed = argument(argc, argv, 2);
    if (argc > 3 || kills < 0 || kills >= am_size(am) || seed < 0 || am_size(am) > HEIGHT) {
        if (am_rank(am) == 0)
            fprintf(stderr,
                    "usage: checkpoint [KILLS [SEED]], on more ranks than KILLS and at most %d\n",
                    HEIGHT);
        am_finalize(am);
        return 2;
    }
    solver.dies_at = choose_death(am, (int)kills, (uint64_t)seed);
    must(am, am_register(am, "take rows", take_rows, &solver, &solver.take_rows));
    must(am, am_register(am, "keep copy", keep_copy, &solver, &solver.keep_copy));
    divide_rows(&solver);
    solve(&solver);
    if (am_team_rank(am, solver.team) == 0)
        printf("ranks: %d\nsurvivors: %d\nanswer: %016" PRIx64 "\n", am_size(am),
               am_team_size(am, solver.team), solver.answer);
    /* A rank that dies this late spoils nothing. */
    int status = am_finalize(am);
    works(NULL, status);
    void *all[] = {solver.now,       solver.next,          solver.safe.own,
                   solver.safe.ward, solver.tentative.own, solver.tentative.ward};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        free(all[i]);
    return 0;
}
