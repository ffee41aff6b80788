#include "bench/driver/system.h"

#include "cli/clock.h"
#include "cli/report.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PAGE_SIZE 4096

size_t whole_pages(size_t size)
{
    return (size / PAGE_SIZE + 1) * PAGE_SIZE;
}

void *allocate(size_t size)
{
    void *memory = aligned_alloc(PAGE_SIZE, whole_pages(size));
    if (!memory)
        die("cannot allocate %zu bytes", size);
    return memset(memory, 0, size);
}

double seconds_now(void)
{
    return clock_seconds(CLOCK_MONOTONIC);
}

void sleep_ms(long milliseconds)
{
    struct timespec pause = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    nanosleep(&pause, NULL);
}
