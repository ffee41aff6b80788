/* am-tune --trace. */
#include "tests/apps/apps.h"

#include <string.h>

#define TUNE built("am-tune")
/* A real trace of "patterns in-turn 20" on a link of 200 Mbit/s, and am-tune's model of it. */
#define RECORDED in_source("tests/tune/data/in-turn")
#define MEASURED_MODEL in_source("tests/tune/data/version-1.tuning")
/* Traces of patterns.c, each folder with the model that was measured just before. */
#define LIMITED "tests/tune/data/limited" /* 200 Mbit/s */
#define ONE_HOST "tests/tune/data/one-host"

/* So slow that whatever disturbs a real run is lost in it. A message's latency is 100 seconds. */
static const char slow_model[] = "version = 1\n"
                                 "model local shm send  8 210 10 0\n"
                                 "model local shm batch 8 210 0 0.125\n"
                                 "model local shm lend  8 0 0 0\n"
                                 "model local shm put   8 0 20 0.001\n"
                                 "model local shm get   8 0 0 0\n"
                                 "end\n";

TestSuite(predict, .timeout = 300);

static const char *record(const char *pattern, const char *count)
{
    assert_status(RUN(.argv = LIST(built("tests/tune/patterns"), pattern, count), .ranks = 2,
                      .env = LIST(text("AM_TRACE=%s", in_temp(text("%s%s", pattern, count))))),
                  0);
    return in_temp(text("%s%s", pattern, count));
}

static struct outcome predict(const char *trace, const char *model)
{
    return RUN(.argv = LIST(TUNE, "--json", "--trace", trace, "--model", model));
}

static double figure(struct outcome outcome, const char *key)
{
    json_t *results = results_of(outcome);
    double value = result_number(results, key);
    json_decref(results);
    return value;
}

static struct outcome predict_stored(const char *folder, const char *pattern)
{
    return predict(in_source(text("%s/%s", folder, pattern)), in_source(text("%s/model", folder)));
}

static void assert_says(struct outcome outcome, const char *key, const char *start)
{
    assert_contains(outcome.out, text("\"%s\": \"%s", key, start));
}

static void assert_predicted(struct outcome outcome)
{
    assert_says(outcome, "prediction", "checked");
    cr_assert_float_eq(figure(outcome, "predicted_communication_time") /
                           figure(outcome, "recorded_communication_time"),
                       1, 0.2);
}

static void assert_withheld(struct outcome outcome, const char *reason)
{
    assert_status(outcome, 0);
    assert_says(outcome, "prediction", "withheld: ");
    assert_contains(outcome.out, reason);
    for (const char *const *key =
             LIST("predicted_communication_time", "batching_saves", "overlap_saves");
         *key; key++)
        assert_contains(outcome.out, text("\"%s\": null", *key));
}

static double run_time(struct outcome outcome)
{
    return figure(outcome, "compute_time") + figure(outcome, "recorded_communication_time");
}

/* The recorded time cancels out, so this depends on the calls and not on their speed. */
static double slow_price(const char *pattern, const char *count)
{
    struct outcome outcome = predict(record(pattern, count), write_temp("model", slow_model));
    return figure(outcome, "recorded_communication_time") * (1 + figure(outcome, "model_error"));
}

static void assert_each_costs(const char *pattern, double seconds)
{
    double each = (slow_price(pattern, "2001") - slow_price(pattern, "1")) / 2000;
    cr_assert_float_eq(each / seconds, 1, 0.2, "%s: %g", pattern, each);
}

Test(predict, a_flood_costs_its_startups_and_should_be_batched)
{
    assert_each_costs("flood", 10);
    struct outcome flood = predict_stored(LIMITED, "flood");
    assert_predicted(flood);
    assert_says(flood, "batching", "would help");
    assert_says(flood, "overlap", "would not help");
    double saved = run_time(flood) - run_time(predict_stored(LIMITED, "batched"));
    cr_assert_float_eq(figure(flood, "batching_saves") / saved, 1, 0.05);
}

Test(predict, a_batched_flood_costs_its_bytes)
{
    assert_each_costs("batched", 8 * 0.125);
    assert_predicted(predict_stored(LIMITED, "batched"));
    assert_says(predict_stored(LIMITED, "batched"), "batching", "would not help");
}

Test(predict, a_ping_pong_costs_its_latencies_and_cannot_be_batched)
{
    assert_each_costs("ping-pong", 220);
    assert_predicted(predict_stored(LIMITED, "ping-pong"));
    assert_says(predict_stored(LIMITED, "ping-pong"), "batching", "would not help");
}

Test(predict, puts_and_collectives_are_priced)
{
    assert_each_costs("puts", 20 + 131072 * 0.001);
    assert_each_costs("allreduce", 110);
}

Test(predict, waiting_for_a_late_rank_is_told_apart_and_does_not_vouch_for_the_model)
{
    struct outcome outcome = predict_stored(ONE_HOST, "late");
    /* One of the two waits 20 times for 5 ms. */
    cr_assert_float_eq(figure(outcome, "waiting_for_late_ranks"), 20 * 0.005 / 2, 0.001);
    assert_withheld(outcome, "leaves out");
    assert_says(outcome, "batching", "would not help");
    assert_says(outcome, "overlap", "would not help");
}

Test(predict, a_real_run_is_predicted_and_overlap_is_advised_once)
{
    struct outcome outcome = predict(RECORDED, MEASURED_MODEL);
    assert_predicted(outcome);
    assert_says(outcome, "overlap", "would help");
    assert_says(outcome, "batching", "would not help");
    /* This run was disturbed, and took far longer than its messages explain. */
    outcome = predict(in_source("tests/tune/data/overlapped"), MEASURED_MODEL);
    assert_withheld(outcome, "leaves out");
    assert_says(outcome, "overlap", "unknown");
}

Test(predict, a_model_that_misses_the_traced_run_predicts_nothing)
{
    struct outcome outcome = predict_stored(ONE_HOST, "flood");
    assert_withheld(outcome, "leaves out tracing");
    assert_says(outcome, "batching", "unknown");
    outcome = predict(in_source(ONE_HOST "/flood"), write_temp("model", slow_model));
    assert_withheld(outcome, "slower or busier route");
    assert_says(outcome, "batching", "unknown");
}

/* As if the library's speed had changed since the model was measured. */
Test(predict, no_stale_model_is_more_than_a_quarter_out)
{
    int given = 0;
    for (int percent = 40; percent <= 160; percent += 10) {
        const char *scale = text("/^model/ { for (i = 6; i <= 8; i++) $i *= %d / 100 } 1", percent);
        const char *model =
            RUN(.argv = LIST("awk", scale, in_source(LIMITED "/model")), .env = LIST("LC_ALL=C"))
                .out;
        struct outcome outcome = predict(in_source(LIMITED "/flood"), write_temp("model", model));
        assert_says(outcome, "batching", "would help");
        if (strstr(outcome.out, "withheld")) {
            assert_withheld(outcome, percent < 100 ? "leaves out" : "slower");
            continue;
        }
        given++;
        cr_assert_float_eq(figure(outcome, "predicted_communication_time") /
                               figure(outcome, "recorded_communication_time"),
                           1, 0.25);
    }
    cr_assert_eq(given, 5);
}

Test(predict, the_model_comes_from_the_environment_or_is_measured)
{
    struct outcome outcome = RUN(.argv = LIST(TUNE, "--json", "--trace", RECORDED),
                                 .env = LIST(text("AM_TUNING=%s", MEASURED_MODEL)));
    cr_assert_str_eq(outcome.out, predict(RECORDED, MEASURED_MODEL).out);
    assert_refused(RUN(.argv = LIST(TUNE, "--trace", RECORDED)), 2, "needs a model", "--model");
    const char *trace = record("flood", "100");
    outcome = RUN(.argv = LIST(TUNE, "--json", "--quick", "--trace", trace), .ranks = 2,
                  .env = LIST(text("AM_TRACE=%s", trace)), .limit = 200);
    cr_assert_gt(figure(outcome, "model_error"), -1);
    cr_assert_lt(figure(outcome, "messages"), 200);
}

/* The library takes these for blanks. Were a line skipped, the range below it would stand in. */
Test(predict, no_break_spaces_and_quotes_hide_no_line_of_the_model)
{
    const char *expected = predict(RECORDED, MEASURED_MODEL).out;
    for (const char *const *edit = LIST("/ send  *[0-9]\\{4,\\} /s/ /\xc2\xa0/g",
                                        "/ send  *[0-9]\\{4,\\} /s/[^ ][^ ]*/\"&\"/g");
         *edit; edit++) {
        const char *edited = RUN(.argv = LIST("sed", *edit, MEASURED_MODEL)).out;
        cr_assert_str_neq(edited, read_file(MEASURED_MODEL));
        cr_assert_str_eq(predict(RECORDED, write_temp("model", edited)).out, expected, "%s", *edit);
    }
}

Test(predict, a_bad_model_or_trace_is_named_with_the_cause)
{
    const char *const cases[][3] = {
        {"s/8 210 10 0$/8 210 10/", "model:2", "three times"},
        {"s/0.125/0,125/", "model:3", "a point for decimals"},
        {"s/lend /lent /", "model:4", "protocol is unknown"},
        {"s/lend /send /", "model:4", "must rise"},
        {"s/20 0.001/-20 0.001/", "model:5", "from 0 to"},
        {"/get/d", "model:", "get' is missing"},
        {"/model/d", "model:", "no model"},
        {"/end$/d", "model:6", "cut short"},
        {"", "different hosts", "no such route"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *edited = RUN(.argv = LIST("sed", "-e", cases[i][0]), .input = slow_model).out;
        assert_refused(predict(RECORDED, write_temp("model", edited)), 2, cases[i][1], cases[i][2]);
    }
    assert_refused(predict(in_temp("absent"), MEASURED_MODEL), 2, "absent", "No such");
}
