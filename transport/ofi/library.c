#include "transport/ofi/library.h"

#include "base/error.h"
#include "base/guest.h"
#include "base/loader.h"

#include <am/am.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

struct fi_calls ami_fi;

struct start {
    int (*run)(void *user);
    void *user;
};

static char universe[32];

static char *const defaults[] = {
    universe,
    /* A cache of registrations hooks mmap and malloc, and keeps a released key working. */
    "FI_MR_CACHE_MONITOR=disabled",
    "FI_MR_CACHE_MAX_COUNT=0",
    "FI_AV_REMOVE_CLEANUP=1", /* see ami_ofi_renew_transfers */
    "IPATH_NO_BACKTRACE=1",   /* a library that libfabric may link takes signals as it loads */
    "HFI_NO_CPUAFFINITY=1",
    "PSM3_NO_CPUAFFINITY=1",
    "PSM2_RCVTHREAD=0",
    "PSM3_RCVTHREAD=0",
    "FI_EFA_FORK_SAFE=1",
    "FI_EFA_ENABLE_SHM_TRANSFER=0", /* which leaves files behind, and has no descriptor */
    "FI_OFI_RXM_ENABLE_PASSTHRU=1", /* over TCP, a large message then needs no handshake */
    "FI_OFI_RXM_USE_SRX=1",         /* else it sends credits, and a late one crashes fi_close */
    "FI_TCP_STAGING_SBUF_SIZE=0",   /* or a send completes before the kernel has it */
    "FI_NET_STAGING_SBUF_SIZE=0",
    NULL,
};

static int load_and_start(void *user)
{
#define FI_SYMBOL(name) {"fi_" #name, &ami_fi.name},
    static const struct symbol symbols[] = {FI_CALLS(FI_SYMBOL)};
    static int loading = AM_AGAIN;
    const struct start *start = user;
    if (loading != AM_OK)
        loading = ami_load_library(OFI_LIBDIR, "libfabric.so.1", symbols,
                                   sizeof symbols / sizeof *symbols);
    return loading == AM_OK ? start->run(start->user) : loading;
}

/* opx and psm3 take these whatever they are told. */
static int start_keeping_signals(void *user)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
    struct sigaction actions[sizeof signals / sizeof *signals], now;
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], NULL, &actions[i]);
    int status = load_and_start(user);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (sigaction(signals[i], NULL, &now) == 0 && now.sa_handler != actions[i].sa_handler)
            sigaction(signals[i], &actions[i], NULL);
    return status;
}

int ami_ofi_start(int ranks, int (*start)(void *user), void *user)
{
    /* ofi_rxm's queue is in proportion to this, which libfabric reads once. Its own is 1024. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!*universe)
        snprintf(universe, sizeof universe, "FI_UNIVERSE_SIZE=%d",
                 ranks < 1000 ? ranks + 24 : 1024);
    pthread_mutex_unlock(&lock);
    return ami_start_as_guest(defaults, start_keeping_signals, &(struct start){start, user});
}

int ami_ofi_fail(const char *what, long error)
{
    const char *why = ami_fi.strerror((int)-error);
    if (error == -FI_EMFILE)
        return ami_fail(AM_ERR_LIMIT, "ofi: cannot %s: %s; raise the limit with 'ulimit -n'", what,
                        why);
    if (error == -FI_ENOMEM)
        return ami_fail(AM_ERR_NOMEM, "ofi: cannot %s: %s; an adapter needs 'ulimit -l' raised",
                        what, why);
    return ami_fail(AM_ERR_SYSTEM, "ofi: cannot %s: %s; FI_LOG_LEVEL=warn may say more", what, why);
}
