/* The data of the message, one-sided and collective workloads, and the checks on it. */
#include "bench/driver/workloads.h"

#include "bench/driver/support.h"

_Thread_local volatile uint64_t work_table[WORK_TABLE_WORDS];

/* ---- Sizes of the buffers ---- */

static void plan_one_block(struct trial *trial)
{
    trial->out_size = trial->in_size = trial->size;
}

size_t stream_slots(const struct trial *trial)
{
    /* No more than stay in the cache, but two at least, so that one fills while one is read. */
    return trial->test->reads ? least(WINDOW, 2 + 256 * KIB / (trial->size + 1)) : 1;
}

static void plan_stream(struct trial *trial)
{
    trial->out_size = trial->size;
    trial->in_size = trial->size * stream_slots(trial);
}

static void plan_gather(struct trial *trial)
{
    trial->out_size = trial->size;
    trial->in_size = trial->size * (size_t)trial->job->ranks;
}

static void plan_exchange(struct trial *trial)
{
    trial->out_size = trial->in_size = trial->size * (size_t)trial->job->ranks;
}

static void plan_ring(struct trial *trial)
{
    trial->out_size = trial->in_size = 2 * trial->size;
}

static void plan_cube(struct trial *trial)
{
    trial->out_size = trial->in_size = sizeof(double) * CUBE_EDGE * CUBE_EDGE * CUBE_EDGE;
}

/* ---- Blocks of bytes ---- */

static void fill_blocks(struct trial *trial)
{
    for (size_t block = 0; block * trial->size < trial->out_size; block++)
        pattern_fill(trial->out + block * trial->size, trial->size,
                     pattern_key(trial, trial->job->rank, (int)block));
    memset(trial->in, 0, trial->in_size);
}

/* Whether a slot of the receive buffer holds the source's block. */
static bool holds(const struct trial *trial, int slot, int source, int block)
{
    return pattern_matches(trial->in + (size_t)slot * trial->size, trial->size,
                           pattern_key(trial, source, block));
}

static bool check_both_ends(const struct trial *trial)
{
    return holds(trial, 0, trial->test->echoes ? 0 : trial->peer, 0);
}

static bool check_receiver(const struct trial *trial)
{
    if (trial->leads && !trial->test->two_way)
        return true;
    uint64_t each = pattern_sum(trial->size, pattern_key(trial, trial->peer, 0));
    return check_both_ends(trial) &&
           (!trial->test->reads || trial->sum == trial->iterations * each);
}

static bool check_origin(const struct trial *trial)
{
    return !trial->leads || check_both_ends(trial);
}

static bool check_copy(const struct trial *trial)
{
    return !trial->leads || holds(trial, 0, 0, 0);
}

static bool check_flood(const struct trial *trial)
{
    uint64_t each = 0;
    for (int rank = 1; trial->leads && rank < trial->job->ranks; rank++)
        each += pattern_sum(trial->size, pattern_key(trial, rank, 0));
    return trial->sum == trial->iterations * each;
}

/* Whether this rank's sum is that of so many of rank 0's messages in each iteration. */
static bool has_summed(const struct trial *trial, int messages)
{
    uint64_t each = pattern_sum(trial->size, pattern_key(trial, 0, 0));
    return trial->sum == trial->iterations * (uint64_t)messages * each;
}

static bool check_slow_flood(const struct trial *trial)
{
    return trial->leads || has_summed(trial, SLOW_MESSAGES);
}

static bool check_replies(const struct trial *trial)
{
    return !trial->leads || has_summed(trial, trial->test->threads);
}

static bool check_from_all(const struct trial *trial)
{
    const struct workload *workload = trial->test->workload;
    int me = trial->job->rank;
    for (int rank = 0; rank < trial->job->ranks; rank++) {
        bool is_own_broadcast = workload == &broadcast && rank == me;
        if (!is_own_broadcast && !holds(trial, rank, rank, workload == &alltoall ? me : 0))
            return false;
    }
    return true;
}

static void fill_ring(struct trial *trial)
{
    int ranks = trial->job->ranks;
    int order[ranks];
    for (int i = 0; i < ranks; i++) {
        int other = i;
        if (trial->test->shuffled)
            other = (int)(pattern_key(trial, i, -1) % (uint64_t)(i + 1));
        order[i] = i;
        order[i] = order[other];
        order[other] = i;
    }
    for (int i = 0; i < ranks; i++) {
        if (order[i] == trial->job->rank) {
            trial->left = order[(i + ranks - 1) % ranks];
            trial->right = order[(i + 1) % ranks];
        }
    }
    fill_blocks(trial);
}

/* Block 0 travels to the right, and block 1 to the left. */
static bool check_ring(const struct trial *trial)
{
    return holds(trial, 0, trial->left, 0) && holds(trial, 1, trial->right, 1);
}

/* ---- Numbers ---- */

void fill_numbers(struct trial *trial)
{
    double *numbers = (void *)trial->out;
    uint64_t key = pattern_key(trial, trial->job->rank, 0);
    for (size_t i = 0; i < trial->out_size / sizeof *numbers; i++)
        numbers[i] = pattern_number(key, i);
    memset(trial->in, 0, trial->in_size);
}

static bool check_sums(const struct trial *trial)
{
    const double *sums = (void *)trial->in;
    uint64_t keys[trial->job->ranks];
    for (int rank = 0; rank < trial->job->ranks; rank++)
        keys[rank] = pattern_key(trial, rank, 0);
    for (size_t i = 0; i < trial->size / sizeof *sums; i++) {
        double expected = 0;
        for (int rank = 0; rank < trial->job->ranks; rank++)
            expected += pattern_number(keys[rank], i);
        if (sums[i] != expected)
            return false;
    }
    return true;
}

/* The partner's word counts up from zero, and rank 0 sums the values that it fetched. */
static bool check_counting(const struct trial *trial)
{
    uint64_t count = trial->iterations;
    return trial->leads ? trial->sum == count * (count - 1) / 2 : load_word(trial->in) == count;
}

struct face face_of(const struct trial *trial)
{
    size_t cell = sizeof(double);
    size_t row = CUBE_EDGE * cell;
    size_t plane = CUBE_EDGE * row;
    return (struct face){plane + row + cell, trial->test->rows ? cell : row, plane};
}

static bool check_face(const struct trial *trial)
{
    if (trial->leads)
        return true;
    const double *cube = (void *)trial->in;
    struct face face = face_of(trial);
    uint64_t key = pattern_key(trial, 0, 0);
    for (size_t line = 0; line < FACE_EDGE; line++) {
        for (size_t cell = 0; cell < FACE_EDGE; cell++) {
            size_t at = face.offset + line * face.line_stride + cell * face.cell_stride;
            if (cube[at / sizeof *cube] != pattern_number(key, at / sizeof *cube))
                return false;
        }
    }
    size_t written = 0;
    for (size_t i = 0; i < trial->in_size / sizeof *cube; i++)
        written += cube[i] != 0;
    return written == (size_t)FACE_EDGE * FACE_EDGE;
}

/* ---- Operations in one iteration ---- */

static double two(const struct trial *trial)
{
    (void)trial;
    return 2;
}

static double one_each_way(const struct trial *trial)
{
    return trial->test->two_way ? 2 : 1;
}

static double one_for_each_thread(const struct trial *trial)
{
    return trial->test->threads;
}

static double one_for_each_root(const struct trial *trial)
{
    return trial->job->ranks;
}

/* clang-format off */
#define PAIR .pair = true, .plan = plan_one_block, .fill = fill_blocks
#define STREAM .pair = true, .plan = plan_stream, .fill = fill_blocks, .check = check_receiver
#define SUMS .granule = sizeof(double), .plan = plan_one_block, .fill = fill_numbers, \
             .check = check_sums
#define FROM_ALL .fill = fill_blocks, .check = check_from_all

const struct workload ping_pong = {PAIR, .check = check_both_ends, .operations = two};
const struct workload stream = {STREAM, .operations = one_each_way};
const struct workload batched_stream = {STREAM};
const struct workload packed_stream = {STREAM, .fixed_size = true};
const struct workload remote_calls = {PAIR, .fixed_size = true, .check = check_replies,
                                      .operations = one_for_each_thread};
const struct workload notified_put = {STREAM};
const struct workload overlapped_send = {STREAM};
const struct workload remote_put = {PAIR, .check = check_receiver};
const struct workload remote_get = {PAIR, .check = check_origin};
const struct workload fetch_add = {PAIR, .fixed_size = true, .check = check_counting};
const struct workload compare_swap = {PAIR, .fixed_size = true, .check = check_counting};
const struct workload strided_put = {.pair = true, .fixed_size = true, .plan = plan_cube,
                                     .fill = fill_numbers, .check = check_face};
const struct workload barrier = {.fixed_size = true, .plan = plan_one_block, .fill = fill_blocks};
const struct workload broadcast = {FROM_ALL, .plan = plan_gather, .operations = one_for_each_root};
const struct workload reduce = {SUMS, .operations = one_for_each_root};
const struct workload allreduce = {SUMS};
const struct workload allgather = {FROM_ALL, .plan = plan_gather};
const struct workload alltoall = {FROM_ALL, .plan = plan_exchange};
const struct workload ring_exchange = {.plan = plan_ring, .fill = fill_ring, .check = check_ring,
                                       .operations = two};
const struct workload bare_ping_pong = {PAIR, .fixed_size = true, .needs_bare = true,
                                        .check = check_both_ends, .operations = two};
const struct workload bare_stream = {STREAM, .fixed_size = true, .needs_bare = true};
const struct workload local_copy = {.plan = plan_one_block, .fill = fill_blocks,
                                    .check = check_copy};
const struct workload flood = {.single_pass = true, .plan = plan_one_block, .fill = fill_blocks,
                               .check = check_flood};
const struct workload slow_flood = {PAIR, .fixed_size = true, .single_pass = true,
                                    .check = check_slow_flood};
const struct workload idle_wait = {PAIR, .fixed_size = true, .single_pass = true,
                                   .check = check_origin};
const struct workload counted_send = {STREAM, .fixed_size = true, .needs_bare = true};
/* clang-format on */
