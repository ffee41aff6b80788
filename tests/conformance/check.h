/* What rank programs share. A failed check prints its place and exits. */
#ifndef TESTS_CONFORMANCE_CHECK_H
#define TESTS_CONFORMANCE_CHECK_H

#include <am/am.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RANKS = 256 };
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum trait {
    CORE = 1,     /* in the short subset */
    PROCESS = 2,  /* needs a process to itself, so does not run on endpoints */
    OWN_INIT = 4, /* gets a NULL am, and joins the job itself; implies PROCESS */
};

/* A case ends with nothing in flight, because its handlers' state is on its stack. */
struct test_case {
    const char *name;
    void (*run)(am_t *am);
    unsigned traits;
    int min_ranks;
    const char *settings; /* "name=value name=value" */
};
/* clang-format off */
#define CASE(function, ...) {.name = #function, .run = function, __VA_ARGS__}
#define END_OF_CASES {.name = NULL}
/* clang-format on */

struct options {
    const char *running;
    long scale;
    uint64_t seed;
    char **arguments; /* after the case's name, under run_named_case */
};
extern struct options options;

/* Between am_init and am_finalize, unless it is OWN_INIT. */
void run_in_job(const struct test_case *test);
/* The main function of a program that is started as PROGRAM CASE [ARGUMENT]... */
int run_named_case(const struct test_case *cases, char **argv);
/* The first argument, which must be there. */
long number_argument(void);

#define QUOTE(token) #token
#define AT_LINE(line) __FILE__ ":" QUOTE(line)
#define HERE AT_LINE(__LINE__)

#define CHECK(condition) ((condition) ? (void)0 : fail(HERE, "%s is false", #condition))
#define EQUAL(actual, expected)                                                                    \
    check_equal((long long)(actual), (long long)(expected), HERE, #actual)
#define BELOW(actual, bound) check_below((double)(actual), (double)(bound), HERE, #actual)
/* The call returns no error. Yields its result. */
#define OK(call) (note_place(HERE), check_success((call), HERE, #call))
/* The call returns this status, and am_last_error says something. */
#define FAILS(call, status) (note_place(HERE), check_failure((call), (status), HERE, #call))
#define ERROR_SAYS(...) check_error_says(HERE, __VA_ARGS__)
#define WAIT_UNTIL(am, condition)                                                                  \
    while (!(condition))                                                                           \
    OK(am_wait((am), -1))

__attribute__((format(printf, 2, 3))) _Noreturn void fail(const char *place, const char *format,
                                                          ...);
void check_equal(long long actual, long long expected, const char *place, const char *what);
void check_below(double actual, double bound, const char *place, const char *what);
int check_success(int status, const char *place, const char *call);
void check_failure(int status, int expected, const char *place, const char *call);
__attribute__((format(printf, 2, 3))) void check_error_says(const char *place, const char *format,
                                                            ...);
void note_place(const char *place);
/* After this long, the process says which call it last began, and exits. */
void set_time_limit(unsigned seconds);

am_config_t *make_config(const char *settings);
am_t *join_job(const char *settings);
int next_rank(const am_t *am);
int previous_rank(const am_t *am);
int last_rank(const am_t *am);
bool all_on_shared_memory(const am_t *am);
am_id_t serve(am_t *am, const char *name, am_handler_t *handler, void *user);
/* Adds one to the long at user. */
am_handler_t count_message;
/* am_wait, where a rank's death is no surprise. */
void wait_past_the_news(am_t *am, int timeout_ms);

/* A count of repetitions, divided by --scale. */
long scaled(long count);
double now(void);
void pause_ms(int milliseconds);
/* Keeps the processor, and makes no library call. */
void compute_us(int microseconds);
__attribute__((returns_nonnull)) void *allocate(size_t size);

uint64_t mix(uint64_t value);
/* A seeded number below the bound. */
uint64_t draw(uint64_t *state, uint64_t bound);
void fill(void *data, size_t size, uint64_t key);
bool is_filled(const void *data, size_t size, uint64_t key);
bool all_bytes_are(const void *data, size_t size, int byte);

/* A number from /proc/self/status, such as "Threads". */
long process_status(const char *field);
long count_descriptors(void);
/* How long this thread has been ready to run while others had the processors. */
double seconds_queued(void);
/* That a death at that time was noticed within a second, less what was spent queued since. */
void check_noticed_in_time(double died, double queued_before);
void reset_peak_memory(void);
size_t peak_memory(void);
/* How far the peak has risen since the reset. A sanitizer's own memory makes it unknown: 0. */
size_t memory_growth(void);
/* From now on it fails with EPERM, in this thread and in what it starts. */
void forbid_system_call(unsigned call);

/* Numbers that all ranks see without libam's help, to order events from outside it. */
struct board {
    atomic_long slot[8];
};
struct board *board_open(am_t *am); /* collective */
void board_close(struct board *board);
void board_add(struct board *board, int slot);
/* Waits for a slot to reach the value. Polls am meanwhile, unless that is NULL. */
void board_await(struct board *board, int slot, long value, am_t *am);

/* Empty files that do the same between jobs, or with the test. am is as for board_await. */
void leave_mark(const char *path);
void await_mark(const char *path, am_t *am);

/* Zeroed memory that every rank has shared with every other. */
enum memory_kind { ALLOCATED, REGISTERED, MIXED /* by rank */ };
struct segment {
    unsigned char *base;
    bool on_heap;
    am_mem_t *mem;
    am_remote_t *of[MAX_RANKS];
};
void segment_open(am_t *am, struct segment *segment, size_t size, enum memory_kind kind);
void segment_close(am_t *am, struct segment *segment); /* quiesces first */

#endif
