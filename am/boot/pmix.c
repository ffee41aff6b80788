/*
 * The PMIx client: Open MPI's mpirun, 'srun --mpi=pmix' and jsrun. Structures are filled by hand,
 * because the macros of newer headers call into the library, which is not linked.
 */
#include "am/boot/launcher.h"
#include "base/loader.h"

#include <errno.h>
#include <pmix.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define PMIX_CALLS(X)                                                                              \
    X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence_nb) X(Get) X(Error_string)
#define DECLARE(name) __typeof__(PMIx_##name) *(name);
#define RESOLVE(name) {"PMIx_" #name, &pmix.name},

static struct {
    PMIX_CALLS(DECLARE)
    pmix_proc_t self;
    sem_t fence_ended;
    pmix_status_t fence_result;
    bool late; /* a fence is still open, so PMIx is not used again */
} pmix;

static int load_pmix(void)
{
    const struct symbol symbols[] = {PMIX_CALLS(RESOLVE)};
    return ami_load_library(AM_PMIX_LIBDIR, "libpmix.so.2", symbols,
                            sizeof symbols / sizeof *symbols);
}

/* PMIx starts a thread, which must not receive the signals that are meant for the program. */
static pmix_status_t init_with_signals_blocked(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pmix_status_t result = pmix.Init(&pmix.self, NULL, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

static pmix_status_t get_value(pmix_rank_t rank, const pmix_key_t key, pmix_value_t **value)
{
    pmix_proc_t owner = pmix.self;
    owner.rank = rank;
    return pmix.Get(&owner, key, NULL, 0, value);
}

static pmix_status_t learn_job_size(int *size)
{
    /* Without a server, some versions succeed and make up a job of one. */
    const char *job = getenv("PMIX_NAMESPACE");
    if (!job || strcmp(job, pmix.self.nspace) != 0)
        return PMIX_ERR_UNREACH;
    pmix_value_t *value;
    pmix_status_t result = get_value(PMIX_RANK_WILDCARD, (pmix_key_t){PMIX_JOB_SIZE}, &value);
    if (result != PMIX_SUCCESS)
        return result;
    *size = (int)value->data.uint32;
    free(value);
    return PMIX_SUCCESS;
}

/* A namespace's name is unique only for its server, so the server's addresses count too. */
static uint64_t hash_identity(void)
{
    static const char *const parts[] = {"PMIX_RANK=", "PMIX_NAMESPACE=", "PMIX_SERVER_URI"};
    uint64_t sum = 0;
    for (char **variable = environ; *variable; variable++) {
        uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
        for (const char *at = *variable; *at; at++)
            hash = (hash ^ (unsigned char)*at) * 0x100000001b3U;
        for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
            sum += strncmp(*variable, parts[i], strlen(parts[i])) == 0 ? hash : 0;
    }
    return sum;
}

/*
 * A server admits any number of processes as one rank, and then waits for ever in a fence. So the
 * first binds an abstract name for the rank. Returns that socket, or -1 and EADDRINUSE to others.
 */
static int claim_rank(void)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "libam-rank-%016llx",
             (unsigned long long)hash_identity());
    int claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (claim < 0 || bind(claim, (const struct sockaddr *)&name, sizeof name) == 0)
        return claim;
    int cause = errno;
    close(claim);
    errno = cause;
    return -1;
}

static bool pmix_is_taken(void)
{
    int claim = claim_rank();
    if (claim >= 0)
        close(claim);
    return claim < 0 && errno == EADDRINUSE;
}

static int pmix_connect(int *rank, int *size)
{
    /* PMIx counts a failed start as a start, and would report success the next time. */
    static pmix_status_t result = PMIX_SUCCESS;
    int status = load_pmix();
    if (status < 0)
        return ami_fail(status, "started by a PMIx launcher, but %s, or use 'srun --mpi=pmi2'",
                        am_last_error());
    static int claim = -1; /* kept for the life of the process */
    if (claim < 0 && (claim = claim_rank()) < 0 && errno == EADDRINUSE)
        return ami_fail(AM_ERR_CONFIG,
                        "another process has joined as this rank, and this one only inherited its "
                        "PMIX_RANK; start it with 'amrun -n 1' to run it alone");
    if (result == PMIX_SUCCESS)
        result = init_with_signals_blocked();
    if (result == PMIX_SUCCESS)
        result = learn_job_size(size);
    if (result != PMIX_SUCCESS)
        return ami_fail(AM_ERR_CONFIG,
                        "PMIX_RANK is set, but the PMIx server cannot be joined (%s); configure "
                        "libam --with-pmix=DIR of the launcher's PMIx, use 'srun --mpi=pmi2' or "
                        "am_init_mpi, or unset PMIX_RANK to run alone",
                        pmix.Error_string(result));
    *rank = (int)pmix.self.rank;
    sem_init(&pmix.fence_ended, 0, 0);
    return AM_OK;
}

/*
 * It is long on purpose. PMIx 4.2's shared-memory store corrupts itself when a key and its value
 * together are exactly as long as its end-of-data marker, which is 31 bytes or fewer.
 */
static const char *name_key(unsigned key, pmix_key_t name)
{
    snprintf(name, sizeof(pmix_key_t), "libam.start-up.exchange.value.%u", key);
    return name;
}

static int pmix_put(unsigned key, const void *bytes, size_t size)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)bytes, size}};
    if (pmix.late)
        return ami_fail(AM_ERR_CONFIG, "PMIx cannot be used again after AM_INIT_TIMEOUT ran out");
    pmix_status_t result = pmix.Put(PMIX_GLOBAL, name_key(key, (pmix_key_t){0}), &value);
    if (result == PMIX_SUCCESS)
        result = pmix.Commit();
    if (result != PMIX_SUCCESS)
        return ami_fail(AM_ERR_PEER, "PMIx refused start-up data: %s", pmix.Error_string(result));
    return AM_OK;
}

static void end_fence(pmix_status_t result, void *unused)
{
    (void)unused;
    pmix.fence_result = result;
    sem_post(&pmix.fence_ended);
}

/* The time is kept here, because servers may ignore PMIX_TIMEOUT. */
static int pmix_fence(size_t timeout_s)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_proc_t everyone = pmix.self;
    everyone.rank = PMIX_RANK_WILDCARD;
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += timeout_s ? (time_t)timeout_s : INT32_MAX;
    pmix_status_t result = pmix.Fence_nb(&everyone, 1, &collect, 1, end_fence, NULL);
    if (result == PMIX_SUCCESS) {
        while (sem_clockwait(&pmix.fence_ended, CLOCK_MONOTONIC, &deadline) != 0)
            if ((pmix.late = errno != EINTR))
                return fail_late(timeout_s);
        result = pmix.fence_result;
    }
    if (result != PMIX_SUCCESS && result != PMIX_OPERATION_SUCCEEDED)
        return ami_fail(AM_ERR_PEER, "a rank or the launcher left during start-up: PMIx says %s",
                        pmix.Error_string(result));
    return AM_OK;
}

static int pmix_get(int rank, unsigned key, void *bytes, size_t size)
{
    pmix_value_t *value;
    pmix_status_t result = get_value((pmix_rank_t)rank, name_key(key, (pmix_key_t){0}), &value);
    if (result != PMIX_SUCCESS)
        return ami_fail(AM_ERR_PEER, "no start-up data from rank %d: PMIx says %s", rank,
                        pmix.Error_string(result));
    bool is_bytes = value->type == PMIX_BYTE_OBJECT;
    bool fits = is_bytes && value->data.bo.size == size;
    if (fits)
        memcpy(bytes, value->data.bo.bytes, size);
    if (is_bytes)
        free(value->data.bo.bytes);
    free(value);
    return fits ? AM_OK : fail_malformed(rank);
}

static void pmix_finalize(void)
{
    if (!pmix.late)
        pmix.Finalize(NULL, 0);
}

/* PMIx counts its starts, so another does no harm to MPI's or to ours. */
static bool pmix_abort(int status)
{
    return load_pmix() == AM_OK && init_with_signals_blocked() == PMIX_SUCCESS &&
           pmix.Abort(status, "am_abort was called", NULL, 0) == PMIX_SUCCESS;
}

/* No flags: a key that several ranks have put is not reliably found under PMIX_RANK_UNDEF. */
const struct launcher ami_pmix = {
    .is_taken = pmix_is_taken,
    .connect = pmix_connect,
    .put = pmix_put,
    .fence = pmix_fence,
    .get = pmix_get,
    .finalize = pmix_finalize,
    .abort = pmix_abort,
};
