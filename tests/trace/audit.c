/* Compares the counters with a tally of random traffic. */
#include "tests/trace/audit.h"

am_handler_stats_t stats_of(am_t *am, const char *name)
{
    am_handler_stats_t stats;
    for (int i = 0; am_handler_stats(am, i, &stats) == 1; i++)
        if (strcmp(stats.name, name) == 0)
            return stats;
    fail(HERE, "no counters for %s", name);
}

static am_amount_t sent_to[MAX_RANKS], received_from[MAX_RANKS];

static bool are_equal(am_amount_t a, am_amount_t b)
{
    return a.count == b.count && a.bytes == b.bytes;
}

static void check_peer(am_t *am, int rank)
{
    am_peer_stats_t stats;
    CHECK(am_peer_stats(am, rank, &stats) == 1);
    CHECK(are_equal(stats.sent, sent_to[rank]) && are_equal(stats.received, received_from[rank]));
}

/* Handlers may run within the call, but only once its message counts. */
static void send_in_any_way(am_t *am, int rank, am_id_t id, size_t size, unsigned flags)
{
    static char data[6000];
    void *place;
    uint64_t way = draw(&options.seed, 40);
    if (way == 0) {
        OK(am_reserve(am, rank, id, size, flags, &place));
        OK(am_commit(am, AM_CANCEL));
    }
    sent_to[rank].count++;
    sent_to[rank].bytes += size;
    if (way == 1) {
        OK(am_reserve(am, rank, id, size + draw(&options.seed, 2) * 20, flags, &place));
        OK(am_commit(am, size));
    } else if (way == 2) {
        OK(am_send_zc(am, rank, id, data, size, flags, NULL));
    } else if (way == 3) {
        OK(am_sendv(am, rank, id, &(struct iovec){data, size}, 1, flags));
    } else {
        OK(am_send(am, rank, id, data, size, flags));
    }
}

static am_handler_t audit_as_first, audit_as_second;
static bool second_is_bound;
static long audits;

static void note_receipt(am_t *am, const am_msg_t *msg, void *user)
{
    (void)user;
    received_from[msg->source].count += msg->count;
    received_from[msg->source].bytes += msg->count * msg->size;
    if (draw(&options.seed, 100) == 0)
        check_peer(am, msg->source);
}

/* In the middle of runs, it reads the counters, sends, and hands its name to its twin. */
static void audit(am_t *am, const am_msg_t *msg, bool second)
{
    am_id_t runs;
    CHECK(second == second_is_bound && msg->count == 1);
    note_receipt(am, msg, NULL);
    audits++;
    uint64_t choice = draw(&options.seed, 300);
    if (choice == 0) {
        second_is_bound = !second;
        OK(am_register(am, "audit", NULL, NULL, NULL));
        serve(am, "audit", second ? audit_as_first : audit_as_second, NULL);
    } else if (choice < 4) {
        EQUAL(stats_of(am, "audit").calls, audits);
    } else if (choice < 20) {
        OK(am_lookup(am, "runs", &runs));
        send_in_any_way(am, msg->source, runs, 8, AM_BATCH);
    }
}

static void audit_as_first(am_t *am, const am_msg_t *msg, void *user)
{
    (void)user;
    audit(am, msg, false);
}

static void audit_as_second(am_t *am, const am_msg_t *msg, void *user)
{
    (void)user;
    audit(am, msg, true);
}

void audited(am_t *am)
{
    static const size_t sizes[] = {0, 8, 8, 8, 13, 48, 100, 5000};
    uint64_t *seed = &options.seed;
    am_id_t ids[2] = {serve(am, "audit", audit_as_first, NULL)};
    OK(am_register_with(am, "runs", note_receipt, NULL, NULL, AM_RUNS, &ids[1]));
    *seed = mix((uint64_t)(number_argument() * MAX_RANKS + am_rank(am)));
    for (int step = 0; step < 150; step++) {
        size_t size = sizes[draw(seed, LENGTH(sizes))];
        unsigned flags = draw(seed, 5) ? AM_BATCH : 0;
        am_id_t id = ids[draw(seed, LENGTH(ids))];
        for (uint64_t left = draw(seed, flags && size == 8 && step % 4 == 0 ? 5000 : 30); left;
             left--) {
            send_in_any_way(am, (int)draw(seed, (uint64_t)am_size(am)), id, size, flags);
            if (draw(seed, 300) == 0)
                check_peer(am, (int)draw(seed, (uint64_t)am_size(am)));
        }
        if (draw(seed, 3) == 0)
            OK(am_poll(am));
    }
    OK(am_quiesce(am));
    for (int rank = 0; rank < am_size(am); rank++)
        check_peer(am, rank);
}
