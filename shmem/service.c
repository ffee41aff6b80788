/*
 * Progress. While the program waits, it serves other PEs itself. While it computes, a thread does.
 *
 * libam's own progress thread would poll beside the program, on the same core, and break up its
 * batches. This one naps for as long as the program keeps calling, and otherwise sleeps until
 * something arrives.
 */
#include "shmem/network.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define NAP_MS 1
#define NAP_WITHOUT_MESSAGES_MS 100 /* then it only looks for deaths and the program's messages */
#define LOOKS_FOR_A_STREAM 4
#define SPINS_BEFORE_POLLING 256

_Alignas(64) _Atomic enum presence amsh_presence;

static struct {
    pthread_t thread;
    int stop_fd;
} service;

/* Returns false when it is time to stop. A negative fd is not watched. */
static bool rest(int fd, int timeout_ms)
{
    struct pollfd watched[] = {{service.stop_fd, POLLIN, 0}, {fd, POLLIN, 0}};
    poll(watched, 2, timeout_ms);
    return !watched[0].revents;
}

static void *serve(void *unused)
{
    const char *call = "between calls";
    unsigned long sent = 0;
    unsigned looks_with_sends = 0;
    for (int fd = -1, timeout_ms = NAP_MS; rest(fd, timeout_ms);) {
        fd = -1;
        timeout_ms = uses_messages() ? NAP_MS : NAP_WITHOUT_MESSAGES_MS;
        enum presence presence = VISITED;
        atomic_compare_exchange_strong(&amsh_presence, &presence, ABSENT);
        if (presence == WAITING)
            continue;
        looks_with_sends = sent == amsh_requests_sent() ? 0 : looks_with_sends + 1;
        sent = amsh_requests_sent();
        require_ok(call, am_poll(amsh_job.am));
        if (presence == VISITED || looks_with_sends >= LOOKS_FOR_A_STREAM) {
            require_ok(call, am_poll(amsh_job.am)); /* sends a batch that has stopped growing */
            continue;
        }
        int status = am_arm(amsh_job.am, &fd);
        timeout_ms = status == AM_AGAIN ? 0 : -1;
        require_ok(call, status == AM_AGAIN ? AM_OK : status);
    }
    return unused;
}

void amsh_service_start(const char *call)
{
    service.stop_fd = eventfd(0, EFD_CLOEXEC);
    if (service.stop_fd < 0)
        amsh_fail(call, "cannot create a descriptor: %m");
    /* The thread inherits the mask, and so never takes one of the program's signals. */
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    int error = pthread_create(&service.thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    errno = error;
    if (error)
        amsh_fail(call, "cannot start a thread: %m");
}

void amsh_service_stop(void)
{
    eventfd_write(service.stop_fd, 1);
    if (!pthread_equal(service.thread, pthread_self())) /* a handler may have called exit */
        pthread_join(service.thread, NULL);
    close(service.stop_fd);
}

void amsh_wait(const char *call, am_condition_t *holds, void *user)
{
    for (int spins = uses_messages() ? 1 : SPINS_BEFORE_POLLING; spins; spins--)
        if (holds(user))
            return;
    AWAIT(call, am_wait_until(amsh_job.am, holds, user, -1));
}

void amsh_poll(const char *call)
{
    AWAIT(call, am_poll(amsh_job.am));
}
