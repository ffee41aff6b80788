#include "examples/common/market.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define BANNER_SEPARATORS " \t,;|\"'"
#define BANNER_WORD "MatrixMarket"
#define BANNER_EXAMPLE "%%MatrixMarket matrix coordinate real general"

enum { MAX_LINES_ABOVE_BANNER = 100 };

bool market_at_banner(const text_t *text)
{
    const char *at = text->line + strspn(text->line, BANNER_SEPARATORS);
    size_t marks = strspn(at, "%");
    /* Some collections write one %. With a blank after it, that is only a comment. */
    at += marks + (marks > 1 ? strspn(at + marks, " ") : 0);
    return marks > 0 && strncasecmp(at, BANNER_WORD, strlen(BANNER_WORD)) == 0;
}

bool market_find_banner(text_t *text)
{
    while (text->line_number < MAX_LINES_ABOVE_BANNER && text_next_line(text))
        if (market_at_banner(text))
            return true;
    text->line_number = 1;
    return text_fail(text, "a Matrix Market file starts with a line such as '%s'", BANNER_EXAMPLE);
}

/* Returns the index in choices of the banner's next word, or -1. */
static int banner_word(text_t *text, char **rest, const char *const *choices, const char *expected)
{
    const char *word = strtok_r(NULL, BANNER_SEPARATORS, rest);
    for (int i = 0; word && choices[i]; i++)
        if (strcasecmp(word, choices[i]) == 0)
            return i;
    text_fail(text, "the banner has '%.40s' where it needs %s", word ? word : "", expected);
    return -1;
}

static bool read_banner(market_t *market)
{
    static const char *const objects[] = {"matrix", NULL};
    static const char *const formats[] = {"coordinate", "array", NULL};
    static const char *const fields[] = {"real", "integer", "pattern", "complex", "double", NULL};
    static const char *const symmetries[] = {"general", "symmetric", "skew-symmetric", "hermitian",
                                             NULL};
    text_t *text = market->text;
    char *rest;
    strtok_r(strcasestr(text->line, BANNER_WORD), BANNER_SEPARATORS, &rest);
    banner_word(text, &rest, objects, "matrix");
    int format = banner_word(text, &rest, formats, "coordinate or array");
    int field = banner_word(text, &rest, fields, "real, integer or pattern");
    int symmetry = MARKET_GENERAL;
    if (rest[strspn(rest, BANNER_SEPARATORS)])
        symmetry = banner_word(text, &rest, symmetries, "general, symmetric or skew-symmetric");
    if (text_failed(text))
        return false;
    market->format = (market_format_t)format;
    market->field = field > MARKET_COMPLEX ? MARKET_REAL : (market_field_t)field;
    market->symmetry = (market_symmetry_t)symmetry;
    if (market->format == MARKET_ARRAY && market->field == MARKET_PATTERN)
        return text_fail(text, "an array cannot be a pattern; use the coordinate format");
    return true;
}

/* A symmetric array stores its lower triangle, and a skew one leaves out the diagonal too. */
static uint64_t first_stored_row(const market_t *market, uint64_t column)
{
    return market->symmetry == MARKET_GENERAL ? 0 : column + (market->symmetry == MARKET_SKEW);
}

static bool count_array_entries(market_t *market)
{
    if (__builtin_mul_overflow(market->rows, market->columns, &market->entries))
        return text_fail(market->text, "an array of this size cannot fit in memory");
    if (market->symmetry != MARKET_GENERAL)
        market->entries = (market->entries - market->rows) / 2 +
                          (market->symmetry == MARKET_SKEW ? 0 : market->rows);
    market->next.row = first_stored_row(market, 0);
    return true;
}

static bool read_sizes(market_t *market)
{
    text_t *text = market->text;
    bool array = market->format == MARKET_ARRAY;
    if (!text_next_row(text))
        return text_fail(text, "the file ends before its size line");
    if (text->field_count != (array ? 2 : 3))
        return text_fail(text, "the size line must be 'rows columns%s'", array ? "" : " entries");
    char **fields = text->fields;
    if (!text_whole_number(text, fields[0], "row count", 0, MARKET_MAX_INDEX, &market->rows) ||
        !text_whole_number(text, fields[1], "column count", 0, MARKET_MAX_INDEX, &market->columns))
        return false;
    if (market->symmetry != MARKET_GENERAL && market->rows != market->columns)
        return text_fail(text, "a symmetric matrix must be square, not %" PRIu64 " x %" PRIu64,
                         market->rows, market->columns);
    if (array)
        return count_array_entries(market);
    return text_whole_number(text, fields[2], "entry count", 0, INT64_MAX, &market->entries);
}

bool market_begin(market_t *market, text_t *text)
{
    *market = (market_t){.text = text};
    return read_banner(market) && read_sizes(market);
}

static bool read_position(market_t *market, market_entry_t *entry)
{
    text_t *text = market->text;
    if (market->format == MARKET_ARRAY) {
        *entry = market->next;
        if (++market->next.row == market->rows)
            market->next.row = first_stored_row(market, ++market->next.column);
        return true;
    }
    if (!text_whole_number(text, text->fields[0], "row", 1, market->rows, &entry->row) ||
        !text_whole_number(text, text->fields[1], "column", 1, market->columns, &entry->column))
        return false;
    entry->row--;
    entry->column--;
    return true;
}

static bool check_symmetry(market_t *market, const market_entry_t *entry)
{
    if (market->symmetry == MARKET_GENERAL)
        return true;
    if (market->symmetry == MARKET_SKEW && entry->row == entry->column && entry->value != 0)
        return text_fail(market->text, "a skew-symmetric matrix has only zeros on its diagonal");
    market->seen_above |= entry->row < entry->column;
    market->seen_below |= entry->row > entry->column;
    if (market->seen_above && market->seen_below)
        return text_fail(market->text, "entries on both sides of the diagonal could count once or "
                                       "twice; keep one triangle, or declare the matrix general");
    return true;
}

bool market_next(market_t *market, market_entry_t *entry)
{
    text_t *text = market->text;
    bool more = text_next_row(text);
    if (!more && market->entries_read < market->entries)
        return text_fail(text,
                         "the file is cut short: it ends after %" PRIu64 " of %" PRIu64 " entries",
                         market->entries_read, market->entries);
    if (!more)
        return false;
    if (market->entries_read++ == market->entries)
        return text_fail(text, "more entries than the %" PRIu64 " that the size line declares",
                         market->entries);

    int indices = market->format == MARKET_ARRAY ? 0 : 2;
    int values = market->field == MARKET_PATTERN ? 0 : market->field == MARKET_COMPLEX ? 2 : 1;
    if (text->field_count < indices + values ||
        (text->field_count > indices + values && !market->structure_only))
        return text_fail(text, "expected %s%s, but the line has %d field%s",
                         indices ? "a row and a column" : "one value",
                         indices && values ? " with a value" : "", text->field_count,
                         text->field_count == 1 ? "" : "s");
    if (!read_position(market, entry))
        return false;
    entry->value = 1;
    if (market->structure_only)
        return true;
    if (values && !text_real_number(text, text->fields[indices], &entry->value))
        return false;
    return check_symmetry(market, entry);
}
