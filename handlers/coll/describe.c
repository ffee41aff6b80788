/* Puts collectives into words, for errors and for the watchdog. */
#include "handlers/coll/collective.h"

#define LINES_MAX 8 /* of a watchdog's report, and ranks in each */

struct words {
    char text[128];
};

static struct words describe(union signature signature)
{
    static const char *const ops[] = {"AM_SUM", "AM_PROD", "AM_MIN", "AM_MAX",
                                      "AM_AND", "AM_OR",   "AM_XOR", "its own operation"};
    static const char *const types[TYPE_COUNT] = {
        " of AM_INT32",  " of AM_UINT32", " of AM_INT64", " of AM_UINT64", " of AM_FLOAT",
        " of AM_DOUBLE", " of AM_INT8",   " of AM_UINT8", " of AM_INT16",  " of AM_UINT16"};
    enum call call = signature.call % CALL_COUNT;
    const char *name = ami_call_names[call];
    bool reduces = call >= CALL_ALLREDUCE && call <= CALL_REDUCE;
    char root[24] = "";
    if (call >= CALL_REDUCE)
        snprintf(root, sizeof root, ", root %d", (int)signature.root);
    struct words words;
    if (call < CALL_ALLGATHERV)
        snprintf(words.text, sizeof words.text, "%s", name);
    else if (call == CALL_ALLGATHERV)
        snprintf(words.text, sizeof words.text, "%s (sizes with the checksum %zx)", name,
                 (size_t)signature.size);
    else
        snprintf(words.text, sizeof words.text, "%s (%zu bytes%s%s%s%s)", name,
                 (size_t)signature.size, reduces ? ", " : "", reduces ? ops[signature.op] : "",
                 reduces && signature.op != OP_DEFINED ? types[signature.type % TYPE_COUNT] : "",
                 root);
    return words;
}

static int fail_calls(struct caller first, int other, const char *other_call, const char *where)
{
    return ami_fail(AM_ERR_STATE,
                    "rank %d called %s where rank %d called %s%s; a team's members must make the "
                    "same calls in the same order",
                    first.rank, describe(first.signature).text, other, other_call, where);
}

int ami_fail_mismatch(struct caller first, struct caller second)
{
    return fail_calls(first, second.rank, describe(second.signature).text, "");
}

int ami_fail_other_team(struct caller first, struct caller second)
{
    return fail_calls(first, second.rank, describe(second.signature).text, " on another team");
}

int ami_fail_unmatched(const am_t *am, struct caller caller, const char *own_call)
{
    return fail_calls(caller, am->rank, own_call, "");
}

int ami_fail_sizes(const am_t *am, const struct step *step, size_t sent)
{
    const char *name = ami_call_names[step->collective->head.signature.call];
    return ami_fail(AM_ERR_STATE,
                    "rank %d called %s to send %zu bytes where rank %d called %s to receive %zu",
                    step->match.rank, name, sent, am->rank, name, step->size);
}

static void describe_wait(const struct collective *collective, FILE *out)
{
    fprintf(out, "  %s in a team of %d waits for", describe(collective->head.signature).text,
            collective->team->members.count);
    int listed = 0, last = NOBODY;
    for (size_t i = collective->retired; i < collective->begun && listed <= LINES_MAX; i++) {
        const struct step *step = &collective->steps[i];
        if (step->state == STEP_DONE || step->match.rank == last)
            continue;
        last = step->match.rank;
        if (listed++ < LINES_MAX)
            fprintf(out, "%s rank %d", listed > 1 ? "," : "", last);
    }
    fputs(listed > LINES_MAX ? " and more\n" : "\n", out);
}

void ami_collectives_describe(const am_t *am, FILE *out)
{
    const struct quiescence *state = &am->collectives->quiescence;
    int lines = 0;
    const struct collective *running;
    TAILQ_FOREACH (running, &am->collectives->running, siblings)
        if (lines++ < LINES_MAX)
            describe_wait(running, out);
    if (am->attention & ATTEND_QUIESCE && state->work && state->work->pending)
        fprintf(out, "  quiescence waits for this rank's own work: %zu\n", state->work->pending);
}
