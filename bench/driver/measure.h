/* Ways to turn a trial's iterations into one sample. All are collective. */
#ifndef BENCH_DRIVER_MEASURE_H
#define BENCH_DRIVER_MEASURE_H

#include "bench/driver/bench.h"

bool takes_part(const struct trial *trial);
/* The slowest rank's time for the iterations. */
double seconds_for(struct trial *trial, uint64_t iterations);

double measure_speed(struct trial *trial, uint64_t iterations);
double measure_quantile(struct trial *trial, uint64_t iterations);
double measure_bursts(struct trial *trial, uint64_t iterations);
double measure_longest_call(struct trial *trial, uint64_t iterations);
double measure_overlap(struct trial *trial, uint64_t iterations);
double measure_peak_memory(struct trial *trial, uint64_t iterations);
double measure_memory_growth(struct trial *trial, uint64_t iterations);
double measure_cpu_share(struct trial *trial, uint64_t iterations);

#endif
