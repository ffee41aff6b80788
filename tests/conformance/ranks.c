/* The conformance suite's rank program. Start it under any launcher, on any transport. */
#include "tests/conformance/cases/cases.h"

#include <errno.h>
#include <getopt.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char usage[] =
    "usage: ranks [OPTION]... NAME... [-NAME]...\n"
    "Runs the named cases, each between am_init and am_finalize, less those named with a dash.\n"
    "A name is a case, a group, \"portable\" (all that need no special launch) or \"core\".\n"
    "  --list           print the cases instead\n"
    "  --scale K        divide message counts by K, and stretch time limits\n"
    "  --seed S         for the random cases\n"
    "  --endpoints K    run as K endpoints in each process\n"
    "  --forbid CALL    make process_vm (readv and writev), membarrier or ioctl fail\n"
    "  --times          print the seconds that each case took\n";

static const struct group {
    const char *name;
    const struct test_case *cases;
    bool portable;
} groups[] = {
    {"order", order_cases, true},
    {"buffers", buffer_cases, true},
    {"handlers", handler_cases, true},
    {"pressure", pressure_cases, true},
    {"names", name_cases, true},
    {"progress", progress_cases, true},
    {"waking", waking_cases, true},
    {"workers", worker_cases, true},
    {"refused_workers", refused_worker_cases, false}, /* waits for a second */
    {"bounded", bounded_cases, true},
    {"many_names", many_name_cases, false},
    {"phases", phase_cases, true},
    {"guest", guest_cases, true},
    {"misuse", misuse_cases, true},
    {"every_call", every_call_cases, true},
    {"atomics", atomic_cases, true},
    {"fences", fence_cases, true},
    {"strided", strided_cases, true},
    {"regions", region_cases, true},
    {"teams", team_cases, true},
    {"team_phases", team_phase_cases, true},
    {"collectives", collective_cases, true},
    {"reductions", reduction_cases, true},
    {"operands", operand_cases, true},
    {"termination", termination_cases, true},
    {"receives", receive_cases, true},
    {"large", large_cases, true},
    {"relay", relay_cases, true},
    {"threads", thread_cases, true},
    {"events", event_cases, true},
    {"patience", patience_cases, false},  /* each waits for seconds */
    {"minute", minute_cases, false},      /* waits for one */
    {"budget", budget_cases, false},      /* needs a new process */
    {"huge", huge_cases, false},          /* needs 5 GiB */
    {"mismatch", mismatch_cases, false},  /* each waits for stalls to be noticed */
    {"schedules", schedule_cases, false}, /* for certain numbers of ranks, on one host */
    {"fatal", fatal_cases, false},        /* the last rank dies: one for each launch */
    {"slow_fatal", slow_fatal_cases, false},
    {"recovery", recovery_cases, false}, /* a rank dies: one for each launch */
    {"many_deaths", many_death_cases, false},
    {"staged", staged_cases, false}, /* halves of tests in guest_test.c */
};

enum { CASE_SECONDS = 60, MAX_STRETCH = 5, MAX_ENDPOINTS = 8 };
static int endpoints;
static bool show_times;

static bool is_named(const char *name, const struct group *group, const struct test_case *test)
{
    return strcmp(name, test->name) == 0 || strcmp(name, group->name) == 0 ||
           (group->portable && strcmp(name, "portable") == 0) ||
           (test->traits & CORE && strcmp(name, "core") == 0);
}

static bool is_known(const char *name)
{
    for (const struct group *group = groups; group < groups + LENGTH(groups); group++)
        for (const struct test_case *test = group->cases; test->name; test++)
            if (is_named(name, group, test))
                return true;
    return false;
}

static bool is_chosen(char **names, const struct group *group, const struct test_case *test)
{
    bool chosen = false;
    for (; *names; names++) {
        if (**names == '-' && is_named(*names + 1, group, test))
            return false;
        chosen |= is_named(*names, group, test);
    }
    return chosen;
}

static bool is_forbidden(unsigned call)
{
    return syscall(call, 0, 0, 0, 0, 0, 0) == -1 && errno == EPERM;
}

/* A container's seccomp profile is in place before libraries load, so this starts again. */
static void forbid(unsigned call, char **argv)
{
    if (is_forbidden(call))
        return;
    forbid_system_call(call);
    CHECK(is_forbidden(call));
    execv("/proc/self/exe", argv);
    fail(HERE, "execv: %s", strerror(errno));
}

static bool forbid_by_name(const char *name, char **argv)
{
    if (strcmp(name, "membarrier") == 0) {
        forbid(SYS_membarrier, argv);
    } else if (strcmp(name, "ioctl") == 0) {
        forbid(SYS_ioctl, argv);
    } else if (strcmp(name, "process_vm") == 0) {
        forbid(SYS_process_vm_readv, argv);
        forbid(SYS_process_vm_writev, argv);
    } else {
        return false;
    }
    return true;
}

struct endpoint {
    pthread_t thread;
    am_t *am;
    const struct test_case *test;
};

static void *run_endpoint(void *argument)
{
    struct endpoint *endpoint = argument;
    endpoint->test->run(endpoint->am);
    OK(am_finalize(endpoint->am));
    return NULL;
}

static void run_on_endpoints(const struct test_case *test)
{
    am_t *ams[MAX_ENDPOINTS];
    struct endpoint threads[MAX_ENDPOINTS];
    am_config_t *config = make_config(test->settings);
    int count = endpoints;
    OK(am_init_endpoints(ams, count, config));
    am_config_destroy(config);
    for (int i = 0; i < count; i++) {
        threads[i] = (struct endpoint){.am = ams[i], .test = test};
        EQUAL(pthread_create(&threads[i].thread, NULL, run_endpoint, &threads[i]), 0);
    }
    for (int i = 0; i < count; i++)
        EQUAL(pthread_join(threads[i].thread, NULL), 0);
}

/* This process's place in the job, learnt by joining it once. */
static int process_rank, process_count;

static void find_place(void)
{
    am_t *am = join_job(NULL);
    process_rank = am_rank(am);
    process_count = am_size(am);
    OK(am_finalize(am));
}

static void run_case(const struct group *group, const struct test_case *test)
{
    options.running = test->name;
    set_time_limit(CASE_SECONDS * (options.scale < MAX_STRETCH ? options.scale : MAX_STRETCH));
    /* Staged cases must be their process's first use of the library. */
    if (!process_count && group->cases != staged_cases)
        find_place();
    if (process_count * (endpoints ? endpoints : 1) < test->min_ranks ||
        (endpoints && test->traits & (PROCESS | OWN_INIT)))
        return;
    double start = now();
    if (endpoints)
        run_on_endpoints(test);
    else
        run_in_job(test);
    if (group->cases == fatal_cases || group->cases == slow_fatal_cases ||
        group->cases == recovery_cases || group->cases == many_death_cases)
        printf("survived %s\n", test->name);
    else if (process_rank == 0)
        printf(show_times ? "ok %s %.2f\n" : "ok %s\n", test->name, now() - start);
    fflush(stdout);
}

static bool parse_options(int argc, char **argv, bool *list)
{
    static const struct option known[] = {{"list", no_argument, NULL, 'l'},
                                          {"scale", required_argument, NULL, 'k'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"endpoints", required_argument, NULL, 'e'},
                                          {"forbid", required_argument, NULL, 'f'},
                                          {"times", no_argument, NULL, 't'},
                                          {0}};
    for (int option; (option = getopt_long(argc, argv, "+", known, NULL)) != -1;) {
        if (option == 'l')
            *list = true;
        else if (option == 'k')
            options.scale = strtol(optarg, NULL, 10);
        else if (option == 's')
            options.seed = strtoull(optarg, NULL, 10);
        else if (option == 'e')
            endpoints = (int)strtol(optarg, NULL, 10);
        else if (option == 't')
            show_times = true;
        else if (option != 'f' || !forbid_by_name(optarg, argv))
            return false;
    }
    for (int i = optind; i < argc; i++) {
        if (!is_known(argv[i] + (argv[i][0] == '-'))) {
            fprintf(stderr, "ranks: no case or group is called %s\n", argv[i]);
            return false;
        }
    }
    return options.scale > 0 && endpoints >= 0 && endpoints <= MAX_ENDPOINTS &&
           (*list || optind < argc);
}

int main(int argc, char **argv)
{
    bool list = false;
    if (!parse_options(argc, argv, &list)) {
        fputs(usage, stderr);
        return 2;
    }
    for (const struct group *group = groups; group < groups + LENGTH(groups); group++) {
        for (const struct test_case *test = group->cases; test->name; test++) {
            if (optind < argc && !is_chosen(argv + optind, group, test))
                continue;
            if (list)
                puts(test->name);
            else
                run_case(group, test);
        }
    }
    return 0;
}
