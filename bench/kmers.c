/* What counters and traces cost a k-mer counter, which does little but send batched messages. */
#include "cli/job.h"
#include "cli/quantile.h"
#include "cli/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: LAUNCHER kmers [--kmers N] [--repeat N] [--trace DIR] [--json]\n"
    "Each rank sends N (1000000) 31-mers to their owners, with AM_BATCH, and these count them in "
    "a\n"
    "table that fits their cache. The handler takes runs or single messages, and the sender polls\n"
    "never, after every 16 or after each. Gives the time a k-mer, and how many times as long it\n"
    "takes with AM_COUNTERS, and with AM_TRACE=DIR if that is given. The figures are medians of\n"
    "N (15) rounds, in each of which all of these take their turn.\n";

enum { K = 31, TABLE_SIZE = 1 << 14 };
enum { PLAIN, COUNTED, TRACED, MODES };

struct counter {
    const job_t *job;
    uint64_t kmers, repeat;
    am_t *ams[MODES];
    uint8_t *bases;
    uint32_t table[TABLE_SIZE];
};

static void count_one(am_t *am, const am_msg_t *msg, void *table)
{
    (void)am;
    ((uint32_t *)table)[random_mix(*(const uint64_t *)msg->data) % TABLE_SIZE]++;
}

static void count_run(am_t *am, const am_msg_t *msg, void *table)
{
    (void)am;
    for (const uint64_t *kmer = msg->data, *end = kmer + msg->count; kmer < end; kmer++)
        ((uint32_t *)table)[random_mix(*kmer) % TABLE_SIZE]++;
}

static void send_kmers(const struct counter *counter, am_t *am, am_id_t id, uint64_t poll_every)
{
    uint64_t kmer = 0, ranks = (uint64_t)counter->job->ranks, until_poll = poll_every;
    for (uint64_t i = 0; i < counter->kmers; i++) {
        kmer = (kmer << 2 | counter->bases[i]) & ((UINT64_C(1) << 2 * K) - 1);
        int owner = (int)((random_mix(kmer) >> 32) * ranks >> 32);
        must(am_send(am, owner, id, &kmer, sizeof kmer, AM_BATCH));
        if (--until_poll == 0) {
            must(am_poll(am));
            until_poll = poll_every;
        }
    }
}

static void check(const struct counter *counter, am_t *am, const am_stats_t *before)
{
    const job_t *job = counter->job;
    uint64_t counted = 0;
    for (size_t i = 0; i < TABLE_SIZE; i++)
        counted += counter->table[i];
    am_stats_t after;
    bool miscounted =
        before && (am_stats(am, &after) < 0 ||
                   after.all_peers.sent.count - before->all_peers.sent.count != counter->kmers ||
                   after.all_peers.received.count - before->all_peers.received.count != counted);
    if (job_reduce(job, counted, AM_SUM) != counter->kmers * (uint64_t)job->ranks ||
        job_reduce(job, miscounted, AM_SUM))
        job_fail(job, EXIT_RUN_FAILED, "a count is wrong");
}

static double time_round(struct counter *counter, int mode, bool runs, uint64_t poll_every)
{
    am_t *am = counter->ams[mode];
    am_id_t id;
    am_stats_t before;
    must(am_lookup(am, runs ? "run" : "one", &id));
    if (mode != PLAIN)
        must(am_stats(am, &before));
    memset(counter->table, 0, sizeof counter->table);
    must(am_barrier(am));
    double start = job_seconds();
    send_kmers(counter, am, id, poll_every);
    must(am_quiesce(am));
    double seconds = job_seconds() - start;
    must(am_flush(am));
    check(counter, am, mode == PLAIN ? NULL : &before);
    seconds = job_reduce_real(counter->job, seconds, AM_MAX);
    must(am_flush(counter->job->am));
    return seconds;
}

static void measure(struct counter *counter, bool runs, uint64_t poll_every, json_t *results)
{
    static const char *const figures[MODES] = {"ns", "counted", "traced"};
    int modes = counter->ams[TRACED] ? MODES : TRACED;
    size_t repeat = counter->repeat;
    double *samples = job_alloc(MODES * repeat, sizeof *samples);
    for (size_t round = 0; round < repeat; round++) {
        double seconds[MODES] = {0};
        for (int turn = 0; turn < modes; turn++) {
            int mode = (int)((round + (size_t)turn) % (size_t)modes);
            seconds[mode] = time_round(counter, mode, runs, poll_every);
        }
        for (int mode = 0; mode < modes; mode++)
            samples[(size_t)mode * repeat + round] =
                mode == PLAIN ? seconds[PLAIN] * 1e9 / (double)counter->kmers
                              : seconds[mode] / seconds[PLAIN];
    }
    for (int mode = 0; mode < modes; mode++) {
        char key[64];
        snprintf(key, sizeof key, "%s_poll_%" PRIu64 "_%s", runs ? "runs" : "single", poll_every,
                 figures[mode]);
        json_object_set_new(results, key,
                            json_real(median(samples + (size_t)mode * repeat, repeat)));
    }
    free(samples);
}

static am_t *join(struct counter *counter, int mode, const char *directory)
{
    am_config_t *config;
    am_t *am;
    must(am_flush(counter->job->am));
    must(am_config_create(&config, NULL));
    must(am_config_set(config, "counters", mode == PLAIN ? "no" : "yes"));
    if (mode == TRACED) {
        must(am_config_set(config, "trace", directory));
        must(am_config_set(config, "trace_keep", "latest"));
    }
    must(am_init(&am, config));
    am_config_destroy(config);
    must(am_register(am, "one", count_one, counter->table, NULL));
    must(am_register_with(am, "run", count_run, NULL, counter->table, AM_RUNS, NULL));
    return am;
}

int main(int argc, char **argv)
{
    static struct counter counter = {.kmers = 1000000, .repeat = 15};
    const char *directory = NULL;
    bool json = false;
    unsetenv("AM_STATS");
    unsetenv("AM_TRACE");
    job_t job = job_start();
    const option_spec_t specs[] = {{"kmers", .number = &counter.kmers, 1, 1000000000},
                                   {"repeat", .number = &counter.repeat, 1, 1000000},
                                   {"trace", .text = &directory},
                                   {"json", .flag = &json},
                                   {0}};
    job_parse_options(&job, argc, argv, specs, usage);
    counter.job = &job;
    counter.bases = job_alloc(counter.kmers, 1);
    for (uint64_t i = 0; i < counter.kmers; i++)
        counter.bases[i] = random_at(random_mix((uint64_t)job.rank), i) % 4;
    for (int mode = 0; mode < (directory ? MODES : TRACED); mode++)
        counter.ams[mode] = join(&counter, mode, directory);
    json_t *results = json_pack("{si}", "ranks", job.ranks);
    static const uint64_t poll_every[] = {0, 16, 1};
    for (int runs = 1; runs >= 0; runs--)
        for (size_t i = 0; i < sizeof poll_every / sizeof *poll_every; i++)
            measure(&counter, runs, poll_every[i], results);
    for (int mode = 0; mode < MODES && counter.ams[mode]; mode++)
        must(am_finalize(counter.ams[mode]));
    free(counter.bases);
    json_object_set_new(results, "check", json_string("passed"));
    job_report(&job, results, json);
}
