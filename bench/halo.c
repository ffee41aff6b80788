/* A halo exchange on a two-dimensional torus of ranks, for comparing placements. */
#include "cli/job.h"
#include "cli/random.h"

#include <stdlib.h>

enum { FACES = 4 };

static const char usage[] = "Usage: LAUNCHER halo [--face BYTES] [--repeat N] [--json]\n"
                            "Each rank sends a face (65536) to four neighbours, N (10) times.\n";

struct halo {
    const job_t *job;
    size_t words;         /* in a face */
    uint64_t *out, *in;   /* four faces each */
    int neighbour[FACES]; /* opposite faces differ in their lowest bit */
    am_remote_t **remotes;
    am_id_t landed;
    am_counter_t unfinished;
};

static void find_neighbours(struct halo *halo)
{
    int ranks = halo->job->ranks, rows = 1;
    for (int divisor = 2; divisor * divisor <= ranks; divisor++)
        if (ranks % divisor == 0)
            rows = divisor;
    int width = ranks / rows, me = halo->job->rank, column = me % width;
    halo->neighbour[0] = me - column + (column + width - 1) % width;
    halo->neighbour[1] = me - column + (column + 1) % width;
    halo->neighbour[2] = (me + ranks - width) % ranks;
    halo->neighbour[3] = (me + width) % ranks;
}

static void on_landed(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    must(am_counter_add(am, user, -1));
}

static uint64_t word_of(uint64_t round, int rank, size_t face, size_t index)
{
    return random_at(random_at(round, (uint64_t)rank * FACES + face), index);
}

/* Returns its time, and counts the words that arrived wrong. */
static double exchange(struct halo *halo, uint64_t round, uint64_t *wrong)
{
    am_t *am = halo->job->am;
    size_t words = halo->words, bytes = words * sizeof(uint64_t);
    for (size_t i = 0; i < FACES * words; i++)
        halo->out[i] = word_of(round, halo->job->rank, i / words, i % words);
    must(am_counter_add(am, &halo->unfinished, FACES));
    double start = job_start_clock(halo->job);
    for (size_t face = 0; face < FACES; face++)
        must(am_put_notify(am, halo->remotes[halo->neighbour[face]], (face ^ 1) * bytes,
                           halo->out + face * words, bytes, halo->landed, NULL, 0, 0,
                           &halo->unfinished));
    must(am_counter_wait(am, &halo->unfinished));
    double seconds = job_reduce_real(halo->job, job_seconds() - start, AM_MAX);
    for (size_t i = 0; i < FACES * words; i++)
        *wrong +=
            halo->in[i] != word_of(round, halo->neighbour[i / words], i / words ^ 1, i % words);
    return seconds;
}

int main(int argc, char **argv)
{
    uint64_t face = 65536, repeat = 10;
    bool json = false;
    const option_spec_t specs[] = {{"face", .number = &face, sizeof(uint64_t), 1 << 28},
                                   {"repeat", .number = &repeat, 1, 1000000},
                                   {"json", .flag = &json},
                                   {0}};
    job_t job = job_start();
    job_parse_options(&job, argc, argv, specs, usage);
    struct halo halo = {.job = &job, .words = face / sizeof(uint64_t)};
    find_neighbours(&halo);
    void *base;
    am_mem_t *mem;
    halo.remotes = job_alloc((size_t)job.ranks, sizeof(am_remote_t *));
    must(am_mem_alloc(job.am, 2 * face * FACES, &base, &mem));
    must(am_mem_share(job.am, mem, halo.remotes));
    halo.in = base;
    halo.out = halo.in + FACES * halo.words;
    must(am_register(job.am, "halo.landed", on_landed, &halo.unfinished, &halo.landed));

    uint64_t wrong = 0;
    double seconds = 0;
    for (uint64_t round = 0; round < repeat; round++)
        seconds += exchange(&halo, round, &wrong);
    free(halo.remotes);
    if (job_reduce(&job, wrong, AM_SUM))
        job_fail(&job, EXIT_RUN_FAILED, "a face arrived wrong");
    job_report(&job,
               json_pack("{si sf ss}", "ranks", job.ranks, "microseconds_per_exchange",
                         seconds * 1e6 / (double)repeat, "check", "passed"),
               json);
}
