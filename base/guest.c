#include "base/guest.h"

#include "base/error.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t length_of(char *const *list)
{
    size_t length = 0;
    while (list && list[length])
        length++;
    return length;
}

/* getenv takes the first match. Another thread may still be inside it later, so this is kept. */
static char **environment_with(char *const *defaults)
{
    static char **kept;
    size_t count = length_of(environ), added = length_of(defaults) + 1;
    char **entries = reallocarray(kept, count + added, sizeof *entries);
    if (!entries)
        return NULL;
    for (size_t i = 0; i < count; i++)
        entries[i] = environ[i];
    memcpy(entries + count, defaults, added * sizeof *entries);
    return kept = entries;
}

/* Its threads inherit the mask, and so never take a signal meant for the caller. */
static int start_masked(int (*start)(void *user), void *user)
{
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    int status = start(user);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return status;
}

int ami_start_as_guest(char *const *defaults, int (*start)(void *user), void *user)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    char **callers = environ, **ours = environment_with(defaults);
    int status;
    if (ours) {
        environ = ours;
        status = start_masked(start, user);
        environ = callers;
    } else {
        status = ami_fail_errno("allocating an environment");
    }
    pthread_mutex_unlock(&lock);
    return status;
}
