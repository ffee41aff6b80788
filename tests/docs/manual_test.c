/* The manual must be true and whole. */
#include "tests/package/stage.h"

TestSuite(manual, .timeout = 600);

#define FOLLOW "\"$SOURCE/tests/docs/follow.sh\" "
#define COVERAGE "\"$SOURCE/tests/docs/coverage.sh\" "

Test(manual, the_readmes_program_builds_and_runs)
{
    stage_install();
    as_user(FOLLOW "\"$SOURCE/README.md\"");
}

Test(manual, the_tutorials_programs_build_and_run)
{
    stage_install();
    as_user(FOLLOW "\"$SOURCE/docs/tutorial.md\"");
}

Test(manual, covers_everything_and_quotes_truly)
{
    need_program("man");
    stage_install();
    as_user(COVERAGE);
}

Test(manual, omissions_and_misquotations_are_caught)
{
    need_program("man");
    stage_install();
    as_user("mkdir copy; cp -R "
            "\"$SOURCE\"/{docs,am,base,handlers,transport,cli,tools,examples,*.md} copy\n"
            "chmod -R u+w copy; cd copy\n"
            "rm \"$MAN\"/man3/am_get.3 \"$MAN\"/man1/am-info.1\n"
            "sed -i 's/int timeout_ms/long timeout_ms/' \"$MAN\"/man3/am_poll.3\n"
            "sed -i /-keep-going/d \"$MAN\"/man1/amrun.1\n"
            "sed -i /AM_WINDOW/d docs/settings.md\n"
            "sed -i 's/is already registered/is taken/' am/msg/*.c\n"
            "echo '[gone](gone.md) [lost](guide.md#lost)' >docs/orphan.md");
    const char *report = as_user("check=" COVERAGE "; ! SOURCE=$PWD/copy \"$check\"").out;
    const char *const *expected =
        LIST("am_get has no man page", "am-info has no man page", "am_poll.3: the synopsis",
             "amrun.1 lacks --keep-going", "lacks AM_WINDOW", "is already registered",
             "does not list docs/orphan.md", "gone.md", "guide.md#lost");
    for (; *expected; expected++)
        assert_contains(report, *expected);
}

Test(manual, wrong_output_is_caught)
{
    write_temp("page.md", "```console\n$ echo one\ntwo\n```\n");
    assert_contains(as_user("! " FOLLOW "page.md").err, "printed something else");
}
