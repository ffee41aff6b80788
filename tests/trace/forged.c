#include "tests/trace/forged.h"

#include "am/trace/format.h"
#include "tests/support/support.h"

#include <am/am.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { HANDLER_ID = 7, SIZE = 512 };

struct forge {
    uint32_t words[TRACE_BLOCK_WORDS];
    size_t count;
    uint64_t now;
};

static void append(struct forge *forge, const void *bytes, size_t size)
{
    memcpy(forge->words + forge->count, bytes, size);
    forge->count += size / sizeof *forge->words;
}

/* In the longest form, which leaves nothing out. */
static void add(struct forge *forge, enum record_type type, am_activity_t activity, uint64_t ns,
                uint64_t first, uint64_t second)
{
    uint32_t head = type | activity << RECORD_ACTIVITY_SHIFT | RECORD_HAS_TIME | RECORD_HAS_FIRST |
                    RECORD_HAS_SECOND;
    const uint64_t fields[] = {record_is_event(type) ? ns - forge->now : ns, first, second};
    forge->now = record_is_event(type) ? ns : forge->now;
    append(forge, &head, sizeof head);
    append(forge, fields, sizeof fields);
}

static void add_lap(struct forge *forge, uint64_t start, const int neighbours[2], unsigned *random)
{
    for (uint64_t i = 0; i < 2; i++) {
        uint64_t operand = (uint64_t)neighbours[i] | (uint64_t)SIZE << RECORD_SIZE_SHIFT;
        add(forge, RECORD_MESSAGE, AM_IN_SENDS, start + 20 * i, HANDLER_ID, operand);
        add(forge, RECORD_TURN, AM_IN_PROGRAM, start + 20 * i + 10, 0, 0);
    }
    add(forge, RECORD_TURN, AM_IN_WAITS, start + 100, 0, 0);
    uint64_t now = start + FORGED_LATENCY_NS;
    for (int i = 0; i < 2; i++) {
        uint64_t operand = (uint64_t)neighbours[i] | (uint64_t)SIZE << RECORD_SIZE_SHIFT;
        now += (uint64_t)rand_r(random) % FORGED_LATENCY_NS;
        add(forge, RECORD_HANDLER, AM_IN_HANDLERS, now, HANDLER_ID, operand);
        add(forge, RECORD_TURN, AM_IN_WAITS, now += 10, 0, 0);
    }
    add(forge, RECORD_TURN, AM_IN_PROGRAM, now + 10, 0, 0);
}

/* A tick is a true nanosecond; only the readings of the clock are wrong. */
static void forge_rank(const char *directory, struct forgery forgery, int rank)
{
    static struct forge forge;
    forge.count = forge.now = 0;
    const uint64_t day_ns = 86400 * UINT64_C(1000000000);
    int host = rank / forgery.ranks_per_host;
    unsigned random = (unsigned)forgery.seed * 1000 + (unsigned)host;
    double error = forgery.seed ? rand_r(&random) / (double)RAND_MAX : 0;
    double drift = forgery.seed ? 400e-6 * (rand_r(&random) / (double)RAND_MAX - 0.5) : 0;
    struct trace_header header = {TRACE_MAGIC,
                                  TRACE_VERSION,
                                  1,
                                  (uint64_t)rank,
                                  (uint64_t)forgery.ranks,
                                  (uint64_t)host,
                                  .real_ns = day_ns + (uint64_t)(error * (double)day_ns),
                                  .launcher_rank = rank};
    snprintf(header.host_name, sizeof header.host_name, "node%d", host);
    append(&forge, &header, sizeof header);
    add(&forge, RECORD_CLOCK, 0, 0, 0, 0);
    add(&forge, RECORD_NAME, 0, 0, HANDLER_ID, UINT64_C(4) << RECORD_SIZE_SHIFT);
    append(&forge, "halo", 4);
    const int neighbours[2] = {(rank + 1) % forgery.ranks,
                               (rank + forgery.ranks - 1) % forgery.ranks};
    for (int lap = 0; lap < forgery.laps; lap++)
        add_lap(&forge, (uint64_t)lap * FORGED_LAP_NS, neighbours, &random);
    uint64_t end = (uint64_t)forgery.laps * FORGED_LAP_NS;
    add(&forge, RECORD_CLOCK, 0, end, (uint64_t)((double)end * (1 + drift)), 0);
    add(&forge, RECORD_SEAL, 0, 0, trace_checksum(forge.words, forge.count),
        TRACE_FINALIZED << RECORD_FLAGS_SHIFT);
    FILE *file = fopen(text("%s/job-%016d-rank-%d" TRACE_SUFFIX, directory, 1, rank), "w");
    if (!file || !fwrite(forge.words, forge.count * sizeof *forge.words, 1, file) || fclose(file))
        cr_assert_fail("cannot write rank %d's trace", rank);
}

void forge_trace(const char *directory, struct forgery forgery)
{
    cr_assert(forgery.laps <= 900, "more would not fit a block");
    mkdir(directory, 0777);
    for (int rank = 0; rank < forgery.ranks; rank++)
        forge_rank(directory, forgery, rank);
}
