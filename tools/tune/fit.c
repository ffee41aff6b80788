#include "tools/tune/fit.h"

#include <math.h>

enum { TERMS = 3, REWEIGHTINGS = 12, SWEEPS = 200 };
#define BEND_GAIN 0.8    /* two fits must bring the error down to this share */
#define ERROR_FLOOR 0.02 /* or a point that happens to fit exactly would take all the weight */

double relative_error(const struct costs *costs, const struct point *point)
{
    return fabs(costs_predict(costs, (double)point->count, (double)point->size) / point->seconds -
                1);
}

/* Coordinate descent on the normal equations, which keeps every term at zero or above. */
static struct costs solve(double products[TERMS][TERMS], const double *sums)
{
    double terms[TERMS] = {0};
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (int i = 0; i < TERMS; i++) {
            double rest = sums[i];
            for (int j = 0; j < TERMS; j++)
                rest -= j == i ? 0 : products[i][j] * terms[j];
            terms[i] = rest > 0 ? rest / products[i][i] : 0;
        }
    return (struct costs){terms[0], terms[1], terms[2]};
}

/* Least squares, weighted again and again by the last errors, so that an outlier counts little. */
struct costs fit_costs(const struct point *points, size_t count)
{
    struct costs costs = {0};
    for (int round = 0; round < REWEIGHTINGS; round++) {
        double products[TERMS][TERMS] = {{0}}, sums[TERMS] = {0};
        for (const struct point *point = points; point < points + count; point++) {
            if (point->held_out)
                continue;
            double rate = (double)point->count / point->seconds;
            const double row[TERMS] = {1 / point->seconds, rate, rate * (double)point->size};
            double weight = 1 / fmax(relative_error(&costs, point), ERROR_FLOOR);
            for (int i = 0; i < TERMS; i++) {
                sums[i] += weight * row[i];
                for (int j = 0; j < TERMS; j++)
                    products[i][j] += weight * row[i] * row[j];
            }
        }
        costs = solve(products, sums);
    }
    return costs;
}

static double total_error(const struct point *points, size_t count)
{
    struct costs costs = fit_costs(points, count);
    double total = 0;
    for (const struct point *point = points; point < points + count; point++)
        total += point->held_out ? 0 : fmax(relative_error(&costs, point), ERROR_FLOOR);
    return total;
}

static bool starts_size(const struct point *points, size_t index)
{
    return !points[index].held_out && (index == 0 || points[index].size != points[index - 1].size);
}

size_t find_bend(const struct point *points, size_t count)
{
    size_t sizes = 0, best = count;
    for (size_t index = 0; index < count; index++)
        sizes += starts_size(points, index);
    double least_error = BEND_GAIN * total_error(points, count);
    for (size_t index = 0, before = 0; index < count; index++) {
        if (!starts_size(points, index) || before++ < 2 || before == sizes)
            continue;
        double error = total_error(points, index) + total_error(points + index, count - index);
        if (error < least_error) {
            least_error = error;
            best = index;
        }
    }
    return best;
}
