/* am-fft: on any ranks and sizes, across a network, and when its result is wrong. */
#include "tests/apps/apps.h"

TestSuite(fft, .timeout = 240);

static void assert_checks_pass(int ranks, int log2_size, const char *const *env, const char *option)
{
    json_t *results = results_of(RUN(.argv = LIST(built("am-fft"), "--json", "--repeat", "2",
                                                  "--log2-size", text("%d", log2_size), option),
                                     .ranks = ranks, .env = env));
    cr_assert_eq(result_number(results, "points_compared"), 1 << log2_size);
    cr_assert_lt(result_number(results, "fftw_error"), 2);
    cr_assert_lt(result_number(results, "inverse_error"), 2);
    cr_assert_float_eq(result_number(results, "gflops") * 1e9 * result_number(results, "time") /
                           (5.0 * log2_size * (1 << log2_size)),
                       1, 1e-6);
    json_decref(results);
}

Test(fft, any_size_on_any_number_of_ranks)
{
    static const int ranks[] = {1, 2, 3, 4, 7};
    for (int log2_size = 1; log2_size <= 17; log2_size++)
        assert_checks_pass(ranks[log2_size % 5], log2_size, NULL, NULL);
    assert_checks_pass(3, 21, NULL, NULL); /* more than FFTW is given at once */
}

Test(fft, across_a_network_with_and_without_overlap)
{
    const char *const *tcp = over_tcp();
    assert_checks_pass(2, 19, tcp, NULL);
    assert_checks_pass(3, 17, LIST(tcp[0], tcp[1], tcp[2], "AM_WINDOW=4K"), NULL);
    assert_checks_pass(3, 16, tcp, "--no-overlap");
}

Test(fft, the_transform_is_the_defined_one_and_the_checks_reject_damage)
{
    for (int ranks = 1; ranks <= 3; ranks++) {
        struct outcome o = RUN(.argv = LIST(built("tests/apps/wrong-transform")), .ranks = ranks);
        assert_status(o, 0);
        cr_assert_str_eq(o.out, "definition: accepted\n"
                                "whole: accepted\n"
                                "slightly off: rejected\n"
                                "returned whole: accepted\n"
                                "returned slightly off: rejected\n"
                                "not a number: rejected\n");
    }
}

Test(fft, a_size_that_cannot_fit_is_refused_with_its_need)
{
    assert_refused(RUN(.argv = LIST(built("am-fft"), "--log2-size", "40"), .ranks = 2), 2,
                   "2^40 points cannot fit in memory", "each rank needs 245");
    assert_refused(
        RUN(.argv = LIST("prlimit", "--as=500000000", built("am-fft"), "--log2-size", "24")), 2,
        "cannot fit in memory", "needs 0.8");
    assert_refused(RUN(.argv = LIST(built("am-fft"), "--log2-size", "0"), .ranks = 2), 2,
                   "--log2-size", "from 1 to 48");
}
