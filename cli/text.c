#include "cli/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define DIGITS "0123456789"

bool text_fail(text_t *text, const char *format, ...)
{
    if (text_failed(text))
        return false;
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    /* The cause quotes the file, which must not steer the terminal. */
    for (char *c = cause; *c; c++)
        if (!isprint((unsigned char)*c))
            *c = '?';
    if (text->line_number)
        snprintf(text->error, sizeof text->error, "%.4096s:%" PRIu64 ": %s", text->path,
                 text->line_number, cause);
    else
        snprintf(text->error, sizeof text->error, "%.4096s: %s", text->path, cause);
    return false;
}

bool text_attach(text_t *text, FILE *file, const char *path)
{
    *text = (text_t){.path = path, .file = file};
    if (file)
        text->line = malloc(TEXT_MAX_LINE + 1);
    return text->line || text_fail(text, "cannot read: %s", strerror(errno));
}

bool text_open(text_t *text, const char *path)
{
    return text_attach(text, fopen(path, "r"), path);
}

void text_close(text_t *text)
{
    if (text->file)
        fclose(text->file);
    free(text->line);
    text->file = NULL;
    text->line = NULL;
}

/* Text copied from a page has these for blanks, but 4 000 beside a real separator is one number. */
static void replace_no_break_spaces(char *line)
{
    bool has_separators = strpbrk(line, " \t,;|") != NULL;
    for (char *at = line; (at = strstr(at, NO_BREAK_SPACE)); at += 2)
        if (!has_separators || at == line || !isdigit((unsigned char)at[-1]) ||
            !isdigit((unsigned char)at[2]))
            at[0] = at[1] = ' ';
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Beyond piece_length, a blank ends the piece. */
static bool read_line(text_t *text, size_t piece_length)
{
    if (text_failed(text))
        return false;
    FILE *file = text->file;
    char *line = text->line;
    size_t length = 0;
    int all_bits = 0;
    int c = getc_unlocked(file);
    text->line_number += c != EOF && !text->unfinished;
    text->unfinished = false;
    for (; c != EOF && c != '\n' && c != '\r'; c = getc_unlocked(file)) {
        if (c == '\0')
            return text_fail(text, "this is not plain text; unpack the file if it is compressed, "
                                   "or save it as UTF-8 if it is UTF-16 or a workbook");
        if (length == TEXT_MAX_LINE)
            return text_fail(text, "the line is longer than %d bytes", TEXT_MAX_LINE);
        if (length >= piece_length && is_blank((char)c)) {
            text->unfinished = true;
            break;
        }
        line[length++] = (char)c;
        all_bits |= c;
    }
    line[length] = '\0';
    if (c == EOF && ferror(file))
        return text_fail(text, "cannot read: %s", strerror(errno));
    if (c == '\r') {
        int next = getc_unlocked(file);
        if (next != '\n')
            ungetc(next, file);
    }
    if (length >= 3 && memcmp(line, BYTE_ORDER_MARK, 3) == 0)
        memmove(line, line + 3, length - 2);
    if (!isascii(all_bits))
        replace_no_break_spaces(line);
    return c != EOF || length > 0;
}

bool text_next_line(text_t *text)
{
    return read_line(text, TEXT_MAX_LINE);
}

bool text_next_piece(text_t *text)
{
    return read_line(text, TEXT_MAX_LINE / 2);
}

static bool is_delimiter(char c)
{
    return c == ',' || c == ';' || c == '|';
}

/* A cell such as #N/A or #DIV/0! is a lost value, which must not pass for a comment. */
static bool is_spreadsheet_error(const char *at)
{
    static const char *const errors[] = {"#N/A",   "#DIV/0!", "#REF!",  "#VALUE!",
                                         "#NAME?", "#NUM!",   "#NULL!", NULL};
    for (const char *const *error = errors; *error; error++)
        if (strncmp(at, *error, strlen(*error)) == 0)
            return true;
    return false;
}

bool text_starts_comment(const char *at)
{
    return (at[0] == '#' && !is_spreadsheet_error(at)) || at[0] == '%' ||
           (at[0] == '/' && at[1] == '/');
}

static char *skip_blanks(char *at)
{
    while (is_blank(*at))
        at++;
    return at;
}

/* Where tabs separate, one more is an empty field. */
static char *skip_padding(char *at, char separator)
{
    return separator == '\t' ? at + strspn(at, " ") : skip_blanks(at);
}

/* Returns the quote that closes the one at at, or NULL. A doubled quote stands for itself. */
static char *closing_quote(char *at)
{
    if (*at != '"' && *at != '\'')
        return NULL;
    char *close = strchr(at + 1, *at);
    while (close && close[1] == *at)
        close = strchr(close + 2, *at);
    return close;
}

/*
 * What follows the first field separates all of the line, with ' ' standing for any blanks. So
 * "1,234;5" has the bad field "234;5", and is never taken for the numbers 1 and 234.
 */
static char find_separator(char *at)
{
    char *close = closing_quote(at);
    if (close)
        at = close;
    while (*at && !is_blank(*at) && !is_delimiter(*at))
        at++;
    at = skip_blanks(at);
    return (char)(is_delimiter(*at) ? *at : ' ');
}

/* Ends the field that starts at at, without its quotes, and returns where the next starts. */
static char *cut_field(text_t *text, char *at, char separator, char **field)
{
    char *close = closing_quote(at);
    text->open_quote |= *at == '"' && !close;
    char *end = close ? close : at;
    /* Inside a field, a comment starts only after a blank. */
    while (*end && (separator == ' ' ? !is_blank(*end) : *end != separator) &&
           !(end > at && is_blank(end[-1]) && text_starts_comment(end)))
        end++;
    text->tab_gap |= separator == ' ' && end[0] == '\t' && end[1] == '\t';
    char *next = skip_padding(*end == separator ? end + 1 : end, separator);

    while (end > at && is_blank(end[-1]))
        end--;
    if (close && close == end - 1) {
        at = skip_blanks(at + 1);
        for (end--; end > at && is_blank(end[-1]);)
            end--;
    }
    if (text_starts_comment(next))
        next = end;
    *end = '\0';
    *field = at;
    return next;
}

void text_split_at(text_t *text, char separator)
{
    if (!separator || !strchr(text->line, separator))
        separator = find_separator(skip_blanks(text->line));
    char *at = skip_padding(text->line, separator);
    text->field_count = 0;
    text->separator = separator;
    text->open_quote = false;
    text->tab_gap = text->line[0] == '\t' && separator != '\t';
    if (text_starts_comment(at + (*at == '"')))
        return;
    for (int i = 0; *at && i < TEXT_MAX_FIELDS; i++) {
        at = cut_field(text, at, separator, &text->fields[i]);
        if (text->fields[i][0])
            text->field_count = i + 1;
    }
}

void text_split(text_t *text)
{
    text_split_at(text, 0);
}

int text_first_filled_field(const text_t *text)
{
    int field = 0;
    while (!text->fields[field][0])
        field++;
    return field;
}

bool text_next_row(text_t *text)
{
    while (text_next_line(text)) {
        text_split(text);
        if (text->field_count)
            return true;
    }
    return false;
}

/* Accepts 7.0, 1e+05 and 7.000000e+00, as array libraries write whole numbers. */
static const char *parse_written_as_real(const char *field, uint64_t *value)
{
    if (strstr(field, NO_BREAK_SPACE))
        return "has a no-break space in it; write plain digits";
    char *end;
    double real = strtod(field, &end);
    if (end == field || *end || field[strspn(field, DIGITS "+-.eE")])
        return strchr(field, ',') ? "is not a whole number; use one kind of separator on a line, "
                                    "and none inside numbers"
                                  : "is not a whole number";
    const char *point = strchr(field, '.');
    const char *exponent = strpbrk(field, "eE");
    long decimals = point ? (long)strspn(point + 1, DIGITS) : 0;
    if (real < 0)
        return "is negative";
    if (point && !exponent && decimals == 3)
        return "could be a fraction or have a thousands separator; write plain digits";
    if (real != floor(real))
        return "is not a whole number";
    if (point && exponent && decimals < strtol(exponent + 1, NULL, 10))
        return "may have been rounded by a spreadsheet; write all of its digits";
    *value = real < 0x1p53 ? (uint64_t)real : UINT64_MAX;
    return NULL;
}

bool text_whole_number(text_t *text, const char *field, const char *what, uint64_t least,
                       uint64_t most, uint64_t *value)
{
    if (!*field)
        return text_fail(text, "the %s is missing", what);
    const char *at = field;
    uint64_t number = 0;
    for (; *at >= '0' && *at <= '9' && number < UINT64_MAX / 16; at++)
        number = number * 10 + (uint64_t)(*at - '0');
    const char *problem = *at ? parse_written_as_real(field, &number) : NULL;
    if (problem)
        return text_fail(text, "the %s '%.40s' %s", what, field, problem);
    if (number < least || number > most)
        return text_fail(text, "the %s %.40s is outside the range %" PRIu64 " to %" PRIu64, what,
                         field, least, most);
    *value = number;
    return true;
}

bool text_real_number(text_t *text, char *field, double *value)
{
    char *end;
    *value = strtod(field, &end);
    if (end != field && (*end == 'D' || *end == 'd')) { /* Fortran's exponent */
        char *mark = end, letter = *end;
        *mark = 'e';
        *value = strtod(field, &end);
        *mark = letter;
    }
    if (end == field || *end)
        return text_fail(text, "the value '%.40s' is not a number%s", field,
                         strchr(field, ',') ? "; use a decimal point, and no commas" : "");
    return isfinite(*value) || text_fail(text, "the value '%.40s' is not finite", field);
}
