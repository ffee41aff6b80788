#include "bench/driver/bare.h"

#include "bench/driver/support.h"
#include "bench/driver/workloads.h"
#include "cli/quantile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    LINES = 1024,
    REPORT_EVERY = LINES / 4,
    SPINS_BEFORE_YIELD = 1 << 14, /* the other end may need this core */
    PING_BURST = 32,
    PING_BURSTS = 15,
};
#define PING_SECONDS_MAX 2e-3

struct line {
    _Alignas(64) _Atomic uint64_t number; /* of the message, from 1 */
    uint64_t word;
};

struct ring {
    struct line lines[LINES];
    _Alignas(4096) _Atomic uint64_t consumed;
};

struct bare {
    struct ring *rings; /* one each way */
    struct ring *to_peer;
    struct ring *from_peer;
    uint64_t sent;
    uint64_t may_send;
    uint64_t received;
};

#define MAPPING_SIZE (2 * sizeof(struct ring))

static inline uint64_t await_at_least(_Atomic uint64_t *counter, uint64_t wanted)
{
    for (unsigned spins = 1;; spins++) {
        /* Acquire: pairs with the releases in send_word and receive_word. */
        uint64_t seen = atomic_load_explicit(counter, memory_order_acquire);
        if (seen >= wanted)
            return seen;
        if (spins > SPINS_BEFORE_YIELD)
            sched_yield();
    }
}

static inline void send_word(struct bare *bare, uint64_t word)
{
    if (bare->sent == bare->may_send)
        bare->may_send = await_at_least(&bare->to_peer->consumed, bare->sent - LINES + 1) + LINES;
    struct line *line = &bare->to_peer->lines[bare->sent % LINES];
    line->word = word;
    /* Release: publishes the word to await_at_least. */
    atomic_store_explicit(&line->number, ++bare->sent, memory_order_release);
}

static inline uint64_t receive_word(struct bare *bare)
{
    struct line *line = &bare->from_peer->lines[bare->received % LINES];
    await_at_least(&line->number, ++bare->received);
    uint64_t word = line->word;
    /* Release: the writer's await_at_least then knows that the lines have been read. */
    if (bare->received % REPORT_EVERY == 0)
        atomic_store_explicit(&bare->from_peer->consumed, bare->received, memory_order_release);
    return word;
}

void bare_send(struct bare *bare, uint64_t word)
{
    send_word(bare, word);
}

uint64_t bare_receive(struct bare *bare)
{
    return receive_word(bare);
}

double bare_ping(struct bare *bare, bool leads)
{
    if (!leads) {
        while (receive_word(bare))
            send_word(bare, 1);
        return 0;
    }
    double bursts[PING_BURSTS];
    size_t count = 0;
    double start = seconds_now();
    double burst_start = start;
    do {
        for (int i = 0; i < PING_BURST; i++) {
            send_word(bare, 1);
            receive_word(bare);
        }
        double now = seconds_now();
        bursts[count++] = now - burst_start;
        burst_start = now;
    } while (count < PING_BURSTS && (count < 3 || burst_start - start < PING_SECONDS_MAX));
    send_word(bare, 0);
    return quantile_of(bursts, count, 0.5) * 1e9 / (2 * PING_BURST);
}

static struct bare *attach(const char *name, bool creates)
{
    int fd = shm_open(name, creates ? O_RDWR | O_CREAT | O_EXCL : O_RDWR, 0600);
    if (fd < 0)
        return NULL;
    struct ring *rings = MAP_FAILED;
    if (posix_fallocate(fd, 0, MAPPING_SIZE) == 0)
        rings = mmap(NULL, MAPPING_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    close(fd);
    if (rings == MAP_FAILED)
        return NULL;
    struct bare *bare = allocate(sizeof *bare);
    *bare = (struct bare){.rings = rings,
                          .to_peer = &rings[creates],
                          .from_peer = &rings[!creates],
                          .may_send = LINES};
    return bare;
}

bool bare_connect(struct job *job)
{
    if (job->ranks == 1)
        return false;
    char name[64];
    uint64_t unique = scramble((uint64_t)(seconds_now() * 1e9)) + (uint64_t)getpid();
    snprintf(name, sizeof name, "/am-bench-%" PRIx64, job_xor(job, job->rank ? 0 : unique));
    if (job->rank == 0)
        job->bare = attach(name, true);
    backend_barrier(job);
    if (job->rank == job->partner)
        job->bare = attach(name, false);
    bool connected = job_max(job, job->rank == job->partner && job->bare) > 0;
    if (job->rank == 0)
        shm_unlink(name);
    if (!connected)
        bare_disconnect(job);
    return connected;
}

void bare_disconnect(struct job *job)
{
    if (job->bare)
        munmap(job->bare->rings, MAPPING_SIZE);
    free(job->bare);
    job->bare = NULL;
}

/* The loops work on a copy of the ring's state, so that it stays in registers. */
static void run_ping_pong(struct trial *trial, uint64_t iterations)
{
    struct bare bare = *trial->job->bare;
    bool leads = trial->leads;
    uint64_t mine = load_word(trial->out);
    uint64_t theirs = 0;
    for (uint64_t i = 0; i < iterations; i++) {
        if (leads)
            send_word(&bare, mine);
        theirs = receive_word(&bare);
        if (!leads)
            send_word(&bare, mine);
    }
    memcpy(trial->in, &theirs, sizeof theirs);
    *trial->job->bare = bare;
}

static void run_stream(struct trial *trial, uint64_t iterations)
{
    struct bare bare = *trial->job->bare;
    uint64_t word = load_word(trial->out);
    if (trial->leads) {
        for (uint64_t i = 0; i < iterations; i++)
            send_word(&bare, word);
        receive_word(&bare);
    } else {
        uint64_t sum = 0;
        for (uint64_t i = 0; i < iterations; i++) {
            word = receive_word(&bare);
            sum += word;
        }
        send_word(&bare, 0);
        memcpy(trial->in, &word, sizeof word);
        trial->sum += sum;
    }
    *trial->job->bare = bare;
}

static void run_copy(struct trial *trial, uint64_t iterations)
{
    for (uint64_t i = 0; trial->leads && i < iterations; i++) {
        memcpy(trial->in, trial->out, trial->size);
        /* Keeps the compiler from dropping the repeats. */
        atomic_signal_fence(memory_order_seq_cst);
    }
}

const struct method bare_methods[] = {
    {.workload = &bare_ping_pong, .name = "ring", .run = run_ping_pong},
    {.workload = &bare_stream, .name = "ring", .run = run_stream},
    {.workload = &local_copy, .name = "libc", .run = run_copy},
    {.workload = &kept_updates, .name = "buckets", .run = run_kept_updates},
    {0},
};
