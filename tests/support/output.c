/* Judges what a command did and printed. */
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *ending(const char *output)
{
    enum { SHOWN = 300 };
    return output + (strlen(output) > SHOWN ? strlen(output) - SHOWN : 0);
}

/* Criterion cuts long messages short, so the whole output goes straight to standard error. */
void assert_status(struct outcome outcome, int status)
{
    if (outcome.status != status)
        fprintf(stderr, "$ %s\n%s%s", outcome.line, outcome.out, outcome.err);
    cr_assert(!outcome.timed_out, "still running after %.0f s:\n%s%s%s", outcome.seconds,
              ending(outcome.out), ending(outcome.err), outcome.line);
    cr_assert(outcome.status == status, "exit status %d, not %d:\n%.600s\n%s", outcome.status,
              status, outcome.err, outcome.line);
}

void assert_contains(const char *whole, const char *part)
{
    cr_assert(strstr(whole, part), "\"%s\" is not in:\n%s", part, whole);
}

int occurrences(const char *whole, const char *part)
{
    int count = 0;
    for (; (whole = strstr(whole, part)); whole += strlen(part))
        count++;
    return count;
}

double number_after(const char *output, const char *key)
{
    assert_contains(output, key);
    return strtod(strstr(output, key) + strlen(key), NULL);
}
