/* Memory and the clock, for every benchmark program. */
#ifndef BENCH_DRIVER_SYSTEM_H
#define BENCH_DRIVER_SYSTEM_H

#include <stddef.h>

/* A whole number of pages that is more than size. */
size_t whole_pages(size_t size);
/* Zeroed and page-aligned; release it with free(). */
void *allocate(size_t size);
double seconds_now(void);
void sleep_ms(long milliseconds);

#endif
