/*
 * A rank that tours the library while one of its calls fails, and checks that nothing is left.
 *
 * usage: tour VICTIM list 0 | VICTIM once|onward SITE | VICTIM cycles COUNT
 * The rank VICTIM, by PMI_RANK, suffers the failure. Each rank ends with one line: "whole", "short"
 * if all its calls succeeded but some data never came, or "failed" and the first failure.
 * With TOUR_ALLGATHER set, the ranks join through an allgather, as am_init_mpi does.
 */
#include "tests/conformance/check.h"
#include "tests/faults/injector.h"

#include <malloc.h>

enum { SMALL_COUNT = 3000, BATCHED_COUNT = 100, ECHO_COUNT = 20, SECONDS = 20 };
#define LARGE (300 * KIB) /* more than a ring holds */

static struct tour {
    am_id_t check_id, echo_id, late_id;
    long arrived, expected;
    char failure[600];
} tour;
static char pattern[LARGE], landing[2 * LARGE], exposed[LARGE];

static bool succeeded(int status, const char *call)
{
    if (status >= 0)
        return true;
    if (!*am_last_error() || strcmp(am_last_error(), "no error") == 0)
        fail(HERE, "%s returned %d with no explanation", call, status);
    if (!*tour.failure)
        snprintf(tour.failure, sizeof tour.failure, "%d %.*s: %s", status, (int)strcspn(call, "("),
                 call, am_last_error());
    return false;
}
#define TRY(call) (note_place(HERE), succeeded(call, #call))

static void check_message(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)user;
    CHECK(memcmp(msg->data, pattern, msg->size) == 0);
    CHECK(!msg->placed || memcmp(msg->placed, pattern, msg->placed_size) == 0);
    tour.arrived++;
}

/* Fills the backlog, since handlers cannot wait. */
static void echo(am_t *am, const am_msg_t *msg, void *user)
{
    (void)user;
    for (int i = 0; i < ECHO_COUNT; i++)
        TRY(am_send(am, msg->source, tour.check_id, pattern, i % 4 ? 8 : LARGE, AM_BATCH));
}

static bool send_messages(am_t *am)
{
    int next = next_rank(am);
    bool ok = TRY(am_register(am, "check", check_message, NULL, &tour.check_id)) &&
              TRY(am_register(am, "echo", echo, NULL, &tour.echo_id)) &&
              TRY(am_lookup(am, "late", &tour.late_id)) &&
              TRY(am_send(am, next, tour.late_id, pattern, 100, 0)) && TRY(am_barrier(am)) &&
              TRY(am_send(am, am_rank(am), tour.check_id, pattern, 8, 0));
    for (int i = 0; i < SMALL_COUNT && ok; i++)
        ok = TRY(am_send(am, next, tour.check_id, pattern, 40, i < BATCHED_COUNT ? AM_BATCH : 0));
    void *buffer;
    ok = ok && TRY(am_send(am, next, tour.check_id, pattern, LARGE, 0)) &&
         TRY(am_send_zc(am, next, tour.check_id, pattern, LARGE, 0, NULL)) &&
         TRY(am_send(am, next, tour.echo_id, NULL, 0, 0)) &&
         TRY(am_reserve(am, next, tour.check_id, LARGE, 0, &buffer));
    if (ok)
        memcpy(buffer, pattern, LARGE);
    tour.expected += 5 + SMALL_COUNT + ECHO_COUNT;
    return ok && TRY(am_commit(am, LARGE)) &&
           TRY(am_register(am, "late", check_message, NULL, NULL)) && TRY(am_quiesce(am)) &&
           TRY(am_register(am, "late", NULL, NULL, NULL));
}

static bool transfer(am_t *am, bool allocated)
{
    static am_counter_t done; /* an operation may outlive a failure */
    static uint64_t old;
    void *base = exposed;
    am_mem_t *mem;
    am_remote_t *remotes[MAX_RANKS];
    done = (am_counter_t)AM_COUNTER_INIT;
    if (!TRY(allocated ? am_mem_alloc(am, LARGE, &base, &mem)
                       : am_mem_register(am, base, LARGE, &mem)) ||
        !TRY(am_mem_share(am, mem, remotes)))
        return false;
    am_remote_t *next = remotes[next_rank(am)];
    am_shape_t shape = {8, 1, {100}, {16}, {16}};
    memset(landing, 0, LARGE);
    tour.expected += 2;
    bool ok =
        TRY(am_put_notify(am, next, 0, pattern, LARGE, tour.check_id, pattern, 8, 0, &done)) &&
        TRY(am_counter_wait(am, &done)) && TRY(am_put(am, next, 0, pattern, 64, 0, &done)) &&
        TRY(am_put_strided(am, next, 0, pattern, &shape, 0, NULL, 0, 0, &done)) &&
        TRY(am_get_strided(am, landing + LARGE, next, 0, &shape, 0, &done)) &&
        TRY(am_atomic(am, next, 0, 8, AM_ATOMIC_ADD, 0, 0, &old, 0, &done)) &&
        TRY(am_get(am, landing, next, 0, LARGE, 0, &done)) && TRY(am_counter_wait(am, &done));
    CHECK(!ok || memcmp(landing, pattern, LARGE) == 0);
    if (!ok || !TRY(am_quiesce(am)))
        return false;
    memcpy(base, pattern, LARGE);
    return TRY(am_send_zc(am, next_rank(am), tour.check_id, base, LARGE, 0, NULL)) &&
           TRY(am_quiesce(am)) && TRY(am_remote_release(am, next)) && TRY(am_mem_release(am, mem));
}

static bool reduce(am_t *am, am_team_t *team, size_t count)
{
    static uint64_t numbers[LARGE / 8];
    for (size_t i = 0; i < count; i++)
        numbers[i] = i;
    if (!TRY(am_allreduce(am, team, numbers, numbers, count, AM_UINT64, AM_SUM, NULL)))
        return false;
    for (size_t i = 0; i < count; i++)
        EQUAL(numbers[i], i * (size_t)am_size(am));
    return true;
}

static bool collect(am_t *am)
{
    am_team_t *team;
    int fd;
    return reduce(am, NULL, 1) && TRY(am_team_split(am, NULL, 0, -am_rank(am), &team)) &&
           reduce(am, team, LARGE / 8) && TRY(am_alltoall(am, NULL, pattern, landing, 64, NULL)) &&
           TRY(am_broadcast(am, NULL, landing, LARGE, 0, NULL)) && TRY(am_wait(am, 2)) &&
           (am_arm(am, &fd), true);
}

static bool agree(am_t *am)
{
    am_team_t *team;
    uint64_t bits = 1;
    return TRY(am_team_shrink(am, NULL, &team)) && TRY(am_team_quiesce(am, team, NULL)) &&
           TRY(am_team_agree(am, team, &bits));
}

static void take_tour(const am_config_t *config)
{
    am_t *am;
    if (!TRY(am_init(&am, config)))
        return;
    if (send_messages(am) && transfer(am, true) && transfer(am, false) && collect(am))
        agree(am);
    TRY(am_finalize(am));
}

struct holdings {
    long blocks, mapped, descriptors;
};

static struct holdings take_stock(void)
{
    return (struct holdings){injector_live_blocks(), injector_mapped_bytes(), count_descriptors()};
}

static void check_stock(struct holdings before)
{
    struct holdings after = take_stock();
    EQUAL(after.blocks, before.blocks);
    EQUAL(after.mapped, before.mapped);
    EQUAL(after.descriptors, before.descriptors);
}

/* Beyond libam's own blocks, the whole heap counts: that of its dependencies too. */
static void cycle(long count)
{
    size_t heap = 0;
    long resident_kib = 0;
    for (long i = 0; i < count && !*tour.failure; i++) {
        take_tour(NULL);
        if (i == count / 10) {
            heap = mallinfo2().uordblks;
            resident_kib = process_status("VmRSS");
        }
    }
    BELOW(mallinfo2().uordblks, heap + 32 * KIB);
    BELOW(process_status("VmRSS"), resident_kib + 2 * KIB);
}

static int gather_over(const void *mine, void *all, size_t size, void *carrier)
{
    injector_pause(true);
    int status = am_allgather(carrier, NULL, mine, all, size, NULL);
    if (status == AM_OK)
        status = am_flush(carrier);
    injector_pause(false);
    return status;
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    bool cycles = !strcmp(argv[2], "cycles");
    set_time_limit(cycles ? 15 * SECONDS : SECONDS);
    fill(pattern, LARGE, 1);
    if (!injector_start(argv[1], argv[2], argv[3]))
        return CANNOT_INJECT;

    /* A network library keeps some descriptors from its first use on. */
    injector_pause(true);
    const char *transport = getenv("AM_TRANSPORT");
    if (transport && strcmp(transport, "shm") != 0)
        OK(am_finalize(join_job(NULL)));
    struct holdings before = take_stock();
    am_t *carrier = getenv("TOUR_ALLGATHER") ? join_job("threads=single") : NULL;
    am_config_t *config = carrier ? make_config(NULL) : NULL;
    if (carrier)
        OK(am_config_set_allgather(config, am_rank(carrier), am_size(carrier), gather_over,
                                   carrier));
    injector_pause(false);

    if (cycles)
        cycle(strtol(argv[3], NULL, 10));
    else
        take_tour(config);
    injector_pause(true);
    if (carrier) {
        am_finalize(carrier); /* if the others still wait in its allgather, this ends that */
        am_config_destroy(config);
    }
    check_stock(before);
    const char *result = *tour.failure                   ? "failed "
                         : tour.arrived == tour.expected ? "whole"
                                                         : "short";
    printf("%s%s%s\n", injector_has_struck() ? "struck\n" : "", result, tour.failure);
    return 0;
}
