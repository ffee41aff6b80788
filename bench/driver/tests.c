#include "bench/driver/tests.h"

#include "bench/driver/bare.h"
#include "bench/driver/measure.h"
#include "bench/driver/workloads.h"

#include <stdio.h>
#include <strings.h>

#define FACE_SIZE (sizeof(double) * FACE_EDGE * FACE_EDGE)
#define RING_BANDWIDTH_SIZE 2000000 /* as in HPC Challenge */

#define TIME(size) .default_size = (size), .unit = NANOSECONDS
#define RATE(size) .default_size = (size), .unit = MILLIONS_PER_SECOND
#define BANDWIDTH(size) .default_size = (size), .unit = GIGABYTES_PER_SECOND
#define QUANTILE(share) TIME(8), .measure = measure_quantile, .quantile = (share)
#define BURSTS(count, size) TIME(size), .measure = measure_bursts, .burst = (count)
#define CALLERS(count) &remote_calls, RATE(8), .threading = MANY_THREADS, .threads = (count)
#define LONGEST_CALL &slow_flood, TIME(8), .measure = measure_longest_call

const struct test tests[] = {
    {"latency", "half a round trip", &ping_pong, TIME(8)},
    {"latency-echo", "sending back what arrived, so no cache holds it", &ping_pong, TIME(8),
     .echoes = true},
    {"latency-p50", "its median, timing each trip", &ping_pong, QUANTILE(0.5)},
    {"latency-p99", "its 99th percentile", &ping_pong, QUANTILE(0.99)},
    {"latency-p99.9", "its 99.9th percentile", &ping_pong, QUANTILE(0.999)},
    {"rate", "messages one way", &stream, RATE(8)},
    {"rate-working", "the sender updates a table between sends", &stream, RATE(8), .works = true},
    {"rate-two-way", "messages both ways, summed", &stream, RATE(8), .two_way = true},
    {"rate-batched", "a call for each message, which joins a batch", &batched_stream, RATE(8),
     .reads = true},
    {"rate-batched-working", "the sender updates a table between sends", &batched_stream, RATE(8),
     .reads = true, .works = true},
    {"rate-packed", "words that the program's own loop packs", &packed_stream, RATE(8),
     .reads = true},
    {"bandwidth", "into one buffer that nobody reads, as OSU does", &stream, BANDWIDTH(MIB)},
    {"bandwidth-read", "the receiver reads every byte", &stream, BANDWIDTH(MIB), .reads = true},
    {"bandwidth-two-way", "both ways, summed", &stream, BANDWIDTH(MIB), .two_way = true},
    {"put-notify", "puts that the target is told of", &notified_put, BANDWIDTH(MIB)},
    {"put", "a put, until it is visible", &remote_put, TIME(8)},
    {"get", "a get, until it has arrived", &remote_get, TIME(8)},
    {"put-bandwidth", "windows of puts", &remote_put, BANDWIDTH(MIB), .windowed = true},
    {"get-bandwidth", "windows of gets", &remote_get, BANDWIDTH(MIB), .windowed = true},
    {"fetch-add", "a 64-bit fetch-and-add", &fetch_add, TIME(8)},
    {"compare-swap", "a 64-bit compare-and-swap", &compare_swap, TIME(8)},
    {"face-cells", "a strided put of 128 x 128 scattered doubles", &strided_put, TIME(FACE_SIZE)},
    {"face-rows", "a strided put of 128 rows of 128 doubles", &strided_put, TIME(FACE_SIZE),
     .rows = true},
    {"barrier", "a barrier", &barrier, TIME(0)},
    {"broadcast", "a broadcast, from each root in turn", &broadcast, TIME(8)},
    {"reduce", "a sum of doubles, to each root in turn", &reduce, TIME(8)},
    {"allreduce", "a sum of doubles, to all", &allreduce, TIME(8)},
    {"allgather", "the size is each rank's part", &allgather, TIME(8)},
    {"alltoall", "the size goes to each rank", &alltoall, TIME(8)},
    {"overlap", "the share of a send that the sender's computation hides", &overlapped_send,
     .default_size = MIB, .unit = PERCENT, .measure = measure_overlap},
    {"ring-latency", "to both neighbours, per message", &ring_exchange, TIME(8)},
    {"ring-bandwidth", "to both neighbours, per rank", &ring_exchange,
     BANDWIDTH(RING_BANDWIDTH_SIZE)},
    {"random-ring-latency", "the ranks in random order", &ring_exchange, TIME(8), .shuffled = true},
    {"random-ring-bandwidth", "the ranks in random order", &ring_exchange,
     BANDWIDTH(RING_BANDWIDTH_SIZE), .shuffled = true},
    {"random-access", "RandomAccess; the size is a rank's table", &random_access, RATE(64 * MIB)},
    {"ptrans", "PTRANS; the size is a rank's part of a matrix", &transpose, BANDWIDTH(16000000)},
    {"calls-1", "requests and replies, in a mode that allows threads", CALLERS(1)},
    {"calls-2", "from 2 threads, each waiting for its own replies", CALLERS(2)},
    {"calls-4", "from 4 threads", CALLERS(4)},
    {"calls-8", "from 8 threads", CALLERS(8)},
    {"calls-16", "from 16 threads", CALLERS(CALLERS_MAX)},
    {"wire-sends", "16 sends and a reply; wire-* are for long_wire.py", &stream,
     BURSTS(16, 128 * KIB)},
    {"wire-send", "a send and a reply", &stream, BURSTS(1, MIB)},
    {"wire-notify", "a notified put and a reply", &notified_put, BURSTS(1, MIB)},
    {"wire-put", "a put, until it is visible", &remote_put, BURSTS(1, MIB)},
    {"wire-get", "a get, until it has arrived", &remote_get, BURSTS(1, MIB)},
    {"wire-allreduce", "a sum of doubles, to all", &allreduce, BURSTS(1, 256 * KIB)},
    {"wire-alltoall", "the size goes to each rank", &alltoall, BURSTS(1, 128 * KIB)},
    {"wire-broadcast", "a broadcast, from each root in turn", &broadcast, BURSTS(1, 256 * KIB)},
    {"bare-latency", "a ring of cache lines, with no library", &bare_ping_pong, TIME(8)},
    {"bare-rate", "the same ring's rate", &bare_stream, RATE(8), .reads = true},
    {"bare-random-access", "RandomAccess's work, with no update sent", &kept_updates,
     RATE(64 * MIB)},
    {"memcpy", "a copy within rank 0", &local_copy, BANDWIDTH(MIB)},
    {"flood-memory", "the largest rank's peak memory while all flood rank 0", &flood,
     .default_size = KIB, .unit = MEBIBYTES, .reads = true, .measure = measure_peak_memory},
    {"flood-growth", "what a flood ten times as long adds to that peak", &flood,
     .default_size = KIB, .unit = MEBIBYTES, .reads = true, .measure = measure_memory_growth},
    {"longest-poll", "the longest am_poll under a flood of slow handlers", LONGEST_CALL},
    {"longest-try", "the longest AM_TRY send while the progress thread runs them", LONGEST_CALL,
     .threading = PROGRESS_THREAD},
    {"idle-cpu", "the share of a core that a rank uses, asleep on its descriptor", &idle_wait,
     .default_size = 8, .unit = PERCENT, .measure = measure_cpu_share},
    {"instructions", "sends and polls that never wait, for callgrind to count", &counted_send,
     TIME(8), .reads = true},
    {0},
};

const char *const unit_names[] = {[NANOSECONDS] = "ns",
                                  [MILLIONS_PER_SECOND] = "M/s",
                                  [GIGABYTES_PER_SECOND] = "GB/s",
                                  [PERCENT] = "%",
                                  [MEBIBYTES] = "MiB"};

static size_t add_methods(const struct test *test, const struct method *table,
                          const struct method **found, size_t count)
{
    for (; table->workload; table++)
        if (table->workload == test->workload && count < METHODS_MAX)
            found[count++] = table;
    return count;
}

size_t methods_of(const struct test *test, const struct method *found[METHODS_MAX])
{
    size_t count = add_methods(test, bare_methods, found, 0);
    for (const struct method *const *table = backend_methods; *table; table++)
        count = add_methods(test, *table, found, count);
    return count;
}

void list_tests(void)
{
    for (const struct test *test = tests; test->name; test++) {
        const struct method *methods[METHODS_MAX];
        size_t count = methods_of(test, methods);
        if (!count)
            continue;
        printf("%-22s %-4s %8zu B  %s (", test->name, unit_names[test->unit], test->default_size,
               test->help);
        for (size_t i = 0; i < count; i++)
            printf("%s%s", methods[i]->name, i + 1 < count ? ", " : ")\n");
    }
}

const struct test *find_test(const char *name)
{
    const struct method *methods[METHODS_MAX];
    for (const struct test *test = tests; test->name; test++)
        if (strcasecmp(test->name, name) == 0 && methods_of(test, methods))
            return test;
    return NULL;
}

const struct method *find_method(const struct test *test, const char *name)
{
    const struct method *methods[METHODS_MAX];
    size_t count = methods_of(test, methods);
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(methods[i]->name, name) == 0)
            return methods[i];
    return NULL;
}
