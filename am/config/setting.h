/* One setting's value, read from text and written as text. */
#ifndef AM_CONFIG_SETTING_H
#define AM_CONFIG_SETTING_H

#include "transport/transport.h"

#include <limits.h>

#define KIB ((size_t)1 << 10)

struct setting {
    const char *name;
    size_t offset; /* in struct settings */
    enum { BYTES, NUMBER, CHOICE, CHOICES, TEXT, PATH } type;
    bool shared;    /* all ranks must agree */
    bool automatic; /* "auto" and 0 are allowed, and stored as 0 */
    const char *default_value;
    size_t least, most;
    const char *const *words; /* a CHOICE is an index into them, and CHOICES a bit for each */
    const char *help;
};

union value {
    size_t number;
    char text[PATH_MAX];
};

extern const char *const ami_no_yes[]; /* words for which 0 and 1 may be typed too */

/* Blank text stands for the default. */
int ami_setting_parse(const struct setting *setting, const char *typed, union value *value);
void ami_setting_format(const struct setting *setting, const void *value,
                        char text[SETTING_TEXT_MAX]);
/* How many letters to add, drop, change or swap to get from one to the other, ignoring case. */
size_t ami_edits(const char *typed, size_t length, const char *known);

static inline size_t value_size(const struct setting *setting)
{
    return setting->type == PATH   ? PATH_MAX
           : setting->type == TEXT ? SETTING_TEXT_MAX
                                   : sizeof(size_t);
}

#endif
