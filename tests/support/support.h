/* What every Criterion test uses. Strings that these calls return last until the test ends. */
#ifndef TESTS_SUPPORT_SUPPORT_H
#define TESTS_SUPPORT_SUPPORT_H

#include <criterion/criterion.h>
#include <stdbool.h>
#include <sys/types.h>

/* A NULL-terminated list of strings. */
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})

/* It inherits the environment, less AM_* settings and the variables of any outer launcher. */
struct command {
    const char *const *argv; /* argv[0] is a path, or is looked up on PATH */
    const char *shell;       /* instead of argv: a line for sh -c */
    const char *const *env;  /* NAME=value sets, and NAME alone unsets */
    const char *input;       /* standard input; empty by default */
    const char *directory;
    int ranks;       /* above 0: run under amrun -n ranks */
    bool keep_going; /* amrun --keep-going */
    double limit;    /* seconds; 60 by default */
};

struct process {
    pid_t pid; /* also its process group */
    int out_fd, err_fd;
    double started, limit;
    const char *line;
};

struct outcome {
    int status; /* the exit status, 128 + the signal, or -1 after a time-out */
    bool timed_out;
    const char *out, *err;
    double seconds;
    const char *line; /* the command, for messages */
};

/* RUN(.argv = LIST(built("am-info"), "--json"), .ranks = 2, .env = LIST("AM_CMA=no")) */
#define RUN(...) run_command(&(struct command){__VA_ARGS__})
#define START(...) start_command(&(struct command){__VA_ARGS__})
struct outcome run_command(const struct command *command);
struct process start_command(const struct command *command);
/* Waits until its standard output holds the text. False if it ends or times out first. */
bool await_output(const struct process *process, const char *wanted);
const char *output_so_far(const struct process *process);
/* Waits for it up to its limit, then kills and reaps all that is left of its process group. */
struct outcome finish_command(const struct process *process);
/* Whether a descendant of this test ends within the time. */
bool process_ends(pid_t pid, double seconds);

/* These end the test on failure, and show the command and all that it printed. */
void assert_status(struct outcome outcome, int status);
void assert_contains(const char *whole, const char *part);
int occurrences(const char *whole, const char *part);
/* The number after the key. The test fails if there is none. */
double number_after(const char *output, const char *key);

/* A program in the build tree, such as "amrun", without libtool's wrapper script. */
const char *built(const char *path);
const char *in_source(const char *path);
/* A path in this test's own directory, which is removed when the test ends. */
const char *in_temp(const char *name);
/* Writes in_temp(name), and returns that path. */
const char *write_temp(const char *name, const char *content);
const char *read_file(const char *path);
const char *read_descriptor(int fd);
__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);
double seconds_now(void);

/* Skips the test if something is missing; fails instead when CI is set. */
void need(bool present, const char *what);
void need_program(const char *name);
bool have_program(const char *name);
/* Whether LIBAM_TEST_ALL is set, as by "./quickstart.sh test --all". */
bool testing_all(void);
/* Skips the test unless testing_all(). */
void heavy(void);
/* Whether LIBAM_TEST_LONG is set, as by "./quickstart.sh test --long". It implies testing_all(). */
bool testing_long(void);
/* Skips the test unless testing_long(). */
void lengthy(void);
/* A count for each of the three depths of testing. */
int repeats(int quick, int all, int full);

#endif
