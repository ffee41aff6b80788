/* Reads the file that AM_TUNING names. docs/tuning.md gives its format. */
#include "am/config/config.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define TUNING_VERSION 1
#define TUNING_SIZE_MAX ((size_t)64 << 10)

enum stage { BEFORE_VERSION, BEFORE_END, ENDED };

static int check_version(const char *name, const char *value)
{
    if (strcasecmp(name, "version") != 0 || !isdigit((unsigned char)*value))
        return ami_fail(AM_ERR_CONFIG,
                        "a tuning file starts with 'version = %d', and its comments with '#'",
                        TUNING_VERSION);
    if (strtod(value, NULL) != TUNING_VERSION)
        return ami_fail(AM_ERR_CONFIG,
                        "the file has version %.16s, and this libam reads version %d; "
                        "use a newer libam, or run this one's am-tune",
                        value, TUNING_VERSION);
    return AM_OK;
}

static int read_line(am_config_t *config, tuning_taker_t *take, enum stage *stage, char *name)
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
    if (*stage == BEFORE_VERSION) {
        *stage = BEFORE_END;
        return check_version(name, value);
    }
    if (strcasecmp(name, "end") == 0)
        *stage = ENDED;
    else if (strcasecmp(name, "model") != 0) /* only am-tune reads the model */
        return take(config, name, value);
    return AM_OK;
}

static int read_lines(am_config_t *config, tuning_taker_t *take, char *text, size_t size)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *end = text + size;
    enum stage stage = BEFORE_VERSION;
    int status = AM_OK, line = 0;
    for (text += strspn(text, byte_order_mark); text < end && status == AM_OK; line++) {
        char *start = text, *stop = text + strcspn(text, "\r\n");
        text = stop + 1 + (stop[0] == '\r' && stop[1] == '\n');
        if (!*stop && stop < end)
            status = ami_fail(AM_ERR_CONFIG, "a zero byte; the file is damaged, or not UTF-8 text");
        *stop = '\0';
        if (status == AM_OK)
            status = read_line(config, take, &stage, start);
    }
    if (status == AM_OK && stage != ENDED)
        status = ami_fail(AM_ERR_CONFIG, "the file is cut short: it has no line 'end'");
    return status == AM_OK ? AM_OK
                           : ami_fail(status, "AM_TUNING: %.200s:%d: %s", config->settings.tuning,
                                      line ? line : 1, am_last_error());
}

int ami_read_tuning_file(am_config_t *config, tuning_taker_t *take)
{
    const char *path = config->settings.tuning;
    char *text = calloc(1, TUNING_SIZE_MAX + 1);
    FILE *file = text ? fopen(path, "re") : NULL;
    size_t size = file ? fread(text, 1, TUNING_SIZE_MAX + 1, file) : 0;
    int status;
    if (!file || ferror(file))
        status = ami_fail(AM_ERR_CONFIG, "AM_TUNING: %.200s: %m", path);
    else if (size > TUNING_SIZE_MAX)
        status = ami_fail(AM_ERR_CONFIG, "AM_TUNING: %.200s: a tuning file has at most 64K", path);
    else
        status = read_lines(config, take, text, size);
    if (file)
        fclose(file);
    free(text);
    return status;
}
