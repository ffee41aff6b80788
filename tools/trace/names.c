/* Names come from users' programs, and may hold any byte. */
#include "tools/trace/loading.h"

#include "am/trace/launcher_ranks.h"

#include <jansson.h>
#include <stdio.h>
#include <string.h>

static char *escape(const char *bytes, size_t size, bool (*is_bad)(const unsigned char *, size_t))
{
    char *text = new_array(size + 1, sizeof "\\xff"), *end = text;
    for (size_t i = 0; i < size; i++)
        if (is_bad((const unsigned char *)bytes, i))
            end += sprintf(end, "\\x%02x", (unsigned char)bytes[i]);
        else
            *end++ = bytes[i];
    return text;
}

static bool is_beyond_ascii(const unsigned char *bytes, size_t at)
{
    return bytes[at] > 127;
}

/* The second set of controls, U+0080 to U+009F, takes two bytes. */
static bool is_control(const unsigned char *bytes, size_t at)
{
    return bytes[at] < ' ' || bytes[at] == 127 || (bytes[at] == 0xc2 && bytes[at + 1] < 0xa0) ||
           (at > 0 && bytes[at - 1] == 0xc2 && bytes[at] < 0xa0);
}

char *as_utf8(const char *bytes, size_t size)
{
    size = strnlen(bytes, size);
    json_t *valid = json_stringn(bytes, size);
    char *text = valid ? must_have(strndup(bytes, size)) : escape(bytes, size, is_beyond_ascii);
    json_decref(valid);
    return text;
}

char *trace_printable(const char *name)
{
    return escape(name, strlen(name), is_control);
}

char *launcher_ranks_as_text(int *ranks, int count)
{
    if (!knows_a_launcher_rank(ranks, count))
        return NULL;
    char *text = NULL;
    size_t size;
    FILE *out = must_have(open_memstream(&text, &size));
    print_launcher_ranks(out, ranks, count);
    fclose(out);
    return must_have(text);
}
