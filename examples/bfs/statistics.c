#include "examples/bfs/statistics.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/job.h"
#include "cli/quantile.h"

typedef struct series {
    json_t *results;
    const char *kernel, *quantity;
    double *values;
    size_t count;
} series_t;

static void add(const series_t *series, const char *statistic, double value)
{
    char key[64];
    snprintf(key, sizeof key, "%s_%s_%s", series->kernel, statistic, series->quantity);
    json_object_set_new(series->results, key, json_real(series->count ? value : 0));
}

static void add_quartiles(const series_t *series)
{
    static const char *const names[] = {"min", "firstquartile", "median", "thirdquartile", "max"};
    double *values = series->values;
    size_t count = series->count, last = count ? count - 1 : 0;
    sort_doubles(values, count);
    for (size_t quarter = 0; quarter <= 4; quarter++) {
        /* The mean of the two values beside the cut, if it falls between two. */
        size_t cut = count * quarter, above = cut / 4, below = cut ? (cut - 1) / 4 : 0;
        add(series, names[quarter], (values[below] + values[above < last ? above : last]) / 2);
    }
}

static double mean_of(const series_t *series, double *deviation)
{
    double count = (double)series->count, mean = 0, squares = 0;
    for (size_t i = 0; i < series->count; i++)
        mean += series->values[i] / count;
    for (size_t i = 0; i < series->count; i++)
        squares += pow(series->values[i] - mean, 2);
    *deviation = count > 1 ? sqrt(squares / (count - 1)) : 0;
    return mean;
}

static void add_plain(series_t *series, const char *quantity, const double *values)
{
    series->quantity = quantity;
    for (size_t i = 0; i < series->count; i++)
        series->values[i] = values[i];
    add_quartiles(series);
    double deviation, mean = mean_of(series, &deviation);
    add(series, "mean", mean);
    add(series, "stddev", deviation);
}

void statistics_add(json_t *results, const char *kernel, const double *times, const double *edges,
                    size_t count)
{
    series_t series = {results, kernel, NULL, job_alloc(count, sizeof(double)), count};
    add_plain(&series, "time", times);
    add_plain(&series, "nedge", edges);

    series.quantity = "TEPS";
    for (size_t i = 0; i < count; i++)
        series.values[i] = edges[i] / times[i];
    add_quartiles(&series);
    for (size_t i = 0; i < count; i++)
        series.values[i] = 1 / series.values[i];
    double deviation, mean = mean_of(&series, &deviation);
    add(&series, "harmonic_mean", 1 / mean);
    add(&series, "harmonic_stddev",
        count > 1 ? deviation / (mean * mean * sqrt((double)count - 1)) : 0);
    free(series.values);
}
