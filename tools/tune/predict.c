/* am-tune --trace: what the model makes of a recorded run, and what would shorten it. */
#include "tools/tune/replay.h"
#include "tools/tune/request.h"
#include "tools/tune/survey.h"
#include "tools/tune/tuning_file.h"

#include <math.h>

#define TOLERANCE 0.25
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

/* Waiting for late ranks comes from the trace, so it must not hide the model's error. */
static double recorded_message_time(const struct replay *replay)
{
    return fmax(replay->recorded_library - replay->library[FREE_MESSAGES], 0);
}

static double modelled_message_time(const struct replay *replay)
{
    return replay->library[AS_WRITTEN] - replay->library[FREE_MESSAGES];
}

static bool reproduces_the_run(const struct replay *replay)
{
    return fabs(replay->library[AS_WRITTEN] - replay->recorded_library) <=
           TOLERANCE * recorded_message_time(replay);
}

static json_t *explain_check(const struct replay *replay)
{
    double modelled = modelled_message_time(replay), recorded = recorded_message_time(replay);
    if (reproduces_the_run(replay))
        return json_string("checked against the trace");
    return json_sprintf(
        "withheld: apart from waiting for late ranks, the run spent %.3g ms on messages, and the "
        "model gives %.3g ms. %s",
        1e3 * recorded, 1e3 * modelled,
        modelled < recorded ? "It leaves out tracing, first use of memory and contention"
                            : "It was measured on a slower or busier route than the traced one");
}

static json_t *if_checked(const struct replay *replay, double seconds)
{
    return reproduces_the_run(replay) ? json_real(seconds) : json_null();
}

/* The saving lies between least and most, so a verdict must hold for both. */
static void advise(json_t *results, const struct replay *replay, const char *remedy, double least,
                   double most)
{
    double worthwhile = WORTHWHILE_SHARE * (replay->computing + replay->recorded_library);
    char key[32];
    snprintf(key, sizeof key, "%s_saves", remedy);
    json_object_set_new(results, key, if_checked(replay, fmax(least, 0)));
    json_object_set_new(results, remedy,
                        json_string(least > worthwhile  ? "would help"
                                    : most > worthwhile ? "unknown"
                                                        : "would not help"));
}

static json_t *predict(const struct trace *trace, const struct model *model)
{
    struct replay replay = replay_trace(trace, model);
    const double *library = replay.library, recorded = replay.recorded_library;
    json_t *results = count_traffic(trace);
    json_object_update_new(
        results,
        json_pack("{sf sf sf so sf so}", "compute_time", replay.computing,
                  "recorded_communication_time", recorded, "waiting_for_late_ranks",
                  fmin(library[FREE_MESSAGES], recorded), "prediction", explain_check(&replay),
                  "model_error", recorded > 0 ? library[AS_WRITTEN] / recorded - 1 : 0,
                  "predicted_communication_time", if_checked(&replay, library[AS_WRITTEN])));
    /* Only time that both the model and the run have is sure to go. */
    double agreed = fmin(library[AS_WRITTEN], recorded);
    double unexplained = recorded - agreed;
    /* Batches also merge handlers' calls, which the replay leaves as they were. */
    advise(results, &replay, "batching", agreed - library[ALL_BATCHED],
           library[AS_WRITTEN] - library[ALL_BATCHED] +
               replay.batchable_share * (unexplained + replay.handling));
    /* It takes computation to hide a wait behind. */
    double hideable = fmin(replay.long_computing, recorded_message_time(&replay));
    advise(results, &replay, "overlap", fmin(hideable, agreed - library[ALL_HIDDEN]),
           fmin(hideable, library[AS_WRITTEN] - library[ALL_HIDDEN] + unexplained));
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
    struct trace *trace = job->rank == 0 ? trace_read(request->trace, request->job, problem) : NULL;
    job_require(job, trace != NULL, EXIT_BAD_INPUT, problem);
    if (!request->model)
        model = survey(job, request->quick);
    job_require(job, !trace || model_covers(&model, trace, problem), EXIT_BAD_INPUT, problem);
    job_progress(job, "replaying %s", request->trace);
    json_t *results = trace ? predict(trace, &model) : NULL;
    trace_free(trace);
    job_report(job, results, request->json);
}
