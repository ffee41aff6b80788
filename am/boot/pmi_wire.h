/*
 * PMI-1's lines, "cmd=NAME key=value ...\n", as both the library and amrun read them.
 * When a rank has gone, amrun answers a barrier with "rc=-1 gone=RANK". Its kvsname comes with
 * "needed=1": it takes "cmd=needed value=0|1", which says whether the process has a live am_t and
 * has no answer. So amrun knows who finalized, even of programs that end with _exit or exec.
 * With "outlived=1" it takes "cmd=outlived rank=RANK", also unanswered, for a process that the
 * sender has recovered from.
 */
#ifndef AM_BOOT_PMI_WIRE_H
#define AM_BOOT_PMI_WIRE_H

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { PMI_NAME_MAX = 256, PMI_KEY_MAX = 64, PMI_VALUE_MAX = 1024, PMI_LINE_MAX = 2048 };

/* Copies a field's value. False if the line has no such field, or the value does not fit. */
static inline bool pmi_field(const char *line, const char *key, char *value, size_t capacity)
{
    size_t key_length = strlen(key);
    while (*(line += strspn(line, " \n"))) {
        size_t length = strcspn(line, " \n");
        if (strncmp(line, key, key_length) == 0 && line[key_length] == '=') {
            size_t value_length = length - key_length - 1;
            if (value_length >= capacity)
                return false;
            memcpy(value, line + key_length + 1, value_length);
            value[value_length] = '\0';
            return true;
        }
        line += length;
    }
    return false;
}

/* The whole of text as an int, or fallback if it is NULL or anything else. */
static inline int pmi_parse_int(const char *text, int fallback)
{
    if (!text)
        return fallback;
    char *end;
    errno = 0;
    long number = strtol(text, &end, 10);
    return errno || end == text || *end || number < INT_MIN || number > INT_MAX ? fallback
                                                                                : (int)number;
}

static inline int pmi_int_field(const char *line, const char *key, int fallback)
{
    char text[16];
    return pmi_field(line, key, text, sizeof text) ? pmi_parse_int(text, fallback) : fallback;
}

static inline bool pmi_is_command(const char *line, const char *name)
{
    char command[PMI_KEY_MAX];
    return pmi_field(line, "cmd", command, sizeof command) && strcmp(command, name) == 0;
}

#endif
