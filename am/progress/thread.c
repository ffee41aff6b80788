/* Sets up the thread mode, and runs the progress thread. */
#include "am/progress/threads.h"

#include "base/topology.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *make_progress(void *argument)
{
    am_t *am = argument;
    struct wait wait = {.background = true};
    ami_bind_to_spare_cpus(&am->addresses.taken_cpus);
    ami_lock(am);
    while (!am->threads->stopping)
        ami_wait_step(am, &wait);
    ami_unlock(am);
    return NULL;
}

static int start_progress_thread(am_t *am)
{
    /* The thread inherits the mask, and so never takes one of the program's signals. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = pthread_create(&am->threads->progress, NULL, make_progress, am);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    am->threads->running = error == 0;
    errno = error;
    return error ? ami_fail_errno("starting the progress thread") : AM_OK;
}

int ami_threads_create(am_t *am)
{
    allow_fast_paths(am, am->settings.threads == THREADS_SINGLE && !am->observer);
    am->guarded = am->observer;
    if (am->settings.threads == THREADS_SINGLE)
        return AM_OK;
    am->threads = malloc(sizeof *am->threads);
    if (!am->threads)
        return ami_fail_errno("allocating the lock");
    *am->threads =
        (struct threads){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

    am->guarded = true;
    am->threads->may_bias =
        am->settings.threads == THREADS_SHARED && !am->observer &&
        syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
    return am->settings.threads == THREADS_PROGRESS ? start_progress_thread(am) : AM_OK;
}

void ami_threads_destroy(am_t *am)
{
    struct threads *threads = am->threads;
    if (!threads)
        return;
    if (threads->running) {
        ami_lock(am);
        threads->stopping = true;
        note_progress(am);
        ami_unlock(am);
        pthread_join(threads->progress, NULL);
    }
    pthread_cond_destroy(&threads->changed);
    pthread_mutex_destroy(&threads->lock);
    am->bias = NULL;
    am->sleep.lent = false;
    FREE_CHAIN(threads->biases, next);
    free(threads);
    am->threads = NULL;
}
