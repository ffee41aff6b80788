/* Settings. config.c has the one table that defines them. */
#ifndef AM_CONFIG_CONFIG_H
#define AM_CONFIG_CONFIG_H

#include "am/boot/boot.h"
#include "transport/transport.h"

#include <limits.h>

#define SETTINGS_MAX 48
#define SHARED_SETTINGS_MAX 10 /* with more, the first exchange no longer fits one entry */

enum { THREADS_SINGLE, THREADS_SHARED, THREADS_PROGRESS };

enum { TRACE_KEEP_FIRST, TRACE_KEEP_LATEST };

struct settings {
    size_t transports;
    size_t threads;
    size_t batch_size;
    size_t window;
    size_t backlog_limit;
    size_t held_limit;
    size_t zcopy_size;
    size_t spin_us, poll_us;
    size_t watchdog_s, init_timeout_s;
    size_t connect_limit, quorum;
    size_t eager_size, whole_size, split_size, bruck_size, leaders; /* of collectives */
    struct transport_settings transport;
    size_t counters, stats, trace_limit, trace_keep;
    char tuning[PATH_MAX], trace[PATH_MAX];
};

struct am_config {
    struct settings settings;
    unsigned char sources[SETTINGS_MAX]; /* where each row of the table got its value */
    bool tuned[SETTINGS_MAX];            /* whether the tuning file has named it */
    struct caller_boot boot;
};

/* Copies given, or if that is NULL reads the environment. config is usable even on failure. */
int ami_config_resolve(const am_config_t *given, am_config_t *config);

/* tuning.c. Calls take for each line of the file. */
typedef int tuning_taker_t(am_config_t *config, const char *name, const char *value);
int ami_read_tuning_file(am_config_t *config, tuning_taker_t *take);

/* The values of the settings that all ranks must share, and a check of another rank's list. */
void ami_config_list_shared(const struct settings *settings, size_t values[SHARED_SETTINGS_MAX]);
int ami_config_check_shared(const struct settings *settings, int rank, const size_t *values,
                            int other_rank);

#endif
