/* Counts the system calls and allocations that small messages cause between two ranks. */
#include "tests/conformance/check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WARM_ROUNDS = 5, ROUNDS = 300, BURST = 100, CANNOT_COUNT = 77 };

static atomic_long system_calls, allocations;

/* NOLINTBEGIN(bugprone-reserved-identifier): glibc's names for its own allocator */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    allocations++;
    return __libc_realloc(old, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    allocations++;
    return __libc_memalign(alignment, size);
}

int posix_memalign(void **memory, size_t alignment, size_t size)
{
    *memory = aligned_alloc(alignment, size);
    return *memory ? 0 : ENOMEM;
}

static atomic_int listener = -1;

/* The kernel stops the main thread at each system call, until this thread lets it go on. */
static void *count_system_calls(void *unused)
{
    while (listener < 0)
        usleep(100);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        system_calls++;
        struct seccomp_notif_resp reply = {.id = call.id,
                                           .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
    return unused;
}

static void watch_system_calls(void)
{
    pthread_t thread;
    EQUAL(pthread_create(&thread, NULL, count_system_calls, NULL), 0);
    struct sock_filter rule = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                            &(struct sock_fprog){1, &rule});
    if (listener < 0)
        exit(CANNOT_COUNT);
    long before = system_calls;
    syscall(SYS_getppid);
    EQUAL(system_calls - before, 1);
}

static void send_burst(am_t *am, am_id_t id, long round)
{
    for (long i = 0; i < BURST; i++) {
        void *buffer;
        unsigned flags = round % 2 && i < BURST - 1 ? AM_BATCH : 0;
        if (round % 3) {
            OK(am_send(am, next_rank(am), id, &i, sizeof i, flags));
        } else {
            OK(am_reserve(am, next_rank(am), id, sizeof i, flags, &buffer));
            OK(am_commit(am, sizeof i));
        }
    }
}

int main(void)
{
    options.running = "fast_path";
    long before_init = allocations;
    am_t *am = join_job(NULL);
    CHECK(allocations > before_init);
    struct board *board = board_open(am);
    long arrived = 0, calls = 0, allocated = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    watch_system_calls();
    double start = now();
    /* The ranks keep in step outside the library, so that neither has cause to wait in it. */
    for (long round = 0; round < WARM_ROUNDS + ROUNDS; round++) {
        long calls_before = system_calls, allocations_before = allocations;
        while (arrived < round * BURST)
            OK(am_poll(am));
        send_burst(am, id, round);
        if (round >= WARM_ROUNDS) {
            calls += system_calls - calls_before;
            allocated += allocations - allocations_before;
        }
        board_add(board, 0);
        board_await(board, 0, (round + 1) * am_size(am), NULL);
    }
    EQUAL(allocated, 0);
    /* A rank may look for dead peers by the clock, but not by the message or the poll. */
    BELOW(calls, 1 + (now() - start) * 20);
    OK(am_finalize(am));
    return 0;
}
