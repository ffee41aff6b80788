/* am-matmul: against a serial multiply, on every kind of file, and when its product is wrong. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/apps/apps.h"

TestSuite(matmul, .timeout = 240);

#define ARRAY "%%MatrixMarket matrix array "
#define COORDINATE "%%MatrixMarket matrix coordinate "
#define RESULT ARRAY "real general\n"
#define IDENTITY COORDINATE "pattern general\n2 2 2\n1 1\n2 2\n"

static struct outcome multiply(int ranks, const char *a, const char *b)
{
    return RUN(.argv = LIST(built("am-matmul"), "--a", write_temp("a.mtx", a), "--b",
                            write_temp("b.mtx", b), "--output", in_temp("c.mtx")),
               .ranks = ranks);
}

/* Small whole numbers, by columns, so that every order of summation gives the same product. */
static double *write_random_matrix(const char *name, size_t rows, size_t columns, uint64_t *state)
{
    double *values = calloc(rows * columns, sizeof *values);
    bool array = draw_below(state, 2);
    FILE *file = fopen(in_temp(name), "w");
    fprintf(file, "%sinteger general\n%zu %zu %s\n", array ? ARRAY : COORDINATE, rows, columns,
            array ? "" : text("%zu", rows * columns));
    for (size_t i = 0; i < rows * columns; i++) {
        size_t at = array ? i : draw_below(state, rows * columns);
        int value = (int)draw_below(state, 199) - 99;
        values[at] += value;
        if (!array)
            fprintf(file, "%zu %zu ", at % rows + 1, at / rows + 1);
        fprintf(file, "%d\n", value);
    }
    fclose(file);
    return values;
}

static void assert_product(const double *a, const double *b, size_t m, size_t k, size_t n)
{
    const char *content = read_file(in_temp("c.mtx")), *header = text("%s%zu %zu\n", RESULT, m, n);
    cr_assert_eq(strncmp(content, header, strlen(header)), 0);
    char *at = (char *)content + strlen(header);
    for (size_t i = 0; i < m * n; i++) {
        double expected = 0;
        for (size_t inner = 0; inner < k; inner++)
            expected += a[inner * m + i % m] * b[i / m * k + inner];
        if (strtod(at, &at) != expected)
            cr_assert_fail("%zu x %zu x %zu: value %zu is not %g", m, k, n, i, expected);
    }
    cr_assert_str_eq(at, "\n");
}

static void compare_with_serial(int ranks, const size_t shape[3], size_t panel, uint64_t *state)
{
    size_t m = shape[0], k = shape[1], n = shape[2];
    double *a = write_random_matrix("a.mtx", m, k, state);
    double *b = write_random_matrix("b.mtx", k, n, state);
    assert_status(
        RUN(.argv = LIST(built("am-matmul"), "--a", in_temp("a.mtx"), "--b", in_temp("b.mtx"),
                         "--output", in_temp("c.mtx"), "--panel", text("%zu", panel), "--repeat",
                         "2", draw_below(state, 3) ? NULL : "--no-overlap"),
            .ranks = ranks),
        0);
    assert_product(a, b, m, k, n);
    free(a);
    free(b);
}

Test(matmul, random_shapes_agree_with_a_serial_multiply)
{
    static const int ranks[] = {1, 2, 3, 4, 6, 7, 9};
    for (uint64_t seed = 0; seed < 28; seed++) {
        uint64_t state = seed;
        size_t shape[3];
        for (int i = 0; i < 3; i++)
            shape[i] = 1 + draw_below(&state, draw_below(&state, 4) ? 70 : 3);
        compare_with_serial(ranks[seed % COUNT(ranks)], shape, 1 + draw_below(&state, 12), &state);
    }
    uint64_t state = 0; /* and one that is written in several pieces from each rank */
    compare_with_serial(4, (size_t[]){601, 3, 599}, 2, &state);
}

Test(matmul, every_kind_of_file_gives_its_values)
{
    static const char *const cases[][2] = {
        {ARRAY "real general\n2 2\n1\n2\n3\n4\n", "1\n2\n3\n4\n"},
        {ARRAY "real symmetric\n2 2\n1\n2\n4\n", "1\n2\n2\n4\n"},
        {ARRAY "integer skew-symmetric\n2 2\n5\n", "0\n5\n-5\n0\n"},
        {COORDINATE "real symmetric\n2 2 2\n1 1 3\n2 1 .5\n", "3\n0.5\n0.5\n0\n"},
        {COORDINATE "real symmetric\n2 2 1\n1 2 7\n", "0\n7\n7\n0\n"},
        {COORDINATE "real skew-symmetric\n2 2 1\n2 1 7\n", "0\n7\n-7\n0\n"},
        {COORDINATE "pattern symmetric\n2 2 1\n2 1\n", "0\n1\n1\n0\n"},
        {COORDINATE "real general\n2 2 3\n1 2 1\n1 2 1.5D+01\n2 1 +1E0\n", "0\n1\n16\n0\n"},
        {COORDINATE "real general\n2 2 0\n", "0\n0\n0\n0\n"},
        {"\xef\xbb\xbfMy matrix\r\n\r\n%%MATRIXMARKET Matrix Coordinate Real General;;\r\n% c;;\r\n"
         "2;2;1\r\n;;\r\n\"2\"; 1 ;8;",
         "0\n8\n0\n0\n"},
        {ARRAY "real general\n2 2\n0.1\n1e308\n-3e-320\n1.0000000000000002\n",
         "0.10000000000000001\n1e+308\n-2.999966601548049e-320\n1.0000000000000002\n"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_status(
            i % 2 ? multiply(3, cases[i][0], IDENTITY) : multiply(0, IDENTITY, cases[i][0]), 0);
        cr_assert_str_eq(read_file(in_temp("c.mtx")), text("%s2 2\n%s", RESULT, cases[i][1]),
                         "%s\ngave\n%s", cases[i][0], read_file(in_temp("c.mtx")));
    }
}

Test(matmul, empty_dimensions_work)
{
    assert_status(multiply(3, RESULT "2 0\n", RESULT "0 1\n"), 0);
    cr_assert_str_eq(read_file(in_temp("c.mtx")), RESULT "2 1\n0\n0\n");
    assert_status(multiply(2, RESULT "0 2\n", IDENTITY), 0);
    cr_assert_str_eq(read_file(in_temp("c.mtx")), RESULT "0 2\n");
}

Test(matmul, a_published_graph_squared_has_its_degrees_on_the_diagonal)
{
    const char *karate = read_file(real_graph("karate.mtx"));
    assert_status(multiply(3, karate, karate), 0);
    char *at = (char *)read_file(in_temp("c.mtx")) + strlen(RESULT "34 34\n");
    double trace = 0;
    for (int i = 0; i < 34 * 34; i++)
        trace += strtod(at, &at) * (i % 35 == 0);
    cr_assert_eq(trace, 2 * 78);
}

Test(matmul, bad_files_get_one_message_with_the_line_and_lose_nothing)
{
    static const char *const cases[][3] = {
        {"", "b.mtx:1: ", "starts with a line such as"},
        {"1 2\n3 4\n", "b.mtx:1: ", "starts with a line such as"},
        {RESULT "3 2\n", "b.mtx:2: ", "B needs 2 rows, but is 3 x 2"},
        {RESULT "2 2000000000000\n", "b.mtx:2: ", "cannot fit in memory"},
        {RESULT "99999999999 99999999999\n", "b.mtx:2: ", "cannot fit in memory"},
        {RESULT "2 2 4\n", "b.mtx:2: ", "'rows columns'"},
        {RESULT "2 2\n1\n2\n3\n", "b.mtx:5: ", "after 3 of 4 entries"},
        {RESULT "2 1\n1\n2\n3\n", "b.mtx:5: ", "more entries"},
        {RESULT "2 2\n1 2\n3 4\n", "b.mtx:3: ", "expected one value"},
        {RESULT "2 1\n1,5\n2\n", "b.mtx:3: ", "expected one value"},
        {RESULT "2 1\n1\n2e\n", "b.mtx:4: ", "'2e' is not a number"},
        {RESULT "2 1\n1\nNaN\n", "b.mtx:4: ", "not finite"},
        {RESULT "2 1\n1e999\n", "b.mtx:3: ", "not finite"},
        {COORDINATE "real general\n2 2 1\n1 1 0,5\n", "b.mtx:3: ", "decimal point"},
        {COORDINATE "real general\n2 2 1\n1 3 1\n", "b.mtx:3: ", "column 3 is outside"},
        {COORDINATE "pattern general\n2 2 1\n1 1 5\n", "b.mtx:3: ", "has 3 fields"},
        {COORDINATE "real symmetric\n2 2 2\n1 2 1\n2 1 1\n", "b.mtx:4: ", "one triangle"},
        {COORDINATE "real symmetric\n2 3 0\n", "b.mtx:2: ", "must be square"},
        {COORDINATE "real skew-symmetric\n2 2 1\n1 1 1\n", "b.mtx:3: ", "zeros on its diagonal"},
        {COORDINATE "complex general\n2 2 0\n", "b.mtx:1: ", "not supported"},
        {COORDINATE "real hermitian\n2 2 0\n", "b.mtx:1: ", "not supported"},
        {ARRAY "pattern general\n2 2\n", "b.mtx:1: ", "cannot be a pattern"},
        {"%%MatrixMarket vector array real general\n2\n", "b.mtx:1: ", "'vector'"},
    };
    write_temp("c.mtx", "earlier results\n");
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(multiply((int)(i % 4), IDENTITY, cases[i][0]), 2, cases[i][1], cases[i][2]);
    assert_refused(multiply(2, RESULT "1 1\n1e200\n", RESULT "1 1\n1e200\n"), 1, "check failed",
                   "overflows");
    cr_assert_str_eq(read_file(in_temp("c.mtx")), "earlier results\n");
}

Test(matmul, bad_usage_gets_one_message)
{
    assert_refused(RUN(.argv = LIST(built("am-matmul"), "--a", "x"), .ranks = 2), 2,
                   "am-matmul: ", "both --a and --b");
    assert_refused(RUN(.argv = LIST(built("am-matmul"), "--size", "0")), 2, "--size", "from 1 to");
    assert_refused(RUN(.argv = LIST(built("am-matmul"), "--size", "2000000000"), .ranks = 3), 2,
                   "am-matmul: ", "cannot fit in memory");
}

Test(matmul, with_no_options_it_multiplies_at_2048)
{
    struct outcome outcome = RUN(.argv = LIST(built("am-matmul")), .ranks = 2);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "m: 2048\nk: 2048\nn: 2048\n");
    assert_contains(outcome.out, "check: passed\n");
}

Test(matmul, forgetting_the_inputs_leaves_the_output_alone)
{
    const char *output = write_temp("c.mtx", IDENTITY);
    assert_refused(RUN(.argv = LIST(built("am-matmul"), "--output", output), .ranks = 2), 2,
                   "am-matmul: ", "both --a and --b");
    cr_assert_str_eq(read_file(output), IDENTITY);
}

Test(matmul, generated_runs_report_figures_that_fit_together)
{
    for (int ranks = 1; ranks <= 5; ranks++) {
        bool overlap = ranks != 4;
        json_t *results =
            results_of(RUN(.argv = LIST(built("am-matmul"), "--json", "--size", "333", "--panel",
                                        "32", overlap ? NULL : "--no-overlap"),
                           .ranks = ranks));
        double gflops = result_number(results, "gflops"), time = result_number(results, "time");
        double hidden = result_number(results, "hidden_share");
        cr_assert_float_eq(gflops * 1e9 * time / (2 * pow(333, 3)), 1, 1e-6);
        cr_assert_float_eq(result_number(results, "efficiency") * ranks *
                               result_number(results, "dgemm_gflops") / gflops,
                           1, 1e-6);
        cr_assert_leq(result_number(results, "compute_time"), time);
        cr_assert(hidden >= 0 && hidden <= (overlap ? 1 : 0));
        cr_assert(result_number(results, "check_error") > 0 &&
                  result_number(results, "check_error") <= 1);
        json_decref(results);
    }
}

Test(matmul, shows_the_hidden_share_only_where_there_is_a_network_to_hide)
{
    const char *const *argv = LIST(built("am-matmul"), "--size", "64", "--panel", "8");
    struct outcome on_one_host = RUN(.argv = argv, .ranks = 2);
    assert_contains(on_one_host.out, "check: passed");
    cr_assert_eq(occurrences(on_one_host.out, "hidden_share"), 0);
    assert_contains(RUN(.argv = argv, .env = over_tcp(), .ranks = 2).out, "hidden_share: ");
}

/* On 2 ranks, each has more than one slice of C; on 4, both A and B are fetched. */
Test(matmul, a_network_gives_the_right_product)
{
    const char *const *env = over_tcp();
    uint64_t state = 1;
    double *a = write_random_matrix("a.mtx", 2100, 45, &state);
    double *b = write_random_matrix("b.mtx", 45, 30, &state);
    for (int ranks = 2; ranks <= 3; ranks++) {
        assert_status(RUN(.argv = LIST(built("am-matmul"), "--a", in_temp("a.mtx"), "--b",
                                       in_temp("b.mtx"), "--output", in_temp("c.mtx"), "--panel",
                                       "4", ranks == 2 ? NULL : "--no-overlap"),
                          .env = env, .ranks = ranks),
                      0);
        assert_product(a, b, 2100, 45, 30);
    }
    free(a);
    free(b);
    assert_contains(RUN(.argv = LIST(built("am-matmul"), "--size", "400", "--panel", "20"),
                        .env = env, .ranks = 4)
                        .out,
                    "check: passed");
}

Test(matmul, the_check_rejects_one_wrong_value_anywhere)
{
    for (int ranks = 1; ranks <= 4; ranks++) {
        struct outcome o = RUN(.argv = LIST(built("tests/apps/wrong-product")), .ranks = ranks);
        assert_status(o, 0);
        cr_assert_str_eq(o.out,
                         "0: 20 pass\n1e-10: 0 pass\n-1: 0 pass\nnan: 0 pass\ninf: 0 pass\n");
    }
}

Test(matmul, blas_keeps_no_threads)
{
    /* Opening a named pipe for writing returns once the program, past its start, is reading it. */
    struct outcome o = RUN(.shell = text("mkfifo a; '%s' --a a --b a 2>/dev/null & exec 3>a; "
                                         "ls /proc/$!/task | wc -l; exec 3>&-; wait",
                                         built("am-matmul")),
                           .env = LIST("OPENBLAS_NUM_THREADS=4"), .directory = in_temp("."));
    cr_assert_str_eq(o.out, "1\n");
}
