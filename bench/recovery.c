/* What an agreement costs without failures, and how long a job takes to get over a death. */
#include "cli/job.h"
#include "cli/quantile.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>

static const char usage[] =
    "Usage: amrun --keep-going -n N recovery [--calls N] [--kills N] [--json]\n"
    "Times an 8-byte am_allreduce, am_team_agree and am_team_quiesce on a team of all ranks:\n"
    "the medians of 15 runs of N (2000) calls, taken in turns. Then kills N (0) ranks, one by\n"
    "one, amid allreduces, and times each from the kill until a new team has finished one.\n"
    "The team's first member and its middle one die in turns. Kills need one host's clock.\n";

enum { RUNS = 15, KILLS_MAX = 1000 };
enum call { ALLREDUCE, AGREE, QUIESCE, CALLS };

static int allreduce(am_t *am, am_team_t *team, double *value)
{
    return am_allreduce(am, team, value, value, 1, AM_DOUBLE, AM_MAX, NULL);
}

static double time_calls(am_t *am, am_team_t *team, enum call call, uint64_t calls)
{
    double value = 0;
    uint64_t bits = 1;
    must(am_team_barrier(am, team, NULL));
    double start = job_seconds();
    for (uint64_t i = 0; i < calls; i++)
        must(call == ALLREDUCE ? allreduce(am, team, &value)
             : call == AGREE   ? am_team_agree(am, team, &bits)
                               : am_team_quiesce(am, team, NULL));
    return (job_seconds() - start) / (double)calls;
}

static void die_at(double seconds)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value.tv_sec = (time_t)seconds};
    when.it_value.tv_nsec = (long)((seconds - (double)when.it_value.tv_sec) * 1e9);
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, TIMER_ABSTIME, &when, NULL))
        abort();
}

/* Returns the seconds that the slowest survivor took. */
static double time_recovery(am_t *am, am_team_t **team, int victim, double delay)
{
    double killed = job_seconds() + delay, value = 0;
    must(allreduce(am, *team, &killed));
    if (am_team_rank(am, *team) == victim)
        die_at(killed);
    int status;
    while ((status = allreduce(am, *team, &value)) == AM_OK)
        continue;
    am_team_t *failed = *team;
    must(status == AM_ERR_PEER ? am_team_shrink(am, failed, team) : status);
    must(allreduce(am, *team, &value));
    double seconds = job_seconds() - killed;
    must(allreduce(am, *team, &seconds));
    must(am_team_release(am, failed));
    return seconds;
}

int main(int argc, char **argv)
{
    uint64_t calls = 2000, kills = 0;
    bool json = false;
    job_t job = job_start();
    const option_spec_t specs[] = {
        {"calls", .number = &calls, 1, 100000000},
        {"kills", .number = &kills, 0, job.ranks <= KILLS_MAX ? job.ranks - 1 : KILLS_MAX},
        {"json", .flag = &json},
        {0}};
    job_parse_options(&job, argc, argv, specs, usage);
    am_t *am = job.am;
    am_team_t *team;
    must(am_team_split(am, NULL, 0, 0, &team));
    double us[CALLS][RUNS], ms[KILLS_MAX], median_us[CALLS];
    for (int run = 0; run < RUNS; run++)
        for (enum call call = ALLREDUCE; call < CALLS; call++)
            us[call][run] = time_calls(am, team, call, calls) * 1e6;
    for (enum call call = ALLREDUCE; call < CALLS; call++)
        median_us[call] = median(us[call], RUNS);
    json_t *results =
        json_pack("{si sf sf sf sf}", "ranks", job.ranks, "allreduce_us", median_us[ALLREDUCE],
                  "agree_us", median_us[AGREE], "agree_in_allreduces",
                  median_us[AGREE] / median_us[ALLREDUCE], "team_quiesce_us", median_us[QUIESCE]);
    /* The delays differ, so that kills fall anywhere between two looks for the dead. */
    for (uint64_t kill = 0; kill < kills; kill++)
        ms[kill] = 1e3 * time_recovery(am, &team, kill % 2 ? am_team_size(am, team) / 2 : 0,
                                       0.1 + 0.037 * (double)(kill % 3));
    if (kills) {
        json_object_set_new(results, "survivors", json_integer(am_team_size(am, team)));
        json_object_set_new(results, "recovery_median_ms", json_real(median(ms, kills)));
        json_object_set_new(results, "recovery_longest_ms", json_real(ms[kills - 1]));
    }
    int status = 0;
    if (am_team_rank(am, team) == 0)
        status = report_print(results, json);
    else
        json_decref(results);
    must(am_finalize(am));
    return status;
}
