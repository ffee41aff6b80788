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

const char *const ami_transport_names[] = {"shm", "ucx", "verbs", NULL};
static const char *const thread_modes[] = {"single", "shared", "progress", NULL};
static const char *const no_yes[] = {"no", "yes", NULL};

struct setting {
    const char *name;
    size_t offset;
    enum { BYTES, NUMBER, CHOICE, CHOICES, TEXT } type;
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
    {"AM_CONNECT_LIMIT", FIELD(connect_limit), NUMBER, .shared = true, .default_value = "64", 0,
     1000000, .help = "jobs of up to this many ranks connect at start-up, others on first use"},
    {"AM_UCX_DEVICES", FIELD(transport.ucx_devices), TEXT, .default_value = "",
     .help = "the devices or interfaces that ucx may use, separated by commas"},
    {"AM_VERBS_DEVICE", FIELD(transport.verbs_device), TEXT, .default_value = "",
     .help = "NAME or NAME:PORT for verbs; unset, the nearest active port"},
    {"AM_VERBS_GID", FIELD(transport.verbs_gid), TEXT, .default_value = "",
     .help = "the GID index for verbs; unset, the best one"},
};

#define SETTING_COUNT (sizeof table / sizeof *table)

/* The number of single-letter edits between two names, ignoring case. known is a short name. */
static size_t distance(const char *typed, size_t length, const char *known)
{
    size_t row[NAME_MAX_LENGTH + 1];
    size_t known_length = strlen(known);
    for (size_t j = 0; j <= known_length; j++)
        row[j] = j;
    for (size_t i = 0; i < length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < known_length; j++) {
            size_t best = diagonal + (tolower((unsigned char)typed[i]) != tolower(known[j]));
            diagonal = row[j + 1];
            best = row[j] + 1 < best ? row[j] + 1 : best;
            row[j + 1] = diagonal + 1 < best ? diagonal + 1 : best;
        }
    }
    return row[known_length];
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

static int assign(struct settings *settings, const struct setting *setting, const char *typed)
{
    char text[SETTING_TEXT_MAX];
    while (isspace((unsigned char)*typed))
        typed++;
    size_t length = strlen(typed);
    while (length && isspace((unsigned char)typed[length - 1]))
        length--;
    if (length >= sizeof text)
        return ami_fail(AM_ERR_CONFIG, "%s: the value is longer than %zu characters", setting->name,
                        sizeof text - 1);
    snprintf(text, sizeof text, "%.*s", (int)(length ? length : sizeof text),
             length ? typed : setting->default_value);

    char *field = (char *)settings + setting->offset;
    size_t value = 0;
    int status = AM_OK;
    if (setting->type == TEXT) {
        memcpy(field, text, strlen(text) + 1);
        return AM_OK;
    }
    if (setting->automatic && strcasecmp(text, "auto") == 0)
        value = 0;
    else if (setting->words == no_yes && (strcmp(text, "0") == 0 || strcmp(text, "1") == 0))
        value = *text == '1';
    else if (setting->type == CHOICE)
        status = parse_word(setting, text, strlen(text), &value);
    else if (setting->type == CHOICES)
        status = parse_words(setting, text, &value);
    else
        status = parse_number(setting, text, &value);
    if (status == AM_OK)
        memcpy(field, &value, sizeof value);
    return status;
}

static void format(const struct settings *settings, const struct setting *setting, char *text)
{
    const char *field = (const char *)settings + setting->offset;
    size_t value;
    memcpy(&value, field, sizeof value);
    *text = '\0';
    if (setting->type == TEXT)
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
static int read_variable(struct settings *settings, const char *variable)
{
    const char *name = variable + strlen(PREFIX);
    size_t length = strcspn(name, "="), edits;
    const struct setting *setting = nearest_setting(name, length, &edits);
    if (edits == 0)
        return assign(settings, setting, name + length + (name[length] == '='));
    if (edits > (length < 6 ? 1U : 2U))
        return AM_OK;
    return ami_fail(AM_ERR_CONFIG, "%s%.*s is not a setting; did you mean %s?", PREFIX, (int)length,
                    name, setting->name);
}

int ami_config_resolve(const am_config_t *given, am_config_t *config)
{
    *config = given ? *given : (am_config_t){0};
    if (given)
        return AM_OK;
    for (size_t i = 0; i < SETTING_COUNT; i++)
        assign(&config->settings, &table[i], "");
    int status = AM_OK;
    for (char **variable = environ; variable && *variable && status == AM_OK; variable++)
        if (strncmp(*variable, PREFIX, strlen(PREFIX)) == 0)
            status = read_variable(&config->settings, *variable);
    return status;
}

void ami_config_describe_shared(const struct settings *settings, char *text, size_t size)
{
    *text = '\0';
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        char value[SETTING_TEXT_MAX];
        if (!table[i].shared)
            continue;
        format(settings, &table[i], value);
        append(text, size, " ", table[i].name);
        append(text, size, "=", value);
    }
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
    const char *bare = name + (strncasecmp(name, PREFIX, strlen(PREFIX)) ? 0 : strlen(PREFIX));
    size_t edits;
    const struct setting *setting = nearest_setting(bare, strlen(bare), &edits);
    if (edits)
        return ami_fail(AM_ERR_CONFIG, "'%s' is not a setting; did you mean %s?", name,
                        setting->name);
    return assign(&config->settings, setting, value);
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
    *info = (am_setting_info_t){
        .name = setting->name, .help = setting->help, .default_value = setting->default_value};
    format(&resolved.settings, setting, info->value);
    return 1;
}
