/* AM_STATS: one reduction of a fixed size, whatever the job's, and a page about it on rank 0. */
#include "handlers/coll/collective.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define HANDLERS_KEPT 64
#define LINES_SHOWN 8
#define NAME_SHOWN 48
#define LATE_RANKS_SHOWN 3

struct spread {
    double sum, least, most;
    int least_rank, most_rank;
};

/* After the activities. */
enum { ELAPSED = AM_IN_COLLECTIVES + 1, BUSY, MESSAGES, BYTES, ROWS = BYTES + 6 };
static const char *const row_names[ROWS] = {
    "program (s)",     "handlers (s)",     "polls (s)",       "sends (s)",
    "stalls (s)",      "waits (s)",        "collectives (s)", "elapsed (s)",
    "computation (s)", "messages sent",    "message bytes",   "one-sided calls",
    "one-sided bytes", "collective bytes", "stalled sends",   "refused sends"};

struct summary {
    struct spread rows[ROWS];
    struct spread stays[STAY_SAMPLES];
    uint64_t sizes[AM_SIZE_CLASSES];
    struct handler {
        am_id_t id;
        am_amount_t received;
        double seconds;
        char name[NAME_SHOWN];
    } handlers[HANDLERS_KEPT]; /* the busiest first */
};

static void merge_spread(struct spread *into, const struct spread *other)
{
    into->sum += other->sum;
    if (other->least < into->least) {
        into->least = other->least;
        into->least_rank = other->least_rank;
    }
    if (other->most > into->most) {
        into->most = other->most;
        into->most_rank = other->most_rank;
    }
}

/* A name that is not in the full table takes the last place, if it is the busier. */
static void merge_handler(struct handler *all, struct handler added)
{
    size_t at = 0;
    while (at < HANDLERS_KEPT - 1 && all[at].id != added.id)
        at++;
    if (all[at].id == added.id) {
        added.received.count += all[at].received.count;
        added.received.bytes += all[at].received.bytes;
        added.seconds += all[at].seconds;
    } else if (all[at].seconds > added.seconds) {
        return;
    }
    for (; at > 0 && all[at - 1].seconds <= added.seconds; at--)
        all[at] = all[at - 1];
    all[at] = added;
}

static void merge(void *out, const void *a, const void *b, size_t count, void *user)
{
    (void)user;
    struct summary *into = out;
    const struct summary *other = out == b ? a : b;
    if (count == 0)
        return;
    if (out != a && out != b)
        *into = *(const struct summary *)a;
    for (size_t i = 0; i < ROWS; i++)
        merge_spread(&into->rows[i], &other->rows[i]);
    for (size_t i = 0; i < STAY_SAMPLES; i++)
        merge_spread(&into->stays[i], &other->stays[i]);
    for (size_t i = 0; i < AM_SIZE_CLASSES; i++)
        into->sizes[i] += other->sizes[i];
    for (size_t i = 0; i < HANDLERS_KEPT && other->handlers[i].id; i++)
        merge_handler(into->handlers, other->handlers[i]);
}

/* Only printable ASCII, so that no name can drive a terminal or forge a line. */
static void copy_as_plain_text(char to[NAME_SHOWN], const unsigned char *name)
{
    char *end = to + NAME_SHOWN - sizeof "\\xff...";
    for (; *name && to < end; name++)
        to += sprintf(to, *name >= ' ' && *name <= '~' ? "%c" : "\\x%02x", *name);
    memcpy(to, *name ? "..." : "\0\0\0", sizeof "...");
}

static void describe_rank(am_t *am, struct summary *summary)
{
    am_stats_t stats;
    am_stats(am, &stats);
    const am_peer_stats_t *all = &stats.all_peers;
    const uint64_t counts[] = {all->sent.count,      all->sent.bytes,       all->one_sided.count,
                               all->one_sided.bytes, all->collective.bytes, all->stalls,
                               all->refusals};
    double values[ROWS] = {[BUSY] = stats.seconds[AM_IN_PROGRAM] + stats.seconds[AM_IN_HANDLERS]};
    for (size_t i = 0; i < ELAPSED; i++)
        values[ELAPSED] += values[i] = stats.seconds[i];
    for (size_t i = 0; i < ROWS; i++) {
        double value = i < MESSAGES ? values[i] : (double)counts[i - MESSAGES];
        summary->rows[i] = (struct spread){value, value, value, am->rank, am->rank};
    }
    double stays[STAY_SAMPLES];
    ami_observed_stays(am, stays);
    for (size_t i = 0; i < STAY_SAMPLES; i++)
        summary->stays[i] = (struct spread){stays[i], stays[i], stays[i], am->rank, am->rank};
    memcpy(summary->sizes, stats.sizes, sizeof summary->sizes);
    am_handler_stats_t one;
    for (int i = 0; am_handler_stats(am, i, &one) > 0; i++) {
        struct handler handler = {one.id, one.received, one.seconds, ""};
        copy_as_plain_text(handler.name, (const unsigned char *)one.name);
        merge_handler(summary->handlers, handler);
    }
}

static void print_rows(const struct spread *rows, int size)
{
    double share = 100 * rows[BUSY].sum / rows[ELAPSED].sum, mean = rows[BUSY].sum / size;
    fprintf(stderr,
            "libam: job summary\nranks: %d\nelapsed: %.3f s\ncomputation: %.1f%%\n"
            "communication: %.1f%%\nimbalance: %.1f%% (rank %d computes most)\n\n"
            "%-17s %14s %14s %7s %14s %7s\n",
            size, rows[ELAPSED].most, share, 100 - share, 100 * (rows[BUSY].most / mean - 1),
            rows[BUSY].most_rank, "for each rank", "mean", "least", "rank", "most", "rank");
    for (int i = 0; i < ROWS; i++) {
        int digits = i < MESSAGES ? 6 : 0;
        fprintf(stderr, "%-17s %14.*f %14.*f %7d %14.*f %7d\n", row_names[i], digits,
                rows[i].sum / size, digits, rows[i].least, rows[i].least_rank, digits, rows[i].most,
                rows[i].most_rank);
    }
}

static void print_messages(const struct summary *summary)
{
    const struct handler *handler = summary->handlers;
    fprintf(stderr, "\n%12s %14s %16s  busiest handlers\n", "seconds", "messages", "bytes");
    for (; handler < summary->handlers + LINES_SHOWN && handler->id; handler++)
        fprintf(stderr, "%12.6f %14" PRIu64 " %16" PRIu64 "  %s\n", handler->seconds,
                handler->received.count, handler->received.bytes, handler->name);
    fprintf(stderr, "\n%12s %14s  message sizes\n", "share", "messages");
    for (int i = 0; i < AM_SIZE_CLASSES; i++)
        if (summary->sizes[i])
            fprintf(stderr, "%11.1f%% %14" PRIu64 "  %lu to %lu bytes\n",
                    100 * (double)summary->sizes[i] / summary->rows[MESSAGES].sum,
                    summary->sizes[i], (1UL << i) / 2, (1UL << i) - 1);
}

/* All leave together, so the rank that stays least came last. That needs no common clock. */
static void print_late_ranks(const struct spread *stays, int size)
{
    struct lateness {
        int count;
        double seconds;
    } *ranks = calloc((size_t)size, sizeof *ranks);
    int sampled = 0;
    for (const struct spread *stay = stays; ranks && stay < stays + STAY_SAMPLES; stay++) {
        sampled += stay->most > 0;
        ranks[stay->least_rank].count += stay->most > 0;
        ranks[stay->least_rank].seconds += stay->most - stay->least;
    }
    for (int shown = 0; ranks && shown < LATE_RANKS_SHOWN; shown++) {
        int worst = 0;
        for (int rank = 1; rank < size; rank++)
            worst = ranks[rank].seconds > ranks[worst].seconds ? rank : worst;
        if (ranks[worst].seconds > 0)
            fprintf(stderr,
                    "%slast to arrive: rank %d, at %d of %d sampled collectives, %.6f s late\n",
                    shown ? "" : "\n", worst, ranks[worst].count, sampled, ranks[worst].seconds);
        ranks[worst].seconds = 0;
    }
    free(ranks);
}

void ami_print_summary(am_t *am, bool quiesced)
{
    struct summary summary = {0};
    am_op_t op;
    describe_rank(am, &summary);
    bool whole = quiesced && am_op_define(am, merge, sizeof summary, NULL, &op) == AM_OK &&
                 am_allreduce(am, NULL, &summary, &summary, 1, AM_DOUBLE, op, NULL) == AM_OK;
    if (am->rank != 0)
        return;
    if (!whole) {
        fprintf(stderr, "libam: no job summary: %s\n", am_last_error());
        return;
    }
    print_rows(summary.rows, am->size);
    print_messages(&summary);
    print_late_ranks(summary.stays, am->size);
}
