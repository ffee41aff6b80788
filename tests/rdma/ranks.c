/* A rank program for what only verbs has: ranks CASE. Rank r is on device r % 2, by place.sh. */
#include "tests/conformance/check.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long allocations, kernel_requests;

/* libibverbs asks the kernel for everything by ioctl, registrations included. */
int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    kernel_requests++;
    return (int)syscall(SYS_ioctl, fd, request, argument);
}

void *malloc(size_t size)
{
    static void *(*next)(size_t);
    if (!next)
        *(void **)&next = dlsym(RTLD_NEXT, "malloc");
    allocations++;
    return next(size);
}

static long device_count(int device, const char *counter)
{
    char path[128], digits[32];
    snprintf(path, sizeof path, "/sys/class/infiniband/rxe%d/ports/1/hw_counters/%s", device,
             counter);
    pause_ms(50); /* the kernel serves a reading again for 10 ms */
    FILE *file = fopen(path, "r");
    CHECK(file && fgets(digits, sizeof digits, file));
    fclose(file);
    return strtol(digits, NULL, 10);
}

static int timeout_ms(void)
{
    const char *seconds = getenv("AM_TIMEOUT");
    CHECK(seconds);
    return (int)strtol(seconds, NULL, 10) * 1000;
}

/* Rank 0 serves, and rank 1 returns the ball. */
static void rally(am_t *am, am_id_t id, const long *arrived, long first, long last)
{
    for (long round = first; round <= last; round++) {
        if (am_rank(am) == 0)
            OK(am_send(am, 1, id, &round, sizeof round, 0));
        WAIT_UNTIL(am, *arrived == round);
        if (am_rank(am) == 1)
            OK(am_send(am, 0, id, &round, sizeof round, 0));
    }
}

static void small_sends(am_t *am)
{
    enum { ROUNDS = 500 };
    long arrived = 0;
    am_id_t id = serve(am, "ball", count_message, &arrived);
    rally(am, id, &arrived, 1, 1);
    if (am_rank(am) == 1) {
        rally(am, id, &arrived, 2, ROUNDS + 2);
        return;
    }
    long packets = device_count(0, "sent_pkts"), sends = device_count(0, "rdma_sends");
    CHECK(allocations > 0 && kernel_requests > 0);
    allocations = kernel_requests = 0;
    rally(am, id, &arrived, 2, ROUNDS + 1);
    EQUAL(allocations, 0);
    EQUAL(kernel_requests, 0);
    EQUAL(device_count(0, "rdma_sends") - sends, ROUNDS);
    /* A round is one send and one acknowledgement. A write or read besides would show here. */
    BELOW(device_count(0, "sent_pkts") - packets, 2.1 * ROUNDS);
    rally(am, id, &arrived, ROUNDS + 2, ROUNDS + 2);
}

static void puts_share_a_read(am_t *am)
{
    enum { PUTS = 400 };
    static uint64_t words[PUTS];
    fill(words, sizeof words, 1);
    struct segment segment;
    segment_open(am, &segment, sizeof words, REGISTERED);
    OK(am_quiesce(am));
    if (am_rank(am) == 0) {
        long packets = device_count(0, "sent_pkts");
        am_counter_t done = AM_COUNTER_INIT;
        for (size_t i = 0; i < PUTS; i++)
            OK(am_put(am, segment.of[1], i * sizeof *words, &words[i], sizeof *words, 0, &done));
        OK(am_counter_wait(am, &done));
        packets = device_count(0, "sent_pkts") - packets;
        CHECK(packets > PUTS);
        BELOW(packets, 1.25 * PUTS);
    }
    OK(am_barrier(am));
    CHECK(am_rank(am) == 0 || is_filled(segment.base, sizeof words, 1));
    segment_close(am, &segment);
}

/* Under a memlock limit of 8 MiB. */
static void memory_beyond_the_limit(am_t *am)
{
    void *base;
    am_mem_t *mem;
    FAILS(am_mem_alloc(am, 16 * MIB, &base, &mem), AM_ERR_LIMIT);
    ERROR_SAYS("ulimit -l");
    /* There is no room to pin the local buffers as well, so they are bounced. */
    size_t size = 4 * MIB;
    struct segment segment;
    segment_open(am, &segment, size, ALLOCATED);
    if (am_rank(am) == 0) {
        char *out = allocate(size), *back = allocate(size);
        fill(out, size, 2);
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_put(am, segment.of[1], 0, out, size, 0, &done));
        OK(am_counter_wait(am, &done));
        OK(am_get(am, back, segment.of[1], 0, size, 0, &done));
        OK(am_counter_wait(am, &done));
        CHECK(is_filled(back, size, 2));
        free(out);
        free(back);
    }
    segment_close(am, &segment);
}

/* Under the same limit, and with so many ranks that their credits outnumber rank 0's buffers. */
static void a_crowd_waits_for_a_busy_rank(am_t *am)
{
    enum { EACH = 43, ATTEMPTS = 6 }; /* odd, so that the credits in hand differ each time */
    long arrived = 0, attempts = 0;
    int32_t overrun = 0;
    am_id_t id = serve(am, "crowd", count_message, &arrived);
    /* If rank 0 is slow to leave the barrier, it drains the crowd, and nobody is refused. */
    for (; !overrun && attempts < ATTEMPTS; attempts++) {
        long refusals = am_rank(am) == 0 ? device_count(1, "rcvd_rnr_err") : 0;
        OK(am_barrier(am));
        if (am_rank(am) == 0) {
            pause_ms(timeout_ms() * 3 / 2);
            overrun = device_count(1, "rcvd_rnr_err") > refusals;
        } else {
            pause_ms(2000);
            for (long i = 0; i < EACH; i++)
                OK(am_send(am, 0, id, &i, sizeof i, 0));
        }
        OK(am_quiesce(am));
        OK(am_allreduce(am, NULL, &overrun, &overrun, 1, AM_INT32, AM_MAX, NULL));
    }
    CHECK(overrun);
    EQUAL(arrived, am_rank(am) == 0 ? attempts * EACH * (am_size(am) - 1) : 0);
}

/* With lazy connection: nothing acknowledges the others' greetings while rank 0 is away. */
static void strangers_wait_for_a_busy_rank(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "stranger", count_message, &arrived);
    if (am_rank(am) == 0) {
        pause_ms(timeout_ms() * 3 / 2);
    } else {
        pause_ms(500);
        OK(am_send(am, 0, id, NULL, 0, 0));
    }
    OK(am_quiesce(am));
    EQUAL(arrived, am_rank(am) == 0 ? am_size(am) - 1 : 0);
}

/* What am-info shows, without starting the other transports, which is slow under emulation. */
static void describe(am_t *am)
{
    (void)am;
    enum { VERBS_INDEX = 2 };
    am_transport_info_t info;
    EQUAL(am_transport_info(NULL, VERBS_INDEX, &info), 1);
    CHECK(strcmp(info.name, "verbs") == 0);
    puts(info.detail);
}

int main(int argc, char **argv)
{
    (void)argc;
    static const struct test_case cases[] = {
        CASE(describe),
        CASE(small_sends),
        CASE(puts_share_a_read),
        CASE(memory_beyond_the_limit),
        CASE(a_crowd_waits_for_a_busy_rank),
        CASE(strangers_wait_for_a_busy_rank),
        END_OF_CASES,
    };
    return run_named_case(cases, argv);
}
