/* am-tune --trace. */
#include "tests/apps/apps.h"

#include <string.h>

#define TUNE built("am-tune")
/* A real trace of "patterns in-turn 20" on a link of 200 Mbit/s, and am-tune's model of it. */
#define RECORDED in_source("tests/tune/data/in-turn")
#define MEASURED_MODEL in_source("tests/tune/data/version-1.tuning")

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

/* Returns the outcome, having checked what each of 2000 repeats adds to the predicted time. */
static struct outcome assert_each_costs(const char *pattern, double seconds)
{
    const char *model = write_temp("model", slow_model), *key = "predicted_communication_time";
    struct outcome outcome = predict(record(pattern, "2001"), model);
    double each = (figure(outcome, key) - figure(predict(record(pattern, "1"), model), key)) / 2000;
    cr_assert_float_eq(each / seconds, 1, 0.2, "%s: %g\n%s", pattern, each, outcome.out);
    return outcome;
}

Test(predict, a_flood_costs_its_startups_and_should_be_batched)
{
    assert_contains(assert_each_costs("flood", 10).out, "\"batching\": \"would help\"");
}

Test(predict, a_batched_flood_costs_its_bytes)
{
    assert_contains(assert_each_costs("batched", 8 * 0.125).out,
                    "\"batching\": \"would not help\"");
}

Test(predict, a_ping_pong_costs_its_latencies_and_cannot_be_batched)
{
    assert_contains(assert_each_costs("ping-pong", 220).out, "\"batching\": \"would not help\"");
}

Test(predict, puts_and_collectives_are_priced)
{
    assert_each_costs("puts", 20 + 131072 * 0.001);
    assert_each_costs("allreduce", 110);
}

Test(predict, waiting_for_a_late_rank_is_told_apart)
{
    struct outcome outcome = predict(record("late", "20"), write_temp("model", slow_model));
    /* One of the two waits 20 times for 5 ms. */
    cr_assert_gt(figure(outcome, "waiting_for_late_ranks"), 0.8 * 20 * 0.005 / 2);
}

Test(predict, a_real_run_is_predicted_and_overlap_is_advised_once)
{
    struct outcome outcome = predict(RECORDED, MEASURED_MODEL);
    cr_assert_float_eq(figure(outcome, "predicted_communication_time") /
                           figure(outcome, "recorded_communication_time"),
                       1, 0.2);
    assert_contains(outcome.out, "\"overlap\": \"would help\"");
    assert_contains(outcome.out, "\"batching\": \"would not help\"");
    outcome = predict(in_source("tests/tune/data/overlapped"), MEASURED_MODEL);
    assert_contains(outcome.out, "\"overlap\": \"would not help\"");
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
    cr_assert_gt(figure(outcome, "predicted_communication_time"), 0);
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
