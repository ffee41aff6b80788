#include "tests/apps/apps.h"

#include <string.h>
#include <unistd.h>

#include "cli/random.h"

json_t *results_of(struct outcome outcome)
{
    assert_status(outcome, 0);
    json_t *results = json_loads(outcome.out, 0, NULL);
    cr_assert(json_is_object(results), "%s printed %s", outcome.line, outcome.out);
    return results;
}

double result_number(const json_t *results, const char *key)
{
    const json_t *value = json_object_get(results, key);
    cr_assert(json_is_number(value), "no number under %s", key);
    return json_number_value(value);
}

void assert_refused(struct outcome outcome, int status, const char *where, const char *why)
{
    assert_status(outcome, status);
    assert_contains(outcome.err, where);
    assert_contains(outcome.err, why);
    cr_assert_str_empty(outcome.out, "%s printed %s", outcome.line, outcome.out);
    int messages = 0;
    for (const char *line = outcome.err; *line;) {
        messages += strncmp(line, "amrun", strlen("amrun")) != 0;
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    cr_assert_eq(messages, 1, "%s said:\n%s", outcome.line, outcome.err);
}

const char *real_graph(const char *name)
{
    const char *path = in_source(text("../shared/graphs/%s", name));
    if (access(path, R_OK) != 0)
        cr_skip_test("the published graphs are not here");
    return path;
}

const char *const *over_tcp(void)
{
    static const char *const settings[] = {"AM_TRANSPORT=ucx", "AM_UCX_DEVICES=lo",
                                           "UCX_TLS=tcp,self", NULL};
    need(RUN(.argv = LIST(built("am-bfs"), "--version"), .env = settings, .ranks = 2).status == 0,
         "the ucx transport");
    return settings;
}

uint64_t draw_below(uint64_t *state, uint64_t limit)
{
    *state = random_at(*state, 0);
    return *state % limit;
}
