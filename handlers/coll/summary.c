/* AM_STATS: one reduction of a fixed size, the launcher's ranks, and a page on rank 0. */
#include "handlers/coll/collective.h"

#include "am/trace/launcher_ranks.h"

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
    bool lacks_memory; /* for the launcher's ranks */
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
    into->lacks_memory |= other->lacks_memory;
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

static void print_rows(FILE *out, const struct spread *rows, int size)
{
    double share = 100 * rows[BUSY].sum / rows[ELAPSED].sum, mean = rows[BUSY].sum / size;
    fprintf(out,
            "elapsed: %.3f s\ncomputation: %.1f%%\n"
            "communication: %.1f%%\nimbalance: %.1f%% (rank %d computes most)\n\n"
            "%-17s %14s %14s %7s %14s %7s\n",
            rows[ELAPSED].most, share, 100 - share, 100 * (rows[BUSY].most / mean - 1),
            rows[BUSY].most_rank, "for each rank", "mean", "least", "rank", "most", "rank");
    for (int i = 0; i < ROWS; i++) {
        int digits = i < MESSAGES ? 6 : 0;
        fprintf(out, "%-17s %14.*f %14.*f %7d %14.*f %7d\n", row_names[i], digits,
                rows[i].sum / size, digits, rows[i].least, rows[i].least_rank, digits, rows[i].most,
                rows[i].most_rank);
    }
}

static void print_messages(FILE *out, const struct summary *summary)
{
    const struct handler *handler = summary->handlers;
    fprintf(out, "\n%12s %14s %16s  busiest handlers\n", "seconds", "messages", "bytes");
    for (; handler < summary->handlers + LINES_SHOWN && handler->id; handler++)
        fprintf(out, "%12.6f %14" PRIu64 " %16" PRIu64 "  %s\n", handler->seconds,
                handler->received.count, handler->received.bytes, handler->name);
    fprintf(out, "\n%12s %14s  message sizes\n", "share", "messages");
    for (int i = 0; i < AM_SIZE_CLASSES; i++)
        if (summary->sizes[i])
            fprintf(out, "%11.1f%% %14" PRIu64 "  %lu to %lu bytes\n",
                    100 * (double)summary->sizes[i] / summary->rows[MESSAGES].sum,
                    summary->sizes[i], (1UL << i) / 2, (1UL << i) - 1);
}

/* All leave together, so the rank that stays least came last. That needs no common clock. */
static void print_late_ranks(FILE *out, const struct spread *stays, int size)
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
            fprintf(out,
                    "%slast to arrive: rank %d, at %d of %d sampled collectives, %.6f s late\n",
                    shown ? "" : "\n", worst, ranks[worst].count, sampled, ranks[worst].seconds);
        ranks[worst].seconds = 0;
    }
    free(ranks);
}

static void print_page(FILE *out, const am_t *am, const struct summary *summary,
                       int *launcher_ranks)
{
    fprintf(out, "libam: job summary\njob: %016" PRIx64 "\nranks: %d", am->job, am->size);
    if (!summary->lacks_memory && knows_a_launcher_rank(launcher_ranks, am->size)) {
        fputs("\nlauncher's ranks: ", out);
        print_launcher_ranks(out, launcher_ranks, am->size);
    }
    fputc('\n', out);
    print_rows(out, summary->rows, am->size);
    print_messages(out, summary);
    print_late_ranks(out, summary->stays, am->size);
}

/* In one write, lest it mix with the page of another job that ends at the same time. */
static void print_whole(const am_t *am, const struct summary *summary, int *launcher_ranks)
{
    char *page = NULL;
    size_t size;
    FILE *out = open_memstream(&page, &size);
    print_page(out ? out : stderr, am, summary, launcher_ranks);
    if (out && fclose(out) == 0 && page)
        fwrite(page, 1, size, stderr);
    free(page);
}

void ami_print_summary(am_t *am, bool quiesced)
{
    int own = ami_launcher_rank();
    int *launcher_ranks = am->rank == 0 ? calloc((size_t)am->size, sizeof own) : NULL;
    struct summary summary = {.lacks_memory = am->rank == 0 && !launcher_ranks};
    am_op_t op;
    describe_rank(am, &summary);
    bool whole = quiesced && am_op_define(am, merge, sizeof summary, NULL, &op) == AM_OK &&
                 am_allreduce(am, NULL, &summary, &summary, 1, AM_DOUBLE, op, NULL) == AM_OK &&
                 (summary.lacks_memory ||
                  am_gather(am, NULL, &own, launcher_ranks, sizeof own, 0, NULL) == AM_OK);
    if (am->rank == 0 && whole)
        print_whole(am, &summary, launcher_ranks);
    else if (am->rank == 0)
        fprintf(stderr, "libam: no job summary for %016" PRIx64 ": %s\n", am->job, am_last_error());
    free(launcher_ranks);
}
