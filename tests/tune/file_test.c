/* The tuning file, as the library reads it. */
#include "tests/apps/apps.h"

#include <string.h>

#define SETTINGS built("tests/tune/settings")
#define VERSION_1 in_source("tests/tune/data/version-1.tuning")
#define TWO_SETTINGS "AM_BATCH_SIZE=32K (tuning file)\nAM_SPIN_US=50 (tuning file)\n"

TestSuite(tuning_file, .timeout = 120);

static const char *naming(const char *path)
{
    return text("AM_TUNING=%s", path);
}

static struct outcome load(const char *content)
{
    return RUN(.argv = LIST(SETTINGS), .env = LIST(naming(write_temp("edited", content))));
}

/* Users have stored files like it. Never change it; a new version gets a fixture of its own. */
Test(tuning_file, version_1_loads)
{
    struct outcome outcome = RUN(.argv = LIST(SETTINGS), .env = LIST(naming(VERSION_1)));
    assert_status(outcome, 0);
    for (const char *const *line =
             LIST("AM_ZCOPY_SIZE=32K", "AM_BATCH_SIZE=64K", "AM_WINDOW=512K", "AM_SPIN_US=4000",
                  "AM_COLL_SPLIT_SIZE=2K", "AM_COLL_WHOLE_SIZE=8K", "AM_COLL_EAGER_SIZE=64K",
                  "AM_COLL_BRUCK_SIZE=128", "AM_COLL_LEADERS=no");
         *line; line++)
        assert_contains(outcome.out, text("%s (tuning file)\n", *line));
    assert_status(RUN(.argv = LIST(built("tests/tune/patterns"), "allreduce", "3"), .ranks = 4,
                      .env = LIST(naming(VERSION_1))),
                  0);
}

Test(tuning_file, the_environment_and_the_program_win)
{
    const char *const *env = LIST(naming(VERSION_1), "AM_WINDOW=8K", "AM_SPIN_US=");
    struct outcome outcome = RUN(.argv = LIST(SETTINGS, "batch_size", "1K"), .env = env);
    assert_contains(outcome.out, "AM_WINDOW=8K (environment)");
    assert_contains(outcome.out, "AM_SPIN_US=1000 (environment)");
    assert_contains(outcome.out, "AM_BATCH_SIZE=1K (program)");
    outcome = RUN(.argv = LIST(SETTINGS, "batch_size", "1K", "tuning", VERSION_1));
    assert_contains(outcome.out, "AM_BATCH_SIZE=1K (program)");
    assert_contains(outcome.out, "AM_WINDOW=512K (tuning file)");
}

Test(tuning_file, am_info_shows_where_values_came_from)
{
    const char *path =
        write_temp("tuning", "version = 1\nAM_BATCH_SIZE = 32K\nAM_WINDOW = 1M\nend\n");
    const char *const *env = LIST(naming(path), "AM_WINDOW=8K");
    struct outcome outcome = RUN(.argv = LIST(built("am-info")), .env = env);
    assert_contains(outcome.out, "\nAM_BATCH_SIZE: 32K\n");
    assert_contains(outcome.out, "\nfrom tuning file: AM_BATCH_SIZE\n");
    assert_contains(outcome.out, "\nfrom environment: AM_WINDOW AM_TUNING\n");
    outcome = RUN(.argv = LIST(built("am-info"), "--json"), .env = env);
    assert_contains(outcome.out, "\"source\": \"tuning file\"");
}

Test(tuning_file, another_file_replaces_the_first_and_a_bad_one_changes_nothing)
{
    const char *const *env = LIST(naming(VERSION_1));
    const char *good = write_temp("good", "version = 1\nbatch_size = 32K\nspin_us = 50\nend\n");
    cr_assert_str_eq(RUN(.argv = LIST(SETTINGS, "tuning", good), .env = env).out, TWO_SETTINGS);
    cr_assert_str_empty(RUN(.argv = LIST(SETTINGS, "tuning", ""), .env = env).out);
    const char *bad = write_temp("bad", "version = 1\nwindow = 8K\n");
    struct outcome outcome = RUN(.argv = LIST(SETTINGS, "tuning", good, "tuning", bad));
    assert_status(outcome, 1);
    cr_assert_str_eq(outcome.out, TWO_SETTINGS);
}

Test(tuning_file, it_may_be_typed_in_many_ways)
{
    for (const char *const *content =
             LIST("version = 1\r\nAM_BATCH_SIZE = 32K\r\nAM_SPIN_US = 50\r\nend\r\n",
                  "version = \"1\"\nAM_BATCH_SIZE=\"32K\"\nAM_SPIN_US\xc2\xa0= 50\nend\n",
                  "version = 1\rAM_BATCH_SIZE = 32K\rAM_SPIN_US = 50\rend",
                  "\xef\xbb\xbfVersion: 1\nam_batch_size: 32 KiB\nSpin_us:50\nEND",
                  "\n#\n\tversion\t1 # x\n AM_BATCH_SIZE\t32768 \n\nAM_SPIN_US=50#x\nend\n\n",
                  "version = 1\nAM_BATCH_SIZE = 32K\nend\nAM_SPIN_US = 50\n");
         *content; content++) {
        struct outcome outcome = load(*content);
        cr_assert_str_eq(outcome.out, TWO_SETTINGS, "%s\n%s", *content, outcome.err);
    }
}

Test(tuning_file, a_long_path_works)
{
    const char *path = write_temp(text("%0200d", 0), "version 1\nbatch_size 32K\nspin_us 50\nend");
    cr_assert_str_eq(RUN(.argv = LIST(SETTINGS), .env = LIST(naming(path))).out, TWO_SETTINGS);
}

Test(tuning_file, a_fault_is_named_with_its_file_and_line)
{
    const struct {
        const char *content, *message;
    } cases[] = {
        {"", "edited:1: the file is cut short"},
        {"My tuning\nversion = 1\nend\n", "edited:1: a tuning file starts with 'version = 1'"},
        {"# new\nversion = 2\nunheard of\n", "edited:2: the file has version 2, and this libam"},
        {"version = 1\r\n\r\nAM_BATCH_SIZ = 1K\r\nend",
         "edited:3: 'AM_BATCH_SIZ' is not a setting; did"},
        {"version = 1\nAM_BATCH_SIZE = 1,024\nend\n",
         "edited:2: AM_BATCH_SIZE: '1,024' is not a size"},
        {"version = 1\nAM_WINDOW = 8K\nwindow = 9K\nend\n", "edited:3: AM_WINDOW is set already"},
        {"version = 1\nAM_TUNING = other\nend\n", "edited:2: AM_TUNING is set already"},
        {"version = 1\n= 8K\nend\n", "edited:2: '' is not a setting"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct outcome outcome = load(cases[i].content);
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i].message);
    }
}

Test(tuning_file, what_is_no_text_file_is_refused)
{
    const char *wide = in_temp("wide");
    assert_status(RUN(.shell = text("iconv -t UTF-16LE <'%s' >'%s'", VERSION_1, wide)), 0);
    const char *const cases[][2] = {{wide, "wide:1: a zero byte"},
                                    {in_temp("absent"), "absent: No such file"},
                                    {"/", "/: Is a directory"},
                                    {"/dev/zero", "/dev/zero: a tuning file has at most 64K"}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        struct outcome outcome = RUN(.argv = LIST(SETTINGS), .env = LIST(naming(cases[i][0])));
        assert_status(outcome, 2);
        assert_contains(outcome.err, cases[i][1]);
    }
}

Test(tuning_file, no_truncated_file_loads)
{
    const char *whole = read_file(VERSION_1);
    for (int length = (int)strlen(whole) - 2; length > 0; length -= 13) {
        struct outcome outcome = load(text("%.*s", length, whole));
        assert_status(outcome, 2);
        assert_contains(outcome.err, "edited:");
    }
}

Test(tuning_file, one_ranks_missing_file_fails_every_rank)
{
    write_temp("tuning0", read_file(VERSION_1));
    struct outcome outcome =
        RUN(.argv = LIST("sh", "-c", "AM_TUNING=$0$PMI_RANK exec \"$1\" late 1", in_temp("tuning"),
                         built("tests/tune/patterns")),
            .ranks = 2, .keep_going = true);
    assert_status(outcome, 1);
    const char *first = strstr(outcome.err, "tuning1: No such file");
    cr_assert(first && strstr(first + 1, "tuning1: No such file"), "%s", outcome.err);
}
