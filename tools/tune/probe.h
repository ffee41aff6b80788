/* Times bursts of messages between two ranks. The sender acts, and the other waits in libam. */
#ifndef TOOLS_TUNE_PROBE_H
#define TOOLS_TUNE_PROBE_H

#include "cli/job.h"
#include "tools/tune/sizes.h"

#define PROBE_BUFFER_SIZE (4 * MIB)

enum call {
    CALL_SEND,
    CALL_BATCH,
    CALL_LEND,            /* am_send_zc from am_mem_alloc memory */
    CALL_LEND_REGISTERED, /* and from am_mem_register memory */
    CALL_PUT,
    CALL_GET,
};

/* count calls of size bytes each, and then the wait until all are in a user's buffer. */
struct burst {
    enum call call;
    int to;
    size_t size, count;
    bool fresh;   /* write each message before sending it, as programs do */
    double delay; /* seconds that the receiver computes before it answers */
};

struct probe {
    job_t job;
    char *out, *in, *registered;
    am_mem_t *out_memory, *in_memory, *registered_memory;
    am_id_t plan_id, data_id, answer_id;
    struct burst plan; /* of the rank that sends to this one */
    size_t arrived;
    am_counter_t pending;
    am_remote_t *remote; /* the buffer of the last rank put to or got from */
    int remote_rank;
};

/* Collective. Joins the job once more, with the given settings. */
struct probe *probe_open(const am_config_t *config);
void probe_close(struct probe *probe);
/* Collective. After it, the ranks may turn to another probe and stop polling this one. */
void probe_rest(const struct probe *probe);

/* Repeats the burst for about that many seconds, and returns the mean time of one. */
double probe_time(struct probe *probe, const struct burst *burst, double seconds);
/* The one-way time of the smallest message, and the bytes a second of large ones. */
double probe_latency(struct probe *probe, int to, double seconds);
double probe_bandwidth(struct probe *probe, int to, double seconds);

#endif
