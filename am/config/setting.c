#include "am/config/setting.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define NAME_MAX_LENGTH 32 /* of a setting, or of one of its words */

const char *const ami_no_yes[] = {"no", "yes", NULL};

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t ami_edits(const char *typed, size_t length, const char *known)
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

static int parse_word(const struct setting *setting, const char *word, size_t length, size_t *index)
{
    char all[SETTING_TEXT_MAX] = "";
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; setting->words[i]; i++) {
        size_t edits = ami_edits(word, length, setting->words[i]);
        if (edits < fewest) {
            fewest = edits;
            *index = i;
        }
        ami_append(all, sizeof all, ", ", "%s", setting->words[i]);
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

int ami_setting_parse(const struct setting *setting, const char *typed, union value *value)
{
    size_t room = setting->type == PATH ? PATH_MAX : SETTING_TEXT_MAX;
    while (isspace((unsigned char)*typed))
        typed++;
    size_t length = strlen(typed);
    while (length && isspace((unsigned char)typed[length - 1]))
        length--;
    if (length >= room)
        return ami_fail(AM_ERR_CONFIG, "%s: the value is longer than %zu characters", setting->name,
                        room - 1);
    char text[PATH_MAX] = "";
    memcpy(text, length ? typed : setting->default_value,
           length ? length : strlen(setting->default_value));
    value->number = 0;
    if (setting->type >= TEXT)
        memcpy(value->text, text, room);
    else if (setting->words == ami_no_yes && (strcmp(text, "0") == 0 || strcmp(text, "1") == 0))
        value->number = *text == '1';
    else if (setting->type == CHOICE)
        return parse_word(setting, text, strlen(text), &value->number);
    else if (!setting->automatic || strcasecmp(text, "auto") != 0)
        return setting->type == CHOICES ? parse_words(setting, text, &value->number)
                                        : parse_number(setting, text, &value->number);
    return AM_OK;
}

void ami_setting_format(const struct setting *setting, const void *value,
                        char text[SETTING_TEXT_MAX])
{
    size_t number;
    memcpy(&number, value, sizeof number);
    *text = '\0';
    if (setting->type >= TEXT)
        ami_append(text, SETTING_TEXT_MAX, "", "%s", (const char *)value);
    else if (setting->automatic && number == 0)
        ami_append(text, SETTING_TEXT_MAX, "", "auto");
    else if (!setting->words)
        format_number(setting, number, text, SETTING_TEXT_MAX);
    else
        for (size_t i = 0; setting->words[i]; i++)
            if (setting->type == CHOICE ? number == i : number >> i & 1)
                ami_append(text, SETTING_TEXT_MAX, ",", "%s", setting->words[i]);
}
