#include "am/config.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "AM_"
#define NAME_MAX_LENGTH 32
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define TIB ((size_t)1 << 40)
#define TUNING_VERSION 1
#define TUNING_SIZE_MAX (64 * KIB)

const char *const ami_transport_names[] = {"shm", "ucx", "verbs", NULL};
static const char *const thread_modes[] = {"single", "shared", "progress", NULL};
static const char *const no_yes[] = {"no", "yes", NULL};

enum source { FROM_DEFAULT, FROM_TUNING, FROM_ENVIRONMENT, FROM_PROGRAM };
static const char *const source_names[] = {"default", "tuning file", "environment", "program"};

struct setting {
    const char *name;
    size_t offset;
    enum { BYTES, NUMBER, CHOICE, CHOICES, TEXT, PATH } type;
    bool shared;    /* all ranks must agree */
    bool automatic; /* "auto" and 0 are allowed, and stored as 0 */
    const char *default_value;
    size_t least, most;
    const char *const *words;
    const char *help;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct setting table[] = {
    {"AM_TRANSPORT", FIELD(transports), CHOICES, .shared = true, .automatic = true, "auto",
     .words = ami_transport_names, "the routes that may be used: a list of shm, ucx and verbs"},
    {"AM_THREADS", FIELD(threads), CHOICE, .default_value = "single", .words = thread_modes,
     "single; shared (any thread may call); progress (shared, with a thread that polls)"},
    {"AM_RING_SIZE", FIELD(transport.ring_size), BYTES, .shared = true, .automatic = true, "auto",
     32 * KIB, 2 * MIB, .help = "shared memory for each pair of ranks that talk"},
    {"AM_BATCH_SIZE", FIELD(batch_size), BYTES, .default_value = "16K", 256, MIB,
     .help = "a batch leaves when it is this full"},
    {"AM_WINDOW", FIELD(window), BYTES, .default_value = "256K", 4 * KIB, 1024 * MIB,
     .help = "a queue longer than this slows the ranks that cause it"},
    {"AM_BACKLOG_LIMIT", FIELD(backlog_limit), BYTES, .default_value = "1G", 4 * KIB, TIB,
     .help = "handlers' sends fail while this much waits to leave"},
    {"AM_HELD_LIMIT", FIELD(held_limit), BYTES, .default_value = "64M", 0, TIB,
     .help = "messages for unregistered names are discarded while this much is held"},
    {"AM_ZCOPY_SIZE", FIELD(zcopy_size), BYTES, .default_value = "16K", KIB, TIB,
     .help = "am_send_zc lends registered memory from this size on; below it, a copy is faster"},
    {"AM_SPIN_US", FIELD(spin_us), NUMBER, .default_value = "1000", 0, 1000000000,
     .help = "microseconds that a wait polls before it sleeps"},
    {"AM_CMA", FIELD(transport.cma), CHOICE, .default_value = "yes", .words = no_yes,
     "whether shm may reach am_mem_register memory with process_vm_readv and _writev"},
    {"AM_TIMEOUT", FIELD(transport.timeout_s), NUMBER, .default_value = "30", 1, 86400,
     .help = "seconds until a peer that the network cannot reach is dead"},
    {"AM_INIT_TIMEOUT", FIELD(init_timeout_s), NUMBER, .default_value = "1800", 0, 1000000000,
     .help = "seconds that am_init waits for the other ranks to call it; 0 is for ever"},
    {"AM_CONNECT_LIMIT", FIELD(connect_limit), NUMBER, .shared = true, .default_value = "64", 0,
     1000000, .help = "jobs of up to this many ranks connect at start-up, others on first use"},
    {"AM_COLL_EAGER_SIZE", FIELD(eager_size), BYTES, .shared = true, .default_value = "32K", KIB,
     16 * MIB, .help = "a collective's larger messages wait until their receiver is ready"},
    {"AM_COLL_WHOLE_SIZE", FIELD(whole_size), BYTES, .shared = true, .default_value = "32K", KIB,
     TIB, .help = "a collective's data up to this size is never split among the team"},
    {"AM_COLL_SPLIT_SIZE", FIELD(split_size), BYTES, .shared = true, .default_value = "4K", 64, TIB,
     .help = "larger data is split among a team if each member gets this much"},
    {"AM_COLL_BRUCK_SIZE", FIELD(bruck_size), BYTES, .shared = true, .default_value = "256", 0, MIB,
     .help = "am_alltoall forwards blocks up to this size, to send fewer messages"},
    {"AM_COLL_LEADERS", FIELD(leaders), CHOICE, .shared = true, .default_value = "yes",
     .words = no_yes, "whether small collectives cross the network by one rank of each host"},
    {"AM_UCX_DEVICES", FIELD(transport.ucx_devices), TEXT, .default_value = "",
     .help = "the devices or interfaces that ucx may use, separated by commas"},
    {"AM_VERBS_DEVICE", FIELD(transport.verbs_device), TEXT, .default_value = "",
     .help = "NAME or NAME:PORT for verbs; unset, the nearest active port"},
    {"AM_VERBS_GID", FIELD(transport.verbs_gid), TEXT, .default_value = "",
     .help = "the GID index for verbs; unset, the best one"},
    {"AM_WATCHDOG", FIELD(watchdog_s), NUMBER, .default_value = "0", 0, 1000000,
     .help = "seconds after which a rank that waits prints what for; 0 is never"},
    {"AM_COUNTERS", FIELD(counters), CHOICE, .default_value = "no", .words = no_yes,
     "whether to count for am_stats, as AM_STATS and AM_TRACE also do"},
    {"AM_STATS", FIELD(stats), CHOICE, .shared = true, .default_value = "no", .words = no_yes,
     "whether am_finalize prints a summary of the job"},
    {"AM_TRACE", FIELD(trace), PATH, .default_value = "",
     .help = "a directory in which each rank records its events, for am-trace"},
    {"AM_TRACE_LIMIT", FIELD(trace_limit), BYTES, .default_value = "64M", 256 * KIB, TIB / 128,
     .help = "a rank stops recording when its trace is this large"},
    {"AM_TUNING", FIELD(tuning), PATH, .default_value = "",
     .help = "a file from am-tune, whose values replace the defaults"},
};

#define SETTING_COUNT (sizeof table / sizeof *table)
_Static_assert(SETTING_COUNT <= SETTINGS_MAX, "raise SETTINGS_MAX");

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters to add, drop, change or swap between two names. known is a short name. */
static size_t distance(const char *typed, size_t length, const char *known)
{
    size_t rows[3][NAME_MAX_LENGTH + 1] = {{0}}, known_length = strlen(known);
    for (size_t i = 0; i <= length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= known_length; j++) {
            row[j] = i && j ? smaller(smaller(above[j], row[j - 1]) + 1,
                                      above[j - 1] + !same_letter(typed[i - 1], known[j - 1]))
                            : i + j;
            if (i > 1 && j > 1 && same_letter(typed[i - 1], known[j - 2]) &&
                same_letter(typed[i - 2], known[j - 1]))
                row[j] = smaller(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[length % 3][known_length];
}

static const struct setting *nearest_setting(const char *name, size_t length, size_t *edits)
{
    const struct setting *nearest = table;
    *edits = SIZE_MAX;
    for (const struct setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        size_t these = distance(name, length, setting->name + strlen(PREFIX));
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

static void append(char *text, size_t size, const char *separator, const char *word)
{
    size_t used = strlen(text);
    snprintf(text + used, size - used, "%s%s", used ? separator : "", word);
}

static int parse_word(const struct setting *setting, const char *word, size_t length, size_t *index)
{
    char all[SETTING_TEXT_MAX] = "";
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; setting->words[i]; i++) {
        size_t edits = distance(word, length, setting->words[i]);
        if (edits < fewest) {
            fewest = edits;
            *index = i;
        }
        append(all, sizeof all, ", ", setting->words[i]);
    }
    if (fewest == 0)
        return AM_OK;
    return ami_fail(AM_ERR_CONFIG, "%s: '%.*s' is not one of %s; did you mean '%s'?", setting->name,
                    (int)length, word, all, setting->words[*index]);
}

static int parse_words(const struct setting *setting, const char *text, size_t *bits)
{
    static const char separators[] = ",; \t";
    for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
        size_t length = strcspn(text, separators), index = 0;
        int status = parse_word(setting, text, length, &index);
        if (status < 0)
            return status;
        *bits |= (size_t)1 << index;
        text += length;
    }
    return AM_OK;
}

static void format_number(const struct setting *setting, size_t value, char *text, size_t size)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;
    for (; setting->type == BYTES && value && value % KIB == 0 && unit < 4; unit++)
        value /= KIB;
    snprintf(text, size, "%zu%s", value, units[unit]);
}

static int parse_number(const struct setting *setting, const char *text, size_t *value)
{
    static const char units[] = "KMGT";
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    bool valid = isdigit((unsigned char)*text) && errno == 0;
    if (setting->type == BYTES) {
        end += strspn(end, " ");
        const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
        if (unit) {
            valid &= !__builtin_mul_overflow(*value, KIB << 10 * (unit - units), value);
            end += 1 + (tolower((unsigned char)end[1]) == 'i');
        }
        end += tolower((unsigned char)*end) == 'b';
    }
    valid &= *end == '\0' && *value <= setting->most;
    if (valid && (*value >= setting->least || (setting->automatic && *value == 0)))
        return AM_OK;
    char least[NAME_MAX_LENGTH], most[NAME_MAX_LENGTH];
    format_number(setting, setting->least, least, sizeof least);
    format_number(setting, setting->most, most, sizeof most);
    return ami_fail(AM_ERR_CONFIG, "%s: '%s' is not a %s from %s to %s", setting->name, text,
                    setting->type == BYTES ? "size" : "whole number", least, most);
}

/* A value is checked even where one from a stronger source stays. */
static int assign(am_config_t *config, const struct setting *setting, const char *typed,
                  enum source source)
{
    char text[PATH_MAX];
    size_t room = setting->type == PATH ? PATH_MAX : SETTING_TEXT_MAX;
    while (isspace((unsigned char)*typed))
        typed++;
    size_t length = strlen(typed);
    while (length && isspace((unsigned char)typed[length - 1]))
        length--;
    if (length >= room)
        return ami_fail(AM_ERR_CONFIG, "%s: the value is longer than %zu characters", setting->name,
                        room - 1);
    snprintf(text, sizeof text, "%.*s", (int)(length ? length : sizeof text),
             length ? typed : setting->default_value);

    bool is_text = setting->type >= TEXT;
    size_t value = 0;
    int status = AM_OK;
    if (is_text || (setting->automatic && strcasecmp(text, "auto") == 0))
        value = 0;
    else if (setting->words == no_yes && (strcmp(text, "0") == 0 || strcmp(text, "1") == 0))
        value = *text == '1';
    else if (setting->type == CHOICE)
        status = parse_word(setting, text, strlen(text), &value);
    else if (setting->type == CHOICES)
        status = parse_words(setting, text, &value);
    else
        status = parse_number(setting, text, &value);
    if (status < 0 || source < config->sources[setting - table])
        return status;
    config->sources[setting - table] = source;
    memcpy((char *)&config->settings + setting->offset, is_text ? text : (char *)&value,
           is_text ? strlen(text) + 1 : sizeof value);
    return AM_OK;
}

static void format(const struct settings *settings, const struct setting *setting, char *text)
{
    const char *field = (const char *)settings + setting->offset;
    size_t value;
    memcpy(&value, field, sizeof value);
    *text = '\0';
    if (setting->type >= TEXT)
        append(text, SETTING_TEXT_MAX, "", field);
    else if (setting->automatic && value == 0)
        append(text, SETTING_TEXT_MAX, "", "auto");
    else if (!setting->words)
        format_number(setting, value, text, SETTING_TEXT_MAX);
    else
        for (size_t i = 0; setting->words[i]; i++)
            if (setting->type == CHOICE ? value == i : value >> i & 1)
                append(text, SETTING_TEXT_MAX, ",", setting->words[i]);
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

/* How far the reading of a tuning file has come. */
struct tuning {
    bool begun, ended, seen[SETTING_COUNT];
};

static int read_tuning_line(am_config_t *config, struct tuning *tuning, char *name)
{
    static const char gap[] = " \t=:\xc2\xa0"; /* and a no-break space, as pasted from a page */
    for (char *quote = name; (quote = strchr(quote, '"'));)
        *quote = ' ';
    name[strcspn(name, "#")] = '\0';
    name += strspn(name, " \t");
    char *name_end = name + strcspn(name, gap), *value = name_end + strspn(name_end, gap);
    *name_end = '\0';
    if (!*name && !*value)
        return AM_OK;
    if (!tuning->begun) {
        if (strcasecmp(name, "version") != 0 || !isdigit((unsigned char)*value))
            return ami_fail(AM_ERR_CONFIG,
                            "a tuning file starts with 'version = %d', and its "
                            "comments with '#'",
                            TUNING_VERSION);
        tuning->begun = strtod(value, NULL) == TUNING_VERSION;
        return tuning->begun
                   ? AM_OK
                   : ami_fail(AM_ERR_CONFIG,
                              "the file has version %.16s, and this libam reads version %d; "
                              "use a newer libam, or run this one's am-tune",
                              value, TUNING_VERSION);
    }
    bool is_end = strcasecmp(name, "end") == 0;
    tuning->ended |= is_end;
    if (is_end || strcasecmp(name, "model") == 0) /* am-tune reads the model */
        return AM_OK;
    const struct setting *setting;
    int status = find_setting(name, &setting);
    if (status < 0)
        return status;
    if (setting->offset == FIELD(tuning) || tuning->seen[setting - table])
        return ami_fail(AM_ERR_CONFIG, "%s is set already", setting->name);
    tuning->seen[setting - table] = true;
    return assign(config, setting, value, FROM_TUNING);
}

static int read_tuning(am_config_t *config, char *text, size_t size)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *end = text + size;
    struct tuning tuning = {0};
    int status = AM_OK, line = 0;
    for (text += strspn(text, byte_order_mark); text < end && status == AM_OK; line++) {
        char *start = text, *stop = text + strcspn(text, "\r\n");
        text = stop + 1 + (stop[0] == '\r' && stop[1] == '\n');
        if (!*stop && stop < end)
            status = ami_fail(AM_ERR_CONFIG, "a zero byte; the file is damaged, or not UTF-8 text");
        *stop = '\0';
        if (status == AM_OK)
            status = read_tuning_line(config, &tuning, start);
    }
    if (status == AM_OK && !tuning.ended)
        status = ami_fail(AM_ERR_CONFIG, "the file is cut short: it has no line 'end'");
    return status == AM_OK ? AM_OK
                           : ami_fail(status, "AM_TUNING: %.200s:%d: %s", config->settings.tuning,
                                      line ? line : 1, am_last_error());
}

/* Sets all that neither the environment nor the program has: to defaults, then from the file. */
static int fill_in(am_config_t *config)
{
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        if (config->sources[i] == FROM_TUNING)
            config->sources[i] = FROM_DEFAULT;
        assign(config, &table[i], "", FROM_DEFAULT);
    }
    const char *path = config->settings.tuning;
    if (!*path)
        return AM_OK;
    char *text = calloc(1, TUNING_SIZE_MAX + 1);
    FILE *file = text ? fopen(path, "re") : NULL;
    size_t size = file ? fread(text, 1, TUNING_SIZE_MAX + 1, file) : 0;
    int status;
    if (!file || ferror(file))
        status = ami_fail(AM_ERR_CONFIG, "AM_TUNING: %.200s: %m", path);
    else if (size > TUNING_SIZE_MAX)
        status = ami_fail(AM_ERR_CONFIG, "AM_TUNING: %.200s: a tuning file has at most 64K", path);
    else
        status = read_tuning(config, text, size);
    if (file)
        fclose(file);
    free(text);
    return status;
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
            memcpy(&values[count++], (const char *)settings + table[i].offset, sizeof *values);
}

int ami_config_check_shared(const struct settings *settings, int rank, const size_t *values,
                            int other_rank)
{
    for (const struct setting *setting = table; setting < table + SETTING_COUNT; setting++) {
        if (!setting->shared ||
            memcmp((const char *)settings + setting->offset, values++, sizeof *values) == 0)
            continue;
        struct settings others = *settings;
        char ours[SETTING_TEXT_MAX], theirs[SETTING_TEXT_MAX];
        memcpy((char *)&others + setting->offset, values - 1, sizeof *values);
        format(settings, setting, ours);
        format(&others, setting, theirs);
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
    format(&resolved.settings, setting, info->value);
    return 1;
}
