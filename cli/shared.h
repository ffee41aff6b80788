/* Memory on every rank that any rank can get from. */
#ifndef CLI_SHARED_H
#define CLI_SHARED_H

#include "cli/job.h"

typedef struct shared {
    void *base; /* this rank's part */
    am_mem_t *mem;
    am_remote_t **remotes; /* one for each rank */
} shared_t;

/* All are collective. Sizes may differ between ranks, and may be 0. */
shared_t shared_create(const job_t *job, size_t size); /* zeroed */
/* Shares memory that the caller has, and keeps. */
shared_t shared_register(const job_t *job, void *base, size_t size);
/* Whether any rank cannot map some part. */
bool shared_is_networked(const job_t *job, const shared_t *shared);
void shared_free(const job_t *job, shared_t *shared);

#endif
