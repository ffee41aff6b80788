/* A rank program for what only verbs has: ranks CASE. Rank r is on device r % 2, by place.sh. */
#undef _FORTIFY_SOURCE /* which defines memcpy */
#include "tests/rdma/cases.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static long allocations, kernel_requests;
static size_t bytes_copied;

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

/* The library's copies of any length come here, and so do those of libibverbs. */
void *memmove(void *to, const void *from, size_t size)
{
    static void *(*next)(void *, const void *, size_t);
    if (!next)
        *(void **)&next = dlsym(RTLD_NEXT, "memmove");
    bytes_copied += size;
    return next(to, from, size);
}

void *memcpy(void *to, const void *from, size_t size) __attribute__((alias("memmove")));

long device_count(int device, const char *counter)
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

int timeout_ms(void)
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
        while (*arrived != round) /* a slow wait would send the deadlock detector's token */
            OK(am_poll(am));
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

/* Under the same limit. Ten ranks send all they may to one that computes, and then put to it. */
static void a_crowd_leaves_a_busy_rank_its_buffers(am_t *am)
{
    enum { AWAY = 0, FINISHED = 1 };
    static char message[4 * KIB];
    long arrived = 0;
    int64_t sent = 0;
    am_id_t id = serve(am, "crowd", count_message, &arrived);
    struct board *board = board_open(am);
    struct segment segment;
    segment_open(am, &segment, sizeof message, ALLOCATED);
    OK(am_quiesce(am));
    OK(am_flush(am));
    if (am_rank(am) == 0) {
        board_add(board, AWAY);
        board_await(board, FINISHED, am_size(am) - 1, NULL);
        pause_ms(timeout_ms() * 3 / 2);
        EQUAL(device_count(1, "rcvd_rnr_err"), number_argument());
    } else {
        board_await(board, AWAY, 1, am);
        while (am_send(am, 0, id, message, 300, AM_TRY) == AM_OK)
            sent++;
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_put(am, segment.of[0], 0, message, sizeof message, 0, &done));
        OK(am_counter_wait(am, &done));
        board_add(board, FINISHED);
    }
    segment_close(am, &segment);
    OK(am_allreduce(am, NULL, &sent, &sent, 1, AM_INT64, AM_SUM, NULL));
    CHECK(sent > 0);
    EQUAL(arrived, am_rank(am) == 0 ? sent : 0);
    board_close(board);
}

/* Each one-sided call of a neighbour and of a distant rank, on a rank that makes no call. */
static void one_sided_calls_need_nothing_from_the_target(am_t *am)
{
    enum { ROUNDS = 20, SLOT = 300 * KIB };
    const size_t sizes[] = {8, 20 * KIB, SLOT}, own = (size_t)am_rank(am) * SLOT;
    struct board *board = board_open(am);
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        struct segment segment;
        segment_open(am, &segment, (size_t)am_size(am) * SLOT, kind);
        OK(am_quiesce(am));
        OK(am_flush(am));
        board_add(board, 0);
        board_await(board, 0, (kind + 1L) * am_size(am), am_rank(am) ? am : NULL);
        am_remote_t *target = segment.of[0];
        am_remote_info_t info;
        OK(am_remote_info(target, &info));
        EQUAL(info.needs_poll, info.address ? 0 : AM_POLL_ATOMIC);
        am_counter_t done = AM_COUNTER_INIT;
        for (size_t i = 0; am_rank(am) && i < LENGTH(sizes); i++) {
            unsigned char out[SLOT], back[SLOT];
            fill(out, sizes[i], own + i);
            OK(am_put(am, target, own, out, sizes[i], 0, &done));
            OK(am_counter_wait(am, &done));
            OK(am_get(am, back, target, own, sizes[i], 0, &done));
            OK(am_counter_wait(am, &done));
            CHECK(is_filled(back, sizes[i], own + i));
        }
        for (int round = 0; am_rank(am) && round < ROUNDS; round++) {
            OK(am_atomic(am, target, 0, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, &done));
            OK(am_atomic(am, target, 8, 8, AM_ATOMIC_OR,
                         1ULL << (ROUNDS * (am_rank(am) - 1) + round), 0, NULL, 0, &done));
        }
        OK(am_counter_wait(am, &done));
        board_add(board, 1);
        board_await(board, 1, (kind + 1L) * am_size(am), am_rank(am) ? am : NULL);
        const uint64_t *words = (const uint64_t *)(void *)segment.base;
        int all = ROUNDS * (am_size(am) - 1);
        CHECK(am_rank(am) || (words[0] == (uint64_t)all && words[1] == (1ULL << all) - 1));
        segment_close(am, &segment);
    }
    board_close(board);
}

enum { LARGE = 2 * MIB };

static void *place_large(am_t *am, int source, size_t size, void *user)
{
    (void)am, (void)source, (void)size;
    return ((struct segment *)user)->base + LARGE;
}

static void expect_large(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    CHECK(msg->size ? msg->data == ((struct segment *)user)->base + LARGE : msg->placed != NULL);
}

static void move_large(am_t *am, const char *call, struct segment *segment, am_id_t id)
{
    unsigned char *from = segment->base, *to = from + LARGE;
    am_remote_t *other = segment->of[next_rank(am)];
    if (strcmp(call, "put") == 0)
        OK(am_put(am, other, LARGE, from, LARGE, 0, NULL));
    else if (strcmp(call, "get") == 0)
        OK(am_get(am, to, other, 0, LARGE, 0, NULL));
    else if (strcmp(call, "put_notify") == 0)
        OK(am_put_notify(am, other, LARGE, from, LARGE, id, NULL, 0, 0, NULL));
    else if (strcmp(call, "send_zc") == 0)
        OK(am_send_zc(am, next_rank(am), id, from, LARGE, 0, NULL));
    else
        fail(HERE, "no call is named %s", call);
    OK(am_quiesce(am));
}

/* The arguments name calls. Each moves the first half of a region into the other rank's second. */
static void registered_buffers_are_not_copied_or_registered(am_t *am)
{
    struct segment segment;
    am_id_t id;
    OK(am_register_with(am, "large", expect_large, place_large, &segment, 0, &id));
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        segment_open(am, &segment, 2 * (size_t)LARGE, kind);
        fill(segment.base, LARGE, (uint64_t)am_rank(am));
        CHECK(bytes_copied > 0 && kernel_requests > 0); /* or the counts see nothing */
        for (char **call = options.arguments; *call; call++) {
            memset(segment.base + LARGE, 0, LARGE);
            OK(am_quiesce(am));
            bytes_copied = kernel_requests = 0;
            move_large(am, *call, &segment, id);
            printf("%s: %zu bytes copied, %ld requests to the kernel\n", *call, bytes_copied,
                   kernel_requests);
            BELOW(bytes_copied, LARGE / 100.0);
            EQUAL(kernel_requests, 0);
            CHECK(is_filled(segment.base + LARGE, LARGE, (uint64_t)next_rank(am)));
        }
        segment_close(am, &segment);
    }
    /* Packets are copied, but into buffers that were registered at the start. */
    unsigned char *heap = allocate(LARGE);
    long arrived = 0;
    id = serve(am, "count", count_message, &arrived);
    bytes_copied = kernel_requests = 0;
    OK(am_send(am, next_rank(am), id, heap, LARGE / 4, 0));
    OK(am_quiesce(am));
    CHECK(bytes_copied >= LARGE / 4);
    EQUAL(kernel_requests, 0);
    free(heap);
}

/* With lazy connection: nothing acknowledges the others' handshakes while rank 0 is away. */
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

/* Prints which device this rank has opened. */
static void name_the_device(am_t *am)
{
    for (int fd = 0; fd < 100; fd++) {
        char link[32], path[64] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/uverbs"))
            printf("rank %d has %s\n", am_rank(am), path);
    }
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
        CASE(name_the_device),
        CASE(a_crowd_leaves_a_busy_rank_its_buffers),
        CASE(one_sided_calls_need_nothing_from_the_target),
        CASE(registered_buffers_are_not_copied_or_registered),
        CASE(a_notice_may_release_its_region),
        CASE(refused_keys_spoil_nothing_else),
        CASE(a_refusal_needs_no_call_from_the_owner),
        CASE(an_owner_that_dies_after_a_refusal_is_missed, .traits = OWN_INIT),
        CASE(partly_read_only_memory_is_served),
        CASE(strangers_wait_for_a_busy_rank),
        END_OF_CASES,
    };
    return run_named_case(cases, argv);
}
