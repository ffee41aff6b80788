#include "transport/verbs/library.h"

#include "base/loader.h"

#include <am/am.h>
#include <pthread.h>
#include <stdbool.h>

struct ibv_calls ami_ibv;

static int load(void)
{
#define IBV_SYMBOL(name) {"ibv_" #name, &ami_ibv.name},
    static const struct symbol symbols[] = {{"_ibv_query_gid_ex", &ami_ibv.query_gid_ex},
                                            IBV_CALLS(IBV_SYMBOL)};
    int status = ami_load_library(VERBS_LIBDIR, "libibverbs.so.1", symbols,
                                  sizeof symbols / sizeof *symbols);
    /*
     * Before Linux 5.13 a fork could part the parent from its pinned pages. This fails only if the
     * program has registered memory already, and then the choice was the program's.
     */
    if (status == AM_OK && ami_ibv.is_fork_initialized() == IBV_FORK_DISABLED)
        ami_ibv.fork_init();
    return status;
}

int ami_verbs_load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    int status = loaded ? AM_OK : load();
    loaded = status == AM_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
