/* Rounds of seeded traffic of every kind, all of it checked, while memory must stay flat. */
#include "tests/conformance/stream.h"

#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <sys/mman.h>

static const char usage[] =
    "usage: amrun -n RANKS soak [OPTION]...\n"
    "  --seconds N  the least time to run (1200)\n"
    "  --count N    single messages that rank 0 sends to the last rank (2^32 + 2^20)\n"
    "  --huge N     bytes in the one huge message (2^32 + 2^20 + 1)\n"
    "  --seed N     (1)\n"
    "  --leak N     lose N bytes a round, to see the check of memory fail\n";

enum { SENDS_PER_ROUND = 2000, WARM_UP_ROUNDS = 20, ROUND_LIMIT_SECONDS = 600 };
#define WINDOW_SIZE (256 * KIB) /* of each rank in every other's segment */
#define GROWTH_MAX (8 * MIB)
#define COUNTED_PER_ROUND_MAX (UINT64_C(1) << 24)

static struct {
    uint64_t seconds, count, huge, leak;
} plan = {1200, (UINT64_C(1) << 32) + MIB, (UINT64_C(1) << 32) + MIB + 1, 0};

struct soak {
    am_t *am;
    uint64_t round, random;
    struct stream stream;
    struct segment segments[2]; /* allocated, and registered */
    am_id_t counted_id, huge_id;
    uint64_t counted_sent, counted_received, huge_received;
    size_t warm_memory, most_memory;
};

static size_t any_size(uint64_t number, uint64_t random)
{
    (void)number;
    size_t most = random % 512 == 0 ? MIB : random % 16 == 0 ? 32 * KIB : 128;
    return mix(random) % most;
}

static void send_any(struct soak *soak, unsigned flags)
{
    int rank = (int)draw(&soak->random, (uint64_t)am_size(soak->am));
    stream_send(&soak->stream, rank, (enum call)draw(&soak->random, CALLS), flags);
}

static void sometimes_forward(struct stream *stream, int source)
{
    (void)source;
    struct soak *soak = stream->user;
    if (draw(&soak->random, 3) == 0)
        send_any(soak, draw(&soak->random, 2) ? AM_BATCH : 0);
}

static void send_messages(struct soak *soak)
{
    static const unsigned flags[] = {0, AM_BATCH, AM_TRY, AM_BATCH | AM_TRY};
    for (int i = 0; i < SENDS_PER_ROUND; i++) {
        send_any(soak, flags[draw(&soak->random, LENGTH(flags))]);
        if (draw(&soak->random, 32) == 0)
            OK(am_poll(soak->am));
    }
}

/* A window's first word counts the rounds, and the rest is written and read back. */
static void use_remote_memory(struct soak *soak, const struct segment *segment, int rank)
{
    am_t *am = soak->am;
    am_remote_t *remote = segment->of[rank];
    am_counter_t done = AM_COUNTER_INIT;
    size_t window = (size_t)am_rank(am) * WINDOW_SIZE;
    size_t size = 1 + draw(&soak->random, WINDOW_SIZE / 2);
    size_t offset = window + sizeof(uint64_t) + draw(&soak->random, WINDOW_SIZE / 4);
    char *data = allocate(size);
    uint64_t key = soak->random, rounds;
    fill(data, size, key);
    OK(am_put(am, remote, offset, data, size, 0, &done));
    OK(am_atomic(am, remote, window, sizeof rounds, AM_ATOMIC_ADD, 1, 0, &rounds, 0, &done));
    OK(am_counter_wait(am, &done));
    EQUAL(rounds, soak->round);
    memset(data, 0, size);
    OK(am_get(am, data, remote, offset, size, 0, &done));
    OK(am_counter_wait(am, &done));
    CHECK(is_filled(data, size, key));
    free(data);
}

static void reduce_and_broadcast(struct soak *soak)
{
    uint64_t key = mix(options.seed + soak->round), ranks = (uint64_t)am_size(soak->am);
    size_t count = 1 + key % (key & 256 ? 20000 : 20);
    int root = (int)(soak->round % ranks);
    uint64_t *words = allocate(count * sizeof *words);
    for (size_t i = 0; i < count; i++)
        words[i] = key * i + (uint64_t)am_rank(soak->am);
    OK(am_allreduce(soak->am, NULL, words, words, count, AM_UINT64, AM_SUM, NULL));
    for (size_t i = 0; i < count; i++)
        CHECK(words[i] == key * i * ranks + ranks * (ranks - 1) / 2);
    if (am_rank(soak->am) == root)
        fill(words, count * sizeof *words, key);
    OK(am_broadcast(soak->am, NULL, words, count * sizeof *words, root, NULL));
    CHECK(is_filled(words, count * sizeof *words, key));
    free(words);
}

static void on_counted(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct soak *soak = user;
    if (msg->size != sizeof(uint64_t) || *(const uint64_t *)msg->data != soak->counted_received++)
        fail(HERE, "message %" PRIu64 " is not the one sent", soak->counted_received - 1);
}

/* Not batched, so that each is a packet and every count of packets passes 2^32 too. */
static void count_up_to(struct soak *soak, uint64_t end)
{
    int rank = last_rank(soak->am), status = AM_OK;
    for (uint64_t number = soak->counted_sent; number < end && status == AM_OK; number++)
        status = am_send(soak->am, rank, soak->counted_id, &number, sizeof number, 0);
    OK(status);
    soak->counted_sent = end;
}

static void on_huge(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    CHECK(is_filled(msg->data, msg->size, options.seed));
    ((struct soak *)user)->huge_received += msg->size;
}

static void send_huge(struct soak *soak)
{
    char *data = allocate(plan.huge);
    fill(data, plan.huge, options.seed);
    OK(am_send(soak->am, last_rank(soak->am), soak->huge_id, data, plan.huge, 0));
    free(data);
}

static void check_memory(struct soak *soak)
{
    if (plan.leak)
        CHECK(mmap(NULL, plan.leak, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
    malloc_trim(0);
    size_t resident = (size_t)process_status("VmRSS") * KIB;
    if (resident > soak->most_memory)
        soak->most_memory = resident;
    if (soak->round < WARM_UP_ROUNDS)
        soak->warm_memory = soak->most_memory;
    if (resident > soak->warm_memory + GROWTH_MAX)
        fail(HERE, "memory grew from %zu to %zu bytes by round %" PRIu64, soak->warm_memory,
             resident, soak->round);
}

/* The counted messages keep pace with rank 0's clock, within a bound on the length of a round. */
static bool run_round(struct soak *soak, double elapsed)
{
    am_t *am = soak->am;
    set_time_limit(ROUND_LIMIT_SECONDS);
    send_messages(soak);
    for (size_t i = 0; i < LENGTH(soak->segments); i++)
        for (int rank = 0; rank < am_size(am); rank++)
            use_remote_memory(soak, &soak->segments[i], rank);
    bool late = elapsed >= (double)plan.seconds;
    if (am_rank(am) == 0) {
        uint64_t due =
            late ? plan.count : (uint64_t)((double)plan.count * (elapsed / (double)plan.seconds));
        uint64_t most = soak->counted_sent + COUNTED_PER_ROUND_MAX;
        count_up_to(soak, due < most ? due : most);
        if (soak->round == WARM_UP_ROUNDS)
            send_huge(soak);
    }
    reduce_and_broadcast(soak);
    OK(am_quiesce(am));
    check_memory(soak);
    bool more = ++soak->round < 2 * WARM_UP_ROUNDS || !late || soak->counted_sent < plan.count;
    OK(am_broadcast(am, NULL, &more, sizeof more, 0, NULL));
    return more;
}

static uint64_t reduced(am_t *am, uint64_t value, am_op_t op)
{
    OK(am_allreduce(am, NULL, &value, &value, 1, AM_UINT64, op, NULL));
    return value;
}

static void conclude(struct soak *soak, double seconds)
{
    am_t *am = soak->am;
    uint64_t mixed = reduced(am, (uint64_t)soak->stream.arrived, AM_SUM);
    uint64_t counted = reduced(am, soak->counted_received, AM_SUM);
    uint64_t huge = reduced(am, soak->huge_received, AM_SUM);
    uint64_t warm = reduced(am, soak->warm_memory, AM_MAX);
    uint64_t growth = reduced(am, soak->most_memory - soak->warm_memory, AM_MAX);
    EQUAL(counted, plan.count);
    EQUAL(huge, plan.huge);
    if (am_rank(am) == 0)
        printf("seconds: %.0f\nrounds: %" PRIu64 "\nmixed_messages: %" PRIu64
               "\nmessages_on_one_pair: %" PRIu64 "\nhuge_message_bytes: %" PRIu64
               "\nwarm_resident_bytes: %" PRIu64 "\nresident_growth_bytes: %" PRIu64 "\n",
               seconds, soak->round, mixed, counted, huge, warm, growth);
}

static bool parse_options(int argc, char **argv)
{
    static const struct option known[] = {
        {"seconds", required_argument, NULL, 0}, {"count", required_argument, NULL, 0},
        {"huge", required_argument, NULL, 0},    {"seed", required_argument, NULL, 0},
        {"leak", required_argument, NULL, 0},    {0}};
    uint64_t *const values[] = {&plan.seconds, &plan.count, &plan.huge, &options.seed, &plan.leak};
    for (int index, result; (result = getopt_long(argc, argv, "", known, &index)) != -1;) {
        char *end;
        if (result != 0)
            return false;
        *values[index] = strtoull(optarg, &end, 10);
        if (end == optarg || *end || *optarg == '-')
            return false;
    }
    return optind == argc;
}

int main(int argc, char **argv)
{
    if (!parse_options(argc, argv)) {
        fputs(usage, stderr);
        return 2;
    }
    static struct soak soak;
    am_t *am = soak.am = join_job(NULL);
    options.running = "soak";
    soak.random = mix(options.seed) + (uint64_t)am_rank(am);
    soak.counted_id = serve(am, "counted", on_counted, &soak);
    soak.huge_id = serve(am, "huge", on_huge, &soak);
    soak.stream = (struct stream){.size_of = any_size, .then = sometimes_forward, .user = &soak};
    segment_open(am, &soak.segments[0], (size_t)am_size(am) * WINDOW_SIZE, ALLOCATED);
    segment_open(am, &soak.segments[1], (size_t)am_size(am) * WINDOW_SIZE, REGISTERED);
    stream_open(am, &soak.stream);

    double start = now();
    while (run_round(&soak, now() - start))
        continue;
    stream_close(&soak.stream);
    conclude(&soak, now() - start);
    for (size_t i = 0; i < LENGTH(soak.segments); i++)
        segment_close(am, &soak.segments[i]);
    OK(am_finalize(am));
    return 0;
}
