/* Checks, and the steps that most cases take in a job. */
#include "tests/conformance/check.h"

#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

enum { NAMED_CASE_SECONDS = 200 };

struct options options = {.running = "start-up", .scale = 1, .seed = 1};

/* Relaxed everywhere: they only label a failure. */
static _Atomic(const char *) last_place = "its start";
static atomic_int joined_as = -1;

static void label_failure(const char *place, const char *what)
{
    dprintf(STDERR_FILENO, "FAILED %s on rank %d (--seed %llu): %s: %s\n", options.running,
            atomic_load_explicit(&joined_as, memory_order_relaxed),
            (unsigned long long)options.seed, place, what);
}

void fail(const char *place, const char *format, ...)
{
    char what[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    label_failure(place, what);
    _exit(1);
}

void check_equal(long long actual, long long expected, const char *place, const char *what)
{
    if (actual != expected)
        fail(place, "%s is %lld, not %lld", what, actual, expected);
}

void check_below(double actual, double bound, const char *place, const char *what)
{
    if (actual >= bound)
        fail(place, "%s is %.10g, not below %.10g", what, actual, bound);
}

int check_success(int status, const char *place, const char *call)
{
    if (status < 0)
        fail(place, "%s returned %d: %s", call, status, am_last_error());
    return status;
}

void check_failure(int status, int expected, const char *place, const char *call)
{
    if (status != expected)
        fail(place, "%s returned %d, not %d (last error: %s)", call, status, expected,
             am_last_error());
    if (status != AM_AGAIN && !*am_last_error())
        fail(place, "%s failed with no explanation", call);
}

void check_error_says(const char *place, const char *format, ...)
{
    char wanted[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(wanted, sizeof wanted, format, arguments);
    va_end(arguments);
    if (!strcasestr(am_last_error(), wanted))
        fail(place, "\"%s\" is not in the error: %s", wanted, am_last_error());
}

void note_place(const char *place)
{
    atomic_store_explicit(&last_place, place, memory_order_relaxed);
}

static void report_time_out(int number)
{
    (void)number;
    label_failure(atomic_load_explicit(&last_place, memory_order_relaxed), "out of time");
    sleep(1); /* let the other ranks say where they are, before the launcher ends them */
    _exit(1);
}

void set_time_limit(unsigned seconds)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = report_time_out}, NULL);
    alarm(seconds);
}

am_config_t *make_config(const char *settings)
{
    am_config_t *config;
    OK(am_config_create(&config, NULL));
    char name[64], value[64];
    for (int used; settings && sscanf(settings, " %63[^=]=%63s%n", name, value, &used) == 2;
         settings += used)
        OK(am_config_set(config, name, value));
    return config;
}

am_t *join_job(const char *settings)
{
    am_t *am;
    am_config_t *config = settings ? make_config(settings) : NULL;
    OK(am_init(&am, config));
    if (config)
        am_config_destroy(config);
    atomic_store_explicit(&joined_as, am_rank(am), memory_order_relaxed);
    CHECK(am_size(am) <= MAX_RANKS);
    return am;
}

void run_in_job(const struct test_case *test)
{
    am_t *am = test->traits & OWN_INIT ? NULL : join_job(test->settings);
    test->run(am);
    if (am)
        OK(am_finalize(am));
}

int run_named_case(const struct test_case *cases, char **argv)
{
    for (const struct test_case *test = cases; argv[1] && test->name; test++) {
        if (strcmp(argv[1], test->name) != 0)
            continue;
        options.running = test->name;
        options.arguments = argv + 2;
        set_time_limit(NAMED_CASE_SECONDS);
        run_in_job(test);
        return 0;
    }
    fprintf(stderr, "usage: %s CASE [ARGUMENT]...\nThe cases are:\n", argv[0]);
    for (const struct test_case *test = cases; test->name; test++)
        fprintf(stderr, "  %s\n", test->name);
    return 2;
}

long number_argument(void)
{
    CHECK(options.arguments[0]);
    return strtol(options.arguments[0], NULL, 10);
}

int next_rank(const am_t *am)
{
    return (am_rank(am) + 1) % am_size(am);
}

int previous_rank(const am_t *am)
{
    return (am_rank(am) + am_size(am) - 1) % am_size(am);
}

int last_rank(const am_t *am)
{
    return am_size(am) - 1;
}

bool all_on_shared_memory(const am_t *am)
{
    for (int rank = 0; rank < am_size(am); rank++) {
        am_rank_info_t info;
        OK(am_rank_info(am, rank, &info));
        if (strcmp(info.route, "self") != 0 && strcmp(info.route, "shm") != 0)
            return false;
    }
    return true;
}

am_id_t serve(am_t *am, const char *name, am_handler_t *handler, void *user)
{
    am_id_t id;
    OK(am_register(am, name, handler, user, &id));
    return id;
}

void count_message(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)msg;
    ++*(long *)user;
}

void wait_past_the_news(am_t *am, int timeout_ms)
{
    int status = am_wait(am, timeout_ms);
    if (status != AM_ERR_PEER)
        OK(status);
}

long scaled(long count)
{
    return (count + options.scale - 1) / options.scale;
}
