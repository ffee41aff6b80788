/* docs/reliability.md is only as good as the tests that it names. */
#include "tests/support/support.h"

TestSuite(reliability, .timeout = 120);

/* Prints each quoted suite/test that is no test or path, and each long name that is in no source.
 */
static const char *missing_from(const char *page)
{
    const char *script = "grep -oE '`[a-z0-9_]+(/[a-z0-9_]+)?`' \"$0\" | tr -d '`' | sort -u | "
                         "while read -r name; do\n"
                         "    case $name in\n"
                         "    */*) test -e \"$name\" -o -e \"$name.c\" ||\n"
                         "        grep -rqE \"Test\\(${name%/*}, ${name#*/}[,)]\" tests ;;\n"
                         "    *_*_*) grep -rqw --include='*.[ch]' \"$name\" am transport tests ;;\n"
                         "    esac || echo \"$name\"\n"
                         "done";
    struct outcome outcome = RUN(.argv = LIST("sh", "-c", script, page), .directory = SOURCE_DIR);
    assert_status(outcome, 0);
    return outcome.out;
}

Test(reliability, every_test_that_the_page_names_exists)
{
    const char *missing = missing_from(in_source("docs/reliability.md"));
    cr_assert_str_empty(missing, "%s", missing);
    const char *unwritten = text("a_case_that_%s_wrote", "nobody");
    const char *page = text("`boot/joins_under_hydra` `boot/joins` `%s`", unwritten);
    cr_assert_str_eq(missing_from(write_temp("page.md", page)),
                     text("%s\nboot/joins\n", unwritten));
}
