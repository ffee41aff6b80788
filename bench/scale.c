/*
 * What a job's size costs each rank: start-up time, memory, descriptors and an idle poll.
 * Run it under a launcher, or at 2, 16 and 256 ranks with "make bench-scale".
 */
#include "cli/clock.h"
#include "cli/quantile.h"

#include <am/am.h>
#include <dirent.h>
#include <err.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STARTS = 5, POLLS = 1000000, SAMPLES = 5 };
#define SETTLE_SECONDS 0.5 /* until rings that have fallen silent are no longer scanned */

static void check(int status)
{
    if (status < 0)
        errx(1, "%s", am_last_error());
}

static double largest(am_t *am, double value)
{
    check(am_allreduce(am, NULL, &value, &value, 1, AM_DOUBLE, AM_MAX, NULL));
    return value;
}

static double heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd);
}

/* Pages that several ranks map count in full for each. */
static double shared_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    double kib = -1;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "RssShmem:", strlen("RssShmem:")) == 0)
            kib = strtod(line + strlen("RssShmem:"), NULL);
    if (kib < 0)
        errx(1, "/proc/self/status has no RssShmem");
    fclose(status);
    return kib * 1024;
}

static double descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    if (!directory)
        err(1, "/proc/self/fd");
    double count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void ignore(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)msg, (void)user;
}

/* Apart, so that callgrind can count it. */
__attribute__((noinline)) static void poll_idly(am_t *am)
{
    for (int i = 0; i < POLLS; i++)
        check(am_poll(am));
}

/* On rank 0, after every rank has sent to it. The others wait meanwhile. */
static double idle_poll_seconds(am_t *am)
{
    am_id_t id;
    double samples[SAMPLES] = {0};
    check(am_register(am, "ignore", ignore, NULL, &id));
    check(am_send(am, 0, id, NULL, 0, 0));
    check(am_quiesce(am));
    if (am_rank(am) > 0) {
        check(am_wait(am, -1));
        return 0;
    }
    for (double end = clock_seconds(CLOCK_MONOTONIC) + SETTLE_SECONDS;
         clock_seconds(CLOCK_MONOTONIC) < end;)
        check(am_poll(am));
    for (int i = 0; i < SAMPLES; i++) {
        double start = clock_seconds(CLOCK_THREAD_CPUTIME_ID);
        poll_idly(am);
        samples[i] = (clock_seconds(CLOCK_THREAD_CPUTIME_ID) - start) / POLLS;
    }
    for (int rank = 1; rank < am_size(am); rank++)
        check(am_send(am, rank, id, NULL, 0, 0));
    return median(samples, SAMPLES);
}

int main(void)
{
    am_t *am;
    double heap = -heap_bytes(), shared = -shared_bytes(), open = -descriptors(), starts[STARTS];
    check(am_init(&am, NULL));
    heap += heap_bytes();
    shared += shared_bytes();
    open += descriptors();
    /* The first am_init also waited for the launcher to start the processes. */
    for (int i = 0; i < STARTS; i++) {
        check(am_finalize(am));
        double start = clock_seconds(CLOCK_MONOTONIC);
        check(am_init(&am, NULL));
        starts[i] = largest(am, clock_seconds(CLOCK_MONOTONIC) - start);
    }
    double poll = idle_poll_seconds(am);
    heap = largest(am, heap);
    shared = largest(am, shared);
    open = largest(am, open);
    if (am_rank(am) == 0)
        printf("ranks: %d\nstart_up_ms: %.2f\nidle_poll_ns: %.1f\nheap_bytes: %.0f\n"
               "shared_bytes: %.0f\ndescriptors: %.0f\n\n",
               am_size(am), median(starts, STARTS) * 1e3, poll * 1e9, heap, shared, open);
    check(am_finalize(am));
    return 0;
}
