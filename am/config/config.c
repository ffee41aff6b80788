/* The table of settings, and where their values come from. */
#include "am/config/config.h"

#include "am/config/setting.h"
#include "transport/table.h"

#include <string.h>
#include <unistd.h>

#define PREFIX "AM_"
#define MIB ((size_t)1 << 20)
#define TIB ((size_t)1 << 40)

static const char *const thread_modes[] = {"single", "shared", "progress", NULL};
static const char *const kept_events[] = {"first", "latest", NULL};

enum source { FROM_DEFAULT, FROM_TUNING, FROM_ENVIRONMENT, FROM_PROGRAM };
static const char *const source_names[] = {"default", "tuning file", "environment", "program"};

#define FIELD(name) offsetof(struct settings, name)

static const struct setting table[] = {
    {"AM_TRANSPORT", FIELD(transports), CHOICES, .shared = true, .automatic = true, "auto",
     .words = ami_transport_names, "the routes that may be used: a list of " TRANSPORT_NAMES_TEXT},
    {"AM_THREADS", FIELD(threads), CHOICE, .default_value = "single", .words = thread_modes,
     "single; shared (any thread may call); progress (shared, with a thread that polls)"},
    {"AM_BATCH_SIZE", FIELD(batch_size), BYTES, .default_value = "16K", 256, MIB,
     .help = "a batch leaves when it is this full"},
    {"AM_WINDOW", FIELD(window), BYTES, .default_value = "256K", 4 * KIB, 1024 * MIB,
     .help = "a queue longer than this slows the ranks that cause it"},
    {"AM_BACKLOG_LIMIT", FIELD(backlog_limit), BYTES, .default_value = "1G", 4 * KIB, TIB,
     .help = "handlers' sends fail while this much waits to leave"},
    {"AM_HELD_LIMIT", FIELD(held_limit), BYTES, .default_value = "64M", 0, TIB,
     .help = "messages for unregistered names are discarded while this much is held"},
    {"AM_ZCOPY_SIZE", FIELD(zcopy_size), BYTES, .default_value = "16K", KIB, TIB,
     .help = "am_send_zc uses rendezvous from this size on; below it, a copy is faster"},
    {"AM_SPIN_US", FIELD(spin_us), NUMBER, .default_value = "1000", 0, 1000000000,
     .help = "microseconds that a wait polls before it sleeps"},
    {"AM_POLL_US", FIELD(poll_us), NUMBER, .default_value = "1000", 0, 1000000000,
     .help = "microseconds after which a poll leaves further messages for the next; 0 is never"},
    {"AM_TIMEOUT", FIELD(transport.timeout_s), NUMBER, .default_value = "30", 1, 86400,
     .help = "seconds until a peer that the network cannot reach is dead"},
    {"AM_INIT_TIMEOUT", FIELD(init_timeout_s), NUMBER, .default_value = "1800", 0, 1000000000,
     .help = "seconds that am_init waits for the other ranks to call it; 0 is for ever"},
    {"AM_CONNECT_LIMIT", FIELD(connect_limit), NUMBER, .shared = true, .default_value = "32", 0,
     1000000, .help = "jobs of up to this many ranks connect at start-up, others on first use"},
    {"AM_QUORUM", FIELD(quorum), CHOICE, .default_value = "yes", .words = ami_no_yes,
     "whether an agreement needs more members than have only fallen silent"},
    {"AM_COLL_EAGER_SIZE", FIELD(eager_size), BYTES, .shared = true, .default_value = "32K", KIB,
     16 * MIB, .help = "a collective's larger messages may wait until their receiver is ready"},
    {"AM_COLL_WHOLE_SIZE", FIELD(whole_size), BYTES, .shared = true, .default_value = "32K", KIB,
     TIB, .help = "a collective's data up to this size is never split among the team"},
    {"AM_COLL_SPLIT_SIZE", FIELD(split_size), BYTES, .shared = true, .default_value = "4K", 64, TIB,
     .help = "larger data is split among a team if each member gets this much"},
    {"AM_COLL_BRUCK_SIZE", FIELD(bruck_size), BYTES, .shared = true, .default_value = "256", 0, MIB,
     .help = "am_alltoall forwards blocks up to this size, to send fewer messages"},
    {"AM_COLL_LEADERS", FIELD(leaders), CHOICE, .shared = true, .default_value = "yes",
     .words = ami_no_yes, "whether small collectives cross the network by one rank of each host"},
    TRANSPORT_SETTING_ROWS,
    {"AM_WATCHDOG", FIELD(watchdog_s), NUMBER, .default_value = "0", 0, 1000000,
     .help = "seconds after which a rank that waits prints what for; 0 is never"},
    {"AM_COUNTERS", FIELD(counters), CHOICE, .default_value = "no", .words = ami_no_yes,
     "whether to count for am_stats, as AM_STATS and AM_TRACE also do"},
    {"AM_STATS", FIELD(stats), CHOICE, .shared = true, .default_value = "no", .words = ami_no_yes,
     "whether am_finalize prints a summary of the job"},
    {"AM_TRACE", FIELD(trace), PATH, .default_value = "",
     .help = "a directory in which each rank records its events, for am-trace"},
    {"AM_TRACE_LIMIT", FIELD(trace_limit), BYTES, .default_value = "64M", 256 * KIB, TIB / 128,
     .help = "the most that a rank's trace may take"},
    {"AM_TRACE_KEEP", FIELD(trace_keep), CHOICE, .default_value = "first", .words = kept_events,
     "first or latest: the events that a trace keeps once it is that large"},
    {"AM_TUNING", FIELD(tuning), PATH, .default_value = "",
     .help = "a file from am-tune, whose values replace the defaults"},
};

#define SETTING_COUNT (sizeof table / sizeof *table)
_Static_assert(SETTING_COUNT <= SETTINGS_MAX, "raise SETTINGS_MAX");

static const struct setting *nearest_setting(const char *name, size_t length, size_t *edits)
{
    const struct setting *nearest = table;
    *edits = SIZE_MAX;
    for (const struct setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        size_t these = ami_edits(name, length, setting->name + strlen(PREFIX));
        if (these < *edits) {
            *edits = these;
            nearest = setting;
        }
    }
    return nearest;
}

static int find_setting(const char *name, const struct setting **setting)
{
    const char *bare = name + (strncasecmp(name, PREFIX, strlen(PREFIX)) ? 0 : strlen(PREFIX));
    size_t edits;
    *setting = nearest_setting(bare, strlen(bare), &edits);
    return edits ? ami_fail(AM_ERR_CONFIG, "'%.64s' is not a setting; did you mean %s?", name,
                            (*setting)->name)
                 : AM_OK;
}

static void *field_of(const struct settings *settings, const struct setting *setting)
{
    return (char *)settings + setting->offset;
}

/* A value is checked even where one from a stronger source stays. */
static int assign(am_config_t *config, const struct setting *setting, const char *typed,
                  enum source source)
{
    union value value;
    int status = ami_setting_parse(setting, typed, &value);
    if (status < 0 || source < config->sources[setting - table])
        return status;
    config->sources[setting - table] = source;
    memcpy(field_of(&config->settings, setting), &value, value_size(setting));
    return AM_OK;
}

/* Automake and others use the prefix too, so only a near miss counts as a mistake. */
static int read_variable(am_config_t *config, const char *variable)
{
    const char *name = variable + strlen(PREFIX);
    size_t length = strcspn(name, "="), edits;
    const struct setting *setting = nearest_setting(name, length, &edits);
    if (edits == 0)
        return assign(config, setting, name + length + (name[length] == '='), FROM_ENVIRONMENT);
    if (edits > (length < 6 ? 1U : 2U))
        return AM_OK;
    return ami_fail(AM_ERR_CONFIG, "%s%.*s is not a setting; did you mean %s?", PREFIX, (int)length,
                    name, setting->name);
}

/* Takes a line of the tuning file, unless the environment or the program has set that value. */
static int tune(am_config_t *config, const char *name, const char *value)
{
    const struct setting *setting;
    int status = find_setting(name, &setting);
    if (status < 0)
        return status;
    if (setting->offset == FIELD(tuning) || config->tuned[setting - table])
        return ami_fail(AM_ERR_CONFIG, "%s is set already", setting->name);
    config->tuned[setting - table] = true;
    return assign(config, setting, value, FROM_TUNING);
}

/* Sets all that neither the environment nor the program has: to defaults, then from the file. */
static int fill_in(am_config_t *config)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (config->sources[i] == FROM_TUNING)
            config->sources[i] = FROM_DEFAULT;
        config->tuned[i] = false;
        assign(config, &table[i], "", FROM_DEFAULT);
    }
    return *config->settings.tuning ? ami_read_tuning_file(config, tune) : AM_OK;
}

int ami_config_resolve(const am_config_t *given, am_config_t *config)
{
    *config = given ? *given : (am_config_t){0};
    if (given)
        return AM_OK;
    int status = fill_in(config);
    for (char **variable = environ; variable && *variable && status == AM_OK; variable++)
        if (strncmp(*variable, PREFIX, strlen(PREFIX)) == 0)
            status = read_variable(config, *variable);
    return status < 0 ? status : fill_in(config);
}

void ami_config_list_shared(const struct settings *settings, size_t values[SHARED_SETTINGS_MAX])
{
    for (size_t i = 0, count = 0; i < SETTING_COUNT && count < SHARED_SETTINGS_MAX; i++)
        if (table[i].shared)
            memcpy(&values[count++], field_of(settings, &table[i]), sizeof *values);
}

int ami_config_check_shared(const struct settings *settings, int rank, const size_t *values,
                            int other_rank)
{
    for (const struct setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        if (!setting->shared || memcmp(field_of(settings, setting), values++, sizeof *values) == 0)
            continue;
        char ours[SETTING_TEXT_MAX], theirs[SETTING_TEXT_MAX];
        ami_setting_format(setting, field_of(settings, setting), ours);
        ami_setting_format(setting, values - 1, theirs);
        return ami_fail(AM_ERR_CONFIG,
                        "rank %d has %s=%s, and rank %d has %s; this must be equal on all ranks",
                        other_rank, setting->name, theirs, rank, ours);
    }
    return AM_OK;
}

int am_config_create(am_config_t **config, const am_config_t *base)
{
    if (!config)
        return ami_fail(AM_ERR_ARG, "am_config_create: config is NULL");
    *config = malloc(sizeof **config);
    if (!*config)
        return ami_fail_errno("am_config_create");
    int status = ami_config_resolve(base, *config);
    if (status < 0) {
        free(*config);
        *config = NULL;
    }
    return status;
}

void am_config_destroy(am_config_t *config)
{
    free(config);
}

int am_config_set(am_config_t *config, const char *name, const char *value)
{
    if (!config || !name || !value)
        return ami_fail(AM_ERR_ARG, "am_config_set: config, name or value is NULL");
    const struct setting *setting;
    am_config_t changed = *config;
    int status = find_setting(name, &setting);
    if (status == AM_OK)
        status = assign(&changed, setting, value, FROM_PROGRAM);
    if (status == AM_OK && setting->offset == FIELD(tuning))
        status = fill_in(&changed);
    if (status == AM_OK)
        *config = changed;
    return status;
}

int am_config_set_allgather(am_config_t *config, int rank, int size, am_allgather_t *allgather,
                            void *user)
{
    if (!config || !allgather)
        return ami_fail(AM_ERR_ARG, "am_config_set_allgather: config or allgather is NULL");
    if (rank < 0 || rank >= size)
        return ami_fail(AM_ERR_ARG,
                        "am_config_set_allgather: there is no rank %d among %d (am_init_mpi needs "
                        "a running MPI and an intracommunicator)",
                        rank, size);
    config->boot = (struct caller_boot){rank, size, allgather, user};
    return AM_OK;
}

int am_setting_info(const am_config_t *config, int index, am_setting_info_t *info)
{
    if (!info || index < 0)
        return ami_fail(AM_ERR_ARG, "am_setting_info: info is NULL or index is negative");
    if ((size_t)index >= SETTING_COUNT)
        return 0;
    am_config_t resolved;
    int status = ami_config_resolve(config, &resolved);
    if (status < 0)
        return status;
    const struct setting *setting = &table[index];
    *info = (am_setting_info_t){.name = setting->name,
                                .help = setting->help,
                                .default_value = setting->default_value,
                                .source = source_names[resolved.sources[index]]};
    ami_setting_format(setting, field_of(&resolved.settings, setting), info->value);
    return 1;
}
