/* Sets up the thread mode, and starts the threads that the settings ask for. */
#include "am/progress/threads.h"

#include "base/topology.h"

#include <errno.h>
#include <signal.h>

static void *make_progress(void *argument)
{
    am_t *am = argument;
    struct wait wait = {.background = true};
    ami_bind_to_spare_cpus(&am->addresses.taken_cpus);
    lock(am);
    while (!am->threads->stopping)
        ami_wait_step(am, &wait);
    unlock(am);
    return NULL;
}

static int start_thread(am_t *am, struct own_thread *thread, void *(*run)(void *), const char *what)
{
    /* The thread inherits the mask, and so never takes one of the program's signals. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = pthread_create(&thread->id, NULL, run, am);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    thread->running = error == 0;
    errno = error;
    return error ? ami_fail_errno(what) : AM_OK;
}

static void join_thread(struct own_thread *thread)
{
    if (thread->running)
        pthread_join(thread->id, NULL);
    thread->running = false;
}

int ami_threads_create(am_t *am)
{
    am->threads = malloc(sizeof *am->threads);
    if (!am->threads)
        return ami_fail_errno("allocating the lock");
    *am->threads = (struct threads){.mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP,
                                    .turnstile = PTHREAD_MUTEX_INITIALIZER,
                                    .changed = PTHREAD_COND_INITIALIZER};
    sem_init(&am->threads->watchdog_stop, 0, 0);
    ami_lock_reset(am, false);
    return AM_OK;
}

int ami_threads_start(am_t *am)
{
    struct threads *threads = am->threads;
    allow_fast_paths(am, true);
    ami_lock_reset(am, am->settings.threads != THREADS_SINGLE);
    int status = AM_OK;
    if (am->settings.watchdog_s)
        status = start_thread(am, &threads->watchdog, ami_watch_callbacks, "starting the watchdog");
    if (status == AM_OK && am->settings.threads == THREADS_PROGRESS)
        status =
            start_thread(am, &threads->progress, make_progress, "starting the progress thread");
    return status;
}

void ami_threads_stop(am_t *am)
{
    struct threads *threads = am->threads;
    if (threads->progress.running) {
        lock(am);
        threads->stopping = true;
        note_progress(am);
        unlock(am);
    }
    join_thread(&threads->progress);
    am->sleep.delegated = false;
    ami_lock_reset(am, false);
}

void ami_threads_destroy(am_t *am)
{
    struct threads *threads = am->threads;
    if (!threads)
        return;
    ami_threads_stop(am);
    sem_post(&threads->watchdog_stop);
    join_thread(&threads->watchdog);
    sem_destroy(&threads->watchdog_stop);
    pthread_cond_destroy(&threads->changed);
    pthread_mutex_destroy(&threads->turnstile);
    pthread_mutex_destroy(&threads->mutex);
    FREE_CHAIN(threads->biases, next);
    free(threads);
}
