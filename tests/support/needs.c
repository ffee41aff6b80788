/* When a test may be left out. */
#include "tests/support/support.h"

#include <stdlib.h>

static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value;
}

void need(bool present, const char *what)
{
    if (present)
        return;
    cr_assert(!is_set("CI"), "needs %s, and may not be skipped when CI is set", what);
    cr_skip_test("needs %s", what);
}

bool have_program(const char *name)
{
    return RUN(.argv = LIST("sh", "-c", "command -v \"$0\"", name)).status == 0;
}

void need_program(const char *name)
{
    need(have_program(name), name);
}

bool testing_all(void)
{
    return is_set("LIBAM_TEST_ALL") || testing_long();
}

bool testing_long(void)
{
    return is_set("LIBAM_TEST_LONG");
}

int repeats(int quick, int all, int full)
{
    return testing_long() ? full : testing_all() ? all : quick;
}

void lengthy(void)
{
    if (!testing_long())
        cr_skip_test("runs with ./quickstart.sh test --long");
}

void heavy(void)
{
    if (!testing_all())
        cr_skip_test("runs with ./quickstart.sh test --all");
}
