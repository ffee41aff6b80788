/* am-tune's fit and its verdicts, on seeded samples whose truth is known. */
#include "tests/apps/apps.h"
#include "tools/tune/fit.h"
#include "tools/tune/verdict.h"

#include <math.h>

enum { TRIALS = 200, POINTS = 90, PAIRS = 9 };

TestSuite(tune_statistics, .timeout = 60);

/* A factor within that share of 1. */
static double noise(uint64_t *seed, double share)
{
    return 1 + share * ((double)draw_below(seed, 2001) / 1000 - 1);
}

/* Sizes from 8 to 128K. Those from the bend on cost as much as after says. */
static void make_points(struct point *points, uint64_t *seed, struct costs before, size_t bend,
                        struct costs after)
{
    for (size_t i = 0; i < POINTS; i++) {
        size_t size = (i / 3 % 2 ? (size_t)12 : 8) << i / 6, count = (size_t)1 << 3 * (i % 3);
        double seconds = costs_predict(size < bend ? &before : &after, (double)count, (double)size);
        points[i] = (struct point){count, size, seconds * noise(seed, 0.03), i / 3 % 2};
    }
}

static struct costs draw_costs(uint64_t *seed)
{
    double startup = 1e-8 * (double)(1 + draw_below(seed, 1000));
    return (struct costs){startup * (double)(2 + draw_below(seed, 8)), startup,
                          startup / (double)(100 + draw_below(seed, 4000))};
}

Test(tune_statistics, the_fit_finds_the_costs_despite_outliers)
{
    for (uint64_t trial = 0, seed = 1; trial < TRIALS; trial++) {
        struct costs truth = draw_costs(&seed);
        struct point points[POINTS];
        make_points(points, &seed, truth, 0, truth);
        for (size_t i = draw_below(&seed, 11); i < POINTS; i += 11)
            points[i].seconds *= 5;
        struct costs fitted = fit_costs(points, POINTS);
        cr_assert_float_eq(fitted.compute / truth.compute, 1, 0.1);
        cr_assert_float_eq(fitted.startup / truth.startup, 1, 0.1);
        cr_assert_float_eq(fitted.byte / truth.byte, 1, 0.1);
    }
}

Test(tune_statistics, the_fit_never_sees_the_points_that_test_it)
{
    uint64_t seed = 2;
    struct costs truth = draw_costs(&seed);
    struct point points[POINTS];
    make_points(points, &seed, truth, 0, truth);
    struct costs before = fit_costs(points, POINTS);
    for (size_t i = 0; i < POINTS; i++)
        points[i].seconds *= points[i].held_out ? 0.5 : 1;
    struct costs after = fit_costs(points, POINTS);
    cr_assert(after.compute == before.compute && after.startup == before.startup &&
              after.byte == before.byte);
    cr_assert_eq(find_bend(points, POINTS), POINTS);
    cr_assert_float_eq(relative_error(&after, &points[POINTS - 1]), 1, 0.15);
}

Test(tune_statistics, no_cost_is_negative)
{
    const struct point shrinking[] = {
        {1, 8, 3e-6, false}, {1, 64, 2e-6, false}, {1, 512, 1e-6, false}};
    struct costs fitted = fit_costs(shrinking, COUNT(shrinking));
    cr_assert(fitted.byte == 0 && fitted.compute >= 0 && fitted.startup >= 0);
}

Test(tune_statistics, a_bend_is_found_where_it_is)
{
    uint64_t seed = 3;
    for (size_t bend = 256; bend <= 32768; bend *= 2) {
        struct costs small = draw_costs(&seed);
        struct point points[POINTS];
        make_points(points, &seed, small, bend,
                    (struct costs){3 * small.compute, 4 * small.startup, 2 * small.byte});
        size_t found = find_bend(points, POINTS);
        cr_assert(found < POINTS && points[found].size == bend, "bend at %zu", bend);
    }
}

/* The machine's own speed changes threefold from pair to pair. */
static int count_verdicts(double speedup, double spread, enum verdict verdict)
{
    uint64_t seed = 4;
    int count = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double holder[PAIRS], challenger[PAIRS];
        for (int pair = 0; pair < PAIRS; pair++) {
            double mood = noise(&seed, 0.5);
            holder[pair] = mood * noise(&seed, spread);
            challenger[pair] = mood * noise(&seed, spread) / speedup;
        }
        count += weigh(holder, challenger, PAIRS).verdict == verdict;
    }
    return count;
}

Test(tune_statistics, only_a_real_difference_gets_a_verdict)
{
    cr_assert_eq(count_verdicts(1.25, 0.1, FASTER), TRIALS);
    cr_assert_eq(count_verdicts(0.8, 0.1, SLOWER), TRIALS);
    cr_assert_eq(count_verdicts(1.03, 0.001, SAME), TRIALS);
    cr_assert_leq(count_verdicts(1, 0.3, FASTER), TRIALS / 25);
}
