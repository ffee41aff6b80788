/* What belongs to the program, and a good guest leaves as it found it. */
#ifndef TESTS_CONFORMANCE_HABITS_H
#define TESTS_CONFORMANCE_HABITS_H

#include <sched.h>
#include <signal.h>
#include <stdbool.h>

struct habits {
    void (*handlers[SIGSYS + 1])(int);
    bool blocked[SIGSYS + 1];
    stack_t signal_stack;
    cpu_set_t cpus;
    char **environment;
    size_t variables;
    char code[3][16]; /* UCX hooks a function by overwriting its start */
};

struct habits observe_habits(void);
void check_habits_kept(const struct habits *before);

#endif
