#include "cli/shared.h"

#include <stdlib.h>

static shared_t share(const job_t *job, void *base, am_mem_t *mem)
{
    shared_t shared = {base, mem, job_alloc((size_t)job->ranks, sizeof(am_remote_t *))};
    must(am_mem_share(job->am, mem, shared.remotes));
    return shared;
}

shared_t shared_create(const job_t *job, size_t size)
{
    void *base;
    am_mem_t *mem;
    must(am_mem_alloc(job->am, size ? size : 1, &base, &mem));
    return share(job, base, mem);
}

shared_t shared_register(const job_t *job, void *base, size_t size)
{
    am_mem_t *mem;
    must(am_mem_register(job->am, base, size ? size : 1, &mem));
    return share(job, base, mem);
}

bool shared_is_networked(const job_t *job, const shared_t *shared)
{
    bool unmapped = false;
    for (int rank = 0; rank < job->ranks; rank++) {
        am_remote_info_t info;
        must(am_remote_info(shared->remotes[rank], &info));
        unmapped |= !info.address;
    }
    return job_reduce(job, unmapped, AM_OR);
}

void shared_free(const job_t *job, shared_t *shared)
{
    for (int rank = 0; rank < job->ranks; rank++)
        must(am_remote_release(job->am, shared->remotes[rank]));
    must(am_barrier(job->am)); /* peers finish with memory before its owner releases it */
    must(am_mem_release(job->am, shared->mem));
    free(shared->remotes);
}
