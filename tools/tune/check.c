/* am-tune --check: a tuning file beside the defaults, on work of every kind. */
#include "tools/tune/request.h"
#include "tools/tune/survey.h"
#include "tools/tune/tuning_file.h"

#include <math.h>

enum { PASSES = 4 };

static void add_all_loads(struct loads *loads)
{
    add_bursts(loads, (struct burst){CALL_SEND, .size = 8, .count = 1});
    add_bursts(loads, (struct burst){CALL_SEND, .size = KIB, .count = 64});
    add_bursts(loads, (struct burst){CALL_BATCH, .size = 8, .count = 4 * KIB});
    add_bursts(loads, (struct burst){CALL_BATCH, .size = 8, .count = 64 * KIB});
    add_bursts(loads, (struct burst){CALL_PUT, .size = 64 * KIB, .count = 32});
    for (size_t size = 4 * KIB; size <= MIB; size *= 4)
        for (int fresh = 0; fresh < 2; fresh++)
            add_bursts(loads, (struct burst){CALL_LEND, .size = size, .count = 16, .fresh = fresh});
    for (enum work work = ALLREDUCE; work <= ALLTOALL; work++) {
        add_collective(loads, work, 64);
        for (size_t size = KIB; size <= 256 * KIB; size *= 4)
            add_collective(loads, work, size);
    }
}

/*
 * Where a job's memory happens to lie can alone make it a tenth faster. So a difference counts only
 * if it shows in every pass, each in fresh jobs, which start in alternating order.
 */
static void compare_all(const job_t *job, struct loads *loads, const am_config_t *config,
                        bool quick)
{
    for (int pass = 0; pass < PASSES; pass++) {
        struct probe *probes[2];
        for (int turn = 0; turn < 2; turn++)
            probes[(pass + turn) % 2] = probe_open((pass + turn) % 2 ? config : NULL);
        for (size_t i = 0; i < loads->count; i++) {
            job_progress(job, "pass %d: load %zu of %zu", pass + 1, i + 1, loads->count);
            if (pass == 0)
                compare_on(loads, &loads->items[i], probes[0], probes[1], quick);
            else
                compare_again(loads, &loads->items[i], probes[0], probes[1], quick);
        }
        probe_close(probes[0]);
        probe_close(probes[1]);
    }
}

static int report(const struct loads *loads, bool as_json)
{
    int verdicts[VERDICTS] = {0};
    double least = INFINITY, most = 0;
    for (const struct load *load = loads->items; load < loads->items + loads->count; load++) {
        verdicts[load->outcome.verdict]++;
        least = fmin(least, load->outcome.speedup);
        most = fmax(most, load->outcome.speedup);
    }
    json_t *results = json_pack("{si si si si sf sf}", "faster", verdicts[FASTER], "same",
                                verdicts[SAME], "slower", verdicts[SLOWER], "unsteady",
                                verdicts[UNSTEADY], "least_speedup", least, "most_speedup", most);
    report_progress_end();
    if (as_json)
        json_object_set_new(results, "loads", loads_describe(loads));
    else
        loads_print(loads);
    return report_print(results, as_json) || verdicts[SLOWER] ? EXIT_RUN_FAILED : 0;
}

void run_check(const job_t *job, const struct request *request)
{
    am_config_t *config = tuning_file_load(job, request->check);
    struct model model = find_routes(job);
    struct loads loads = {&model, .ranks = job->ranks};
    add_all_loads(&loads);
    compare_all(job, &loads, config, request->quick);
    am_config_destroy(config);
    job_exit(job, job->rank == 0 ? report(&loads, request->json) : 0);
}
