/* A histogram and an index-gather on batched messages, with the work of those in bale. */
#include "cli/job.h"
#include "cli/quantile.h"
#include "cli/random.h"

#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: LAUNCHER irregular [--count N] [--table N] [--repeat N] [--json]\n"
    "Each rank adds one to N (5000000) random words of a table that has N (1000) words on each\n"
    "rank, and then fetches as many. Gives the median seconds of N (5) rounds.\n";

enum { RANK_SHIFT = 32 };

struct work {
    const job_t *job;
    uint64_t count, table_size;
    uint64_t *places; /* a rank and an index in its table */
    uint64_t *table, *fetched;
    am_id_t add_id, ask_id, answer_id;
};

struct pair {
    uint64_t slot, value;
};

static void add(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    uint64_t *table = ((struct work *)user)->table;
    for (const uint64_t *index = msg->data, *end = index + msg->count; index < end; index++)
        table[*index]++;
}

/* A run of questions gets its answers in one message. */
static void ask(am_t *am, const am_msg_t *msg, void *user)
{
    const struct work *work = user;
    const struct pair *questions = msg->data;
    void *room;
    must(am_reserve(am, msg->source, work->answer_id, msg->count * sizeof *questions, 0, &room));
    for (size_t i = 0; i < msg->count; i++)
        ((struct pair *)room)[i] =
            (struct pair){questions[i].slot, work->table[questions[i].value]};
    must(am_commit(am, msg->count * sizeof *questions));
}

static void answer(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    uint64_t *fetched = ((struct work *)user)->fetched;
    for (const struct pair *at = msg->data, *end = at + msg->size / sizeof *at; at < end; at++)
        fetched[at->slot] = at->value;
}

static uint64_t index_of(uint64_t place)
{
    return (uint32_t)place;
}

static bool histogram(struct work *work, double *seconds)
{
    am_t *am = work->job->am;
    memset(work->table, 0, work->table_size * sizeof *work->table);
    double start = job_start_clock(work->job);
    for (const uint64_t *place = work->places, *end = place + work->count; place < end; place++)
        must(am_send(am, (int)(*place >> RANK_SHIFT), work->add_id, &(uint64_t){index_of(*place)},
                     sizeof(uint64_t), AM_BATCH));
    must(am_quiesce(am));
    *seconds = job_seconds() - start;
    uint64_t difference = 0;
    for (uint64_t i = 0; i < work->count; i++)
        difference += work->places[i] + 1;
    for (uint64_t i = 0; i < work->table_size; i++)
        difference -= work->table[i] * (((uint64_t)work->job->rank << RANK_SHIFT | i) + 1);
    return job_reduce(work->job, difference, AM_SUM) == 0;
}

static bool gather(struct work *work, double *seconds)
{
    am_t *am = work->job->am;
    for (uint64_t i = 0; i < work->table_size; i++)
        work->table[i] = ~((uint64_t)work->job->rank << RANK_SHIFT | i);
    memset(work->fetched, 0, work->count * sizeof *work->fetched);
    double start = job_start_clock(work->job);
    for (uint64_t i = 0; i < work->count; i++)
        must(am_send(am, (int)(work->places[i] >> RANK_SHIFT), work->ask_id,
                     &(struct pair){i, index_of(work->places[i])}, sizeof(struct pair), AM_BATCH));
    must(am_quiesce(am));
    *seconds = job_seconds() - start;
    uint64_t wrong = 0;
    for (uint64_t i = 0; i < work->count; i++)
        wrong += work->fetched[i] != ~work->places[i];
    return job_reduce(work->job, wrong, AM_SUM) == 0;
}

static double measure(struct work *work, bool (*kernel)(struct work *, double *), size_t repeat)
{
    double *samples = job_alloc(repeat, sizeof *samples);
    for (size_t round = 0; round < repeat; round++) {
        if (!kernel(work, &samples[round]))
            job_fail(work->job, EXIT_RUN_FAILED, "a result is wrong");
        samples[round] = job_reduce_real(work->job, samples[round], AM_MAX);
    }
    double seconds = median(samples, repeat);
    free(samples);
    return seconds;
}

int main(int argc, char **argv)
{
    static struct work work = {.count = 5000000, .table_size = 1000};
    uint64_t repeat = 5;
    bool json = false;
    job_t job = job_start();
    const option_spec_t specs[] = {{"count", .number = &work.count, 1, 1000000000},
                                   {"table", .number = &work.table_size, 1, 1000000000},
                                   {"repeat", .number = &repeat, 1, 1000000},
                                   {"json", .flag = &json},
                                   {0}};
    job_parse_options(&job, argc, argv, specs, usage);
    work.job = &job;
    work.places = job_alloc(work.count, sizeof *work.places);
    work.fetched = job_alloc(work.count, sizeof *work.fetched);
    work.table = job_alloc(work.table_size, sizeof *work.table);
    for (uint64_t i = 0; i < work.count; i++) {
        uint64_t random = random_at(random_mix((uint64_t)job.rank), i);
        work.places[i] = (random >> RANK_SHIFT) % (uint64_t)job.ranks << RANK_SHIFT |
                         index_of(random) % work.table_size;
    }
    work.add_id = job_serve(&job, "add", add, &work);
    work.ask_id = job_serve(&job, "ask", ask, &work);
    must(am_register(job.am, "answer", answer, &work, &work.answer_id));
    double adding = measure(&work, histogram, repeat), fetching = measure(&work, gather, repeat);
    job_report(&job,
               json_pack("{sisfsfss}", "ranks", job.ranks, "histogram", adding, "index_gather",
                         fetching, "check", "passed"),
               json);
}
