#include "tests/conformance/launch.h"

#include <signal.h>
#include <string.h>

enum { MAX_WORDS = 256, DEFAULT_LIMIT = 300 };

static int append(const char **words, int count, const char *const *more)
{
    for (; more && *more; more++) {
        cr_assert(count < MAX_WORDS - 1);
        words[count++] = *more;
    }
    words[count] = NULL;
    return count;
}

static struct outcome run_ranks(const struct launch *launch, const char *fatal_case)
{
    const char *words[MAX_WORDS];
    int count = append(words, 0, launch->launcher);
    count = append(words, count, LIST(launch->program ? launch->program : CONFORMANCE_RANKS));
    count = append(words, count, launch->arguments);
    append(words, count, LIST(fatal_case));
    return RUN(.argv = words, .env = launch->env, .ranks = launch->launcher ? 0 : launch->ranks,
               .keep_going = fatal_case != NULL,
               .limit = launch->limit > 0 ? launch->limit : DEFAULT_LIMIT);
}

void conformance_passes(const struct launch *launch)
{
    struct outcome outcome = run_ranks(launch, NULL);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "ok ");
    /* The library never prints unasked. */
    for (const char *line = outcome.out; *line; line += strcspn(line, "\n") + 1)
        cr_assert(strncmp(line, "ok ", 3) == 0 && strchr(line, '\n'), "stray output: %s", line);
    cr_assert(!*outcome.err, "stray output: %s", outcome.err);
}

static void lose_one_rank(const struct launch *launch, const char *name, int status)
{
    struct outcome outcome = run_ranks(launch, name);
    assert_status(outcome, status);
    int survivors = occurrences(outcome.out, "survived ");
    cr_assert(survivors == launch->ranks - 1, "%d survived %s\n%s", survivors, outcome.line,
              outcome.err);
}

static void lose_one_in_each(const struct launch *launch, const char *group, int status)
{
    struct outcome cases = RUN(.argv = LIST(CONFORMANCE_RANKS, "--list", group));
    assert_status(cases, 0);
    cr_assert_str_not_empty(cases.out);
    for (const char *line = cases.out; *line; line += strcspn(line, "\n") + 1)
        lose_one_rank(launch, text("%.*s", (int)strcspn(line, "\n"), line), status);
}

void conformance_survives_case(const struct launch *launch, const char *name)
{
    lose_one_rank(launch, name, 128 + SIGKILL);
}

void conformance_survives(const struct launch *launch)
{
    lose_one_in_each(launch, "fatal", 128 + SIGKILL);
}

void conformance_recovers_case(const struct launch *launch, const char *name)
{
    lose_one_rank(launch, name, 0);
}

void conformance_recovers(const struct launch *launch)
{
    lose_one_in_each(launch, "recovery", 0);
}

void need_ucx_transport(void)
{
#ifndef HAVE_UCX
    need(false, "a build with UCX");
#endif
}
