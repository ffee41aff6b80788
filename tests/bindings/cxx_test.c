/* The C++ binding, built as a user would build it. ranks.cc has the cases. */
#include "tests/conformance/launch.h"
#include "tests/package/stage.h"

#include <string.h>
#include <unistd.h>

TestSuite(cxx, .timeout = 600);

#define REAL_TEXT "/usr/share/common-licenses/GPL-3"

static const char *compile(const char *compiler, const char *source)
{
    need_program(text("%.*s", (int)strcspn(compiler, " "), compiler));
    stage_install();
    as_user(text("%s -pedantic -Wall -Wextra -Werror -pthread \"$SOURCE/%s\" -o program "
                 "$(pkg-config --cflags --libs libam)",
                 compiler, source));
    return in_temp("program");
}

static void check_cases(const char *compiler)
{
    const char *ranks = compile(compiler, "tests/bindings/ranks.cc");
    assert_status(RUN(.argv = LIST(ranks)), 0);
    for (int over_tcp = 0; over_tcp < 2; over_tcp++) {
        if (over_tcp)
            need_ucx_transport();
        const char *const *env = over_tcp ? LOOPBACK_TCP : SHM;
        assert_status(RUN(.argv = LIST(ranks), .ranks = 3, .env = env), 0);
        assert_contains(
            RUN(.argv = LIST(ranks, "death"), .ranks = 3, .keep_going = true, .env = env).out,
            "survived");
    }
    struct outcome thrown = RUN(.argv = LIST(ranks, "throw"), .ranks = 2);
    assert_status(thrown, 1);
    assert_contains(thrown.err, "only this rank gives up");
}

Test(cxx, cases_pass_on_shm_and_ucx)
{
    heavy();
    check_cases("g++ -std=c++17");
}

Test(cxx, cases_pass_when_optimised_and_sanitized)
{
    lengthy();
    check_cases("g++ -std=c++17 -O2");
    check_cases("clang++ -O2 -std=c++20 -fsanitize=address,undefined -fno-sanitize-recover=all");
}

Test(cxx, word_count_agrees_with_sort_and_uniq)
{
    heavy();
    need(access(REAL_TEXT, R_OK) == 0, REAL_TEXT);
    compile("clang++ -std=c++17", "bindings/cxx/examples/word_count.cc");
    as_user("export LC_ALL=C; grep -oE '[A-Za-z]+' " REAL_TEXT " | tr A-Z a-z | sort >words\n"
            "echo \"$(wc -l <words) words, $(uniq words | wc -l) different\" >expected\n"
            "uniq -c words | sort -k 1,1nr -k 2 | sed -n '1,10s/^ *//p' >>expected\n"
            "for n in 1 2 5; do amrun -n $n ./program " REAL_TEXT " | diff expected -; done");
    write_temp("short", "\ufeff\u201cOne\u201d\u2014TW\u00d6\r\n\none\u00a0tw\u00f6");
    cr_assert_str_eq(as_user("amrun -n 7 ./program short ONE tw\u00f6 three").out,
                     "4 words, 2 different\n2 one\n2 tw\u00f6\n0 three\n");
    assert_contains(as_user("iconv -f utf8 -t utf16 short >wide; ! amrun -n 2 ./program wide").err,
                    "not UTF-8");
    assert_contains(as_user("! amrun -n 2 ./program missing").err, "No such file");
}

Test(cxx, sample_sort_sorts)
{
    heavy();
    compile("clang++ -std=c++17", "bindings/cxx/examples/sample_sort.cc");
    cr_assert_str_eq(as_user("for n in 0 1 20000; do amrun -n 3 ./program $n; done").out,
                     "0 keys are sorted\n3 keys are sorted\n60000 keys are sorted\n");
}
