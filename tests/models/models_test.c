/* Each model has no error, and has one as soon as any step that it marks is taken out. */
#include "tests/support/support.h"

#include <string.h>

TestSuite(models, .timeout = 900);

static const char *search(const char *model, const char *without)
{
    struct outcome outcome =
        RUN(.argv = LIST(in_source("tests/models/check.sh"), model, without), .limit = 300);
    assert_status(outcome, 0);
    cr_assert(!strstr(outcome.out, "too small") && !strstr(outcome.out, "in d_step"),
              "the model itself is at fault: %s", outcome.out);
    return outcome.out;
}

static void check_model(const char *name)
{
    static const char mark[] = "#ifndef WITHOUT_";
    heavy();
    need_program("spin");
    const char *model = in_source(text("tests/models/%s", name));
    const char *report = search(model, NULL);
    assert_contains(report, "errors: 0\n");
    cr_assert(!strstr(report, "Search not completed"), "%s", report);

    int steps = 0;
    for (const char *at = read_file(model); (at = strstr(at, mark)); at++, steps++) {
        const char *step = at + strlen("#ifndef ");
        step = text("%.*s", (int)strcspn(step, " \n"), step);
        cr_assert(strstr(search(model, step), "errors: 1\n"), "%s passes %s", name, step);
    }
    cr_assert(steps > 0);
}

Test(models, the_ring_loses_no_packet_and_no_wake_up)
{
    check_model("ring.pml");
}

Test(models, back_pressure_bounds_a_chain_without_deadlock)
{
    check_model("chain.pml");
}

Test(models, circulating_messages_do_not_starve_their_origin)
{
    check_model("cycle.pml");
}

Test(models, quiescence_ends_and_never_too_soon)
{
    check_model("quiesce.pml");
}

Test(models, survivors_agree_whatever_dies_or_breaks)
{
    check_model("agree.pml");
}
