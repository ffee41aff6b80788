#include "tests/conformance/habits.h"

#include "tests/conformance/check.h"

#include <dlfcn.h>
#include <unistd.h>

struct habits observe_habits(void)
{
    static const char *const hooked[] = {"mmap", "munmap", "brk"};
    struct habits habits = {.environment = environ};
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction action;
        CHECK(sigaction(number, NULL, &action) == 0);
        habits.handlers[number] = action.sa_handler;
        habits.blocked[number] = sigismember(&mask, number);
    }
    CHECK(sigaltstack(NULL, &habits.signal_stack) == 0);
    CHECK(sched_getaffinity(0, sizeof habits.cpus, &habits.cpus) == 0);
    while (environ[habits.variables])
        habits.variables++;
    for (size_t i = 0; i < LENGTH(hooked); i++)
        memcpy(habits.code[i], dlsym(RTLD_DEFAULT, hooked[i]), sizeof habits.code[i]);
    return habits;
}

void check_habits_kept(const struct habits *before)
{
    struct habits after = observe_habits();
    for (int number = 1; number <= SIGSYS; number++)
        if (after.handlers[number] != before->handlers[number] ||
            after.blocked[number] != before->blocked[number])
            fail(HERE, "the library took signal %d", number);
    CHECK(after.signal_stack.ss_sp == before->signal_stack.ss_sp);
    CHECK(CPU_EQUAL(&after.cpus, &before->cpus));
    CHECK(after.environment == before->environment && after.variables == before->variables);
    CHECK(memcmp(after.code, before->code, sizeof after.code) == 0);
}
