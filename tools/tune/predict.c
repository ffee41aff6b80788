/* am-tune --trace: what the model makes of a recorded run, and what would shorten it. */
#include "tools/tune/replay.h"
#include "tools/tune/request.h"
#include "tools/tune/survey.h"
#include "tools/tune/tuning_file.h"

#include <math.h>

#define WORTHWHILE_SHARE 0.05 /* of the run's time */

static bool model_covers(const struct model *model, const struct trace *trace, char *problem)
{
    for (size_t i = 0; i < trace->traffic_count; i++) {
        int from = trace->traffic[i].from, to = trace->traffic[i].to;
        enum reach reach = reach_between(trace, from, to);
        if (from == to || trace->ranks[from].state == TRACE_MISSING ||
            trace->ranks[to].state == TRACE_MISSING || has_route(&model->routes[reach]))
            continue;
        snprintf(problem, PROBLEM_SIZE,
                 "ranks %d and %d of the trace are on %s, and the model has no such route; run "
                 "am-tune on a job that is laid out like the traced one",
                 from, to, reach == WITHIN_HOST ? "one host" : "different hosts");
        return false;
    }
    return true;
}

static void advise(json_t *results, const char *remedy, double saving, double run_time)
{
    char key[32];
    snprintf(key, sizeof key, "%s_saves", remedy);
    json_object_set_new(results, key, json_real(saving));
    json_object_set_new(
        results, remedy,
        json_string(saving > WORTHWHILE_SHARE * run_time ? "would help" : "would not help"));
}

static json_t *count_traffic(const struct trace *trace)
{
    uint64_t messages = 0, bytes = 0;
    for (size_t i = 0; i < trace->traffic_count; i++) {
        messages += trace->traffic[i].count;
        bytes += trace->traffic[i].bytes;
    }
    return json_pack("{si si sI sI}", "ranks", trace->size, "complete_ranks", trace->complete_ranks,
                     "messages", (json_int_t)messages, "bytes", (json_int_t)bytes);
}

static json_t *predict(const struct trace *trace, const struct model *model)
{
    struct replay replay = replay_trace(trace, model);
    const double *library = replay.library;
    json_t *results = count_traffic(trace);
    json_object_update_new(results,
                           json_pack("{sf sf sf sf}", "compute_time", replay.computing,
                                     "recorded_communication_time", replay.recorded_library,
                                     "predicted_communication_time", library[AS_WRITTEN],
                                     "waiting_for_late_ranks", library[FREE_MESSAGES]));
    double run_time = replay.computing + library[AS_WRITTEN];
    advise(results, "batching", fmax(library[AS_WRITTEN] - library[ALL_BATCHED], 0), run_time);
    /* It takes computation to hide a wait behind, and what the run hid already is no gain. */
    double exposed = fmin(library[AS_WRITTEN], replay.recorded_library) - library[ALL_HIDDEN];
    advise(results, "overlap", fmax(fmin(exposed, replay.long_computing), 0), run_time);
    return results;
}

void run_prediction(const job_t *job, const struct request *request)
{
    char problem[PROBLEM_SIZE] = "";
    if (!request->model && job->ranks < 2)
        job_fail(job, EXIT_BAD_INPUT,
                 "--trace needs a model: name a tuning file with --model or AM_TUNING, or start "
                 "am-tune with a launcher, to measure one now");
    struct model model = {0};
    if (request->model)
        model = tuning_file_read_model(job, request->model);
    job_progress(job, "reading %s", request->trace);
    struct trace *trace = job->rank == 0 ? trace_read(request->trace, NULL, problem) : NULL;
    job_require(job, trace != NULL, EXIT_BAD_INPUT, problem);
    if (!request->model)
        model = survey(job, request->quick);
    job_require(job, !trace || model_covers(&model, trace, problem), EXIT_BAD_INPUT, problem);
    job_progress(job, "replaying %s", request->trace);
    json_t *results = trace ? predict(trace, &model) : NULL;
    trace_free(trace);
    job_report(job, results, request->json);
}
