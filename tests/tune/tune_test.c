/* am-tune on real jobs. What wins depends on timing, so that is bench/tuning.sh's to show. */
#include "tests/apps/apps.h"

#include <string.h>

#define TUNE built("am-tune")
#define HOSTS in_source("tests/hosts/hosts.sh")

TestSuite(tune, .timeout = 600);

static const char *text_at(const json_t *object, const char *key)
{
    const char *found = json_string_value(json_object_get(object, key));
    cr_assert_not_null(found, "no %s", key);
    return found;
}

static const json_t *choice_named(const json_t *results, const char *name)
{
    size_t index;
    json_t *choice;
    json_array_foreach (json_object_get(results, "choices"), index, choice)
        if (strcmp(text_at(choice, "choice"), name) == 0)
            return choice;
    cr_assert_fail("no choice for %s", name);
    return NULL;
}

static void assert_modelled(const json_t *results, const char *reach, const char *route)
{
    for (const char *const *protocol = LIST("send", "batch", "lend", "put", "get"); *protocol;
         protocol++) {
        double seconds = 0;
        size_t index;
        json_t *row;
        json_array_foreach (json_object_get(results, "model"), index, row)
            if (strcmp(text_at(row, "reach"), reach) == 0 &&
                strcmp(text_at(row, "protocol"), *protocol) == 0) {
                cr_assert_str_eq(text_at(row, "route"), route);
                seconds += result_number(row, "t_compute") + result_number(row, "t_startup") +
                           result_number(row, "t_byte");
            }
        cr_assert_gt(seconds, 0, "%s %s", reach, *protocol);
    }
    cr_assert_gt(result_number(results, text("%s_held_out_error", reach)), 0);
}

/* The library loads just what was reported, and nothing changed without a measured win. */
static void assert_file_matches(json_t *results, const char *path)
{
    struct outcome loaded = RUN(.argv = LIST(built("tests/tune/settings"), "tuning", path));
    assert_status(loaded, 0);
    const char *key;
    json_t *value;
    json_object_foreach (results, key, value)
        if (strncmp(key, "AM_", 3) == 0)
            assert_contains(loaded.out, text("%s=%s (tuning", key, json_string_value(value)));
    int lines = 0, faster = 0;
    for (const char *at = loaded.out; *at; at++)
        lines += *at == '\n';
    cr_assert_eq(lines, result_number(results, "settings_changed"));
    size_t index;
    json_array_foreach (json_object_get(results, "loads"), index, value) {
        cr_assert_str_neq(text_at(value, "verdict"), "slower");
        faster += strcmp(text_at(value, "verdict"), "faster") == 0;
    }
    cr_assert_eq(faster > 0, lines > 0);
}

Test(tune, writes_a_file_that_loads)
{
    const char *path = in_temp("tuning");
    json_t *results =
        results_of(RUN(.argv = LIST(TUNE, "--quick", "--json", "--output", path), .ranks = 2,
                       .limit = 300, .env = LIST("AM_BATCH_SIZE=4K", text("AM_TUNING=%s", path))));
    assert_modelled(results, "local", "shm");
    assert_file_matches(results, path);
    cr_assert_str_eq(text_at(choice_named(results, "AM_BATCH_SIZE"), "remark"),
                     "the environment sets it");
    cr_assert_null(json_object_get(results, "AM_BATCH_SIZE"));
    json_decref(results);
    assert_status(
        RUN(.argv = LIST(TUNE, "--trace", in_source("tests/tune/data/in-turn"), "--model", path)),
        2);
}

Test(tune, tries_every_setting_on_mixed_routes)
{
    heavy();
    over_tcp();
    need(RUN(.argv = LIST(HOSTS, "up", "1", "true")).status == 0, "network namespaces");
    const char *path = in_temp("tuning");
    json_t *results =
        results_of(RUN(.argv = LIST(HOSTS, "up", "2", built("amrun"), "-n", "9", HOSTS, "place",
                                    "5", TUNE, "--quick", "--json", "--output", path),
                       .limit = 500));
    assert_modelled(results, "local", "shm");
    assert_modelled(results, "remote", "ucx");
    assert_file_matches(results, path);
    for (const char *const *name =
             LIST("AM_ZCOPY_SIZE", "AM_BATCH_SIZE", "AM_WINDOW", "AM_SPIN_US",
                  "collectives split above", "AM_COLL_BRUCK_SIZE", "AM_COLL_LEADERS");
         *name; name++) {
        const char *remark = text_at(choice_named(results, *name), "remark");
        cr_assert(strstr(remark, "faster") || strstr(remark, "won once"), "%s: %s", *name, remark);
    }
    json_decref(results);
    assert_status(
        RUN(.argv = LIST(TUNE, "--trace", in_source("tests/tune/data/in-turn"), "--model", path)),
        0);
}

/* Such batches cost a system call for every 28 words, and are about 30 times as slow. */
Test(tune, check_finds_a_harmful_file)
{
    heavy();
    const char *path = write_temp("tuning", "version = 1\nAM_BATCH_SIZE = 256\nend\n");
    struct outcome outcome = RUN(.argv = LIST(TUNE, "--check", path, "--quick"), .ranks = 2,
                                 .env = over_tcp(), .limit = 500);
    assert_status(outcome, 1);
    assert_contains(outcome.out, "  slower\n");
}

Test(tune, a_killed_run_leaves_the_old_file)
{
    const char *path = write_temp("tuning", "old\n");
    struct outcome outcome =
        RUN(.argv = LIST("timeout", "--foreground", "-s", "KILL", "0.3", TUNE, "--output", path),
            .ranks = 2);
    cr_assert_neq(outcome.status, 0);
    cr_assert_str_eq(read_file(path), "old\n");
}

Test(tune, a_full_disk_leaves_the_old_file)
{
    heavy();
    need(RUN(.argv = LIST("unshare", "-rm", "true")).status == 0, "mount namespaces");
    static const char script[] = "mount -t tmpfs -o size=4k full \"$0\" && cd \"$0\" && "
                                 "echo old >tuning && \"$@\" --quick --output tuning; "
                                 "echo \"status $?:\" $(ls) $(cat tuning)";
    struct outcome outcome = RUN(.argv = LIST("unshare", "-rm", "sh", "-c", script, in_temp(""),
                                              built("amrun"), "-n", "2", TUNE),
                                 .limit = 300);
    assert_contains(outcome.err, "tuning: cannot write: No space");
    assert_contains(outcome.out, "T_startup");
    assert_contains(outcome.out, "status 1: tuning old\n");
}

Test(tune, refuses_bad_usage_before_it_measures)
{
    assert_refused(RUN(.argv = LIST(TUNE)), 2, "at least 2 ranks", "amrun");
    assert_refused(RUN(.argv = LIST(TUNE, "--output", in_temp("no/such")), .ranks = 2), 2,
                   "no/such", "cannot write");
    assert_refused(
        RUN(.argv = LIST(TUNE, "--check", write_temp("new", "version = 7\n")), .ranks = 2), 2,
        "new:1", "version 7");
    assert_refused(RUN(.argv = LIST(TUNE, "--rounds", "3")), 2, "--rounds", "--screen");
    assert_refused(RUN(.argv = LIST(TUNE, "--model", "file")), 2, "--model", "--trace");
    assert_refused(RUN(.argv = LIST(TUNE, "--check", "a", "--output", "b")), 2, "--output",
                   "--check");
    assert_contains(RUN(.argv = LIST(TUNE, "--help")).out, "Usage");
    assert_contains(RUN(.argv = LIST(TUNE, "--version")).out, PACKAGE_VERSION);
}
