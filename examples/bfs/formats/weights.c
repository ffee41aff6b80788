#include "examples/bfs/formats/weights.h"

#include <string.h>

#define DIGITS "0123456789"
#define NETWORKX_KEY "'weight':"

enum { IN_DICTIONARY = -1 }; /* as NetworkX writes by default: 1 2 {'weight': 0.5} */

/* Turns a decimal comma into a point, unless either could separate thousands. */
static bool settle_decimal_mark(edge_reader_t *reader, char *field)
{
    char *mark = strpbrk(field, ".,");
    if (!mark || strpbrk(mark + 1, ".,"))
        return true;
    size_t before = (size_t)(mark - field);
    bool could_group = before >= 1 && before <= 3 && *field != '0' && strlen(mark + 1) == 3 &&
                       strspn(mark + 1, DIGITS) == 3;
    if (reader->decimal_mark && reader->decimal_mark != *mark)
        return text_fail(reader->text, "the weight '%.40s' has a %s, but earlier ones have a %s",
                         field, *mark == ',' ? "comma" : "point", *mark == ',' ? "point" : "comma");
    if (*mark == ',' && could_group && !reader->decimal_mark)
        return text_fail(reader->text,
                         "the weight '%.40s' could have a decimal comma or a thousands separator; "
                         "use a decimal point, and no commas",
                         field);
    reader->decimal_mark = *mark;
    *mark = '.';
    return true;
}

bool weight_read(edge_reader_t *reader, char *field)
{
    text_t *text = reader->text;
    if (!field || !*field)
        return text_fail(text, "the weight is missing, and --sssp needs one for every edge");
    if (!settle_decimal_mark(reader, field) || !text_real_number(text, field, &reader->weight))
        return false;
    if (reader->weight < 0)
        return text_fail(text, "the weight %.40s is negative, which shortest paths cannot have",
                         field);
    if (reader->weight > MAX_WEIGHT)
        return text_fail(text, "the weight %.40s is past the limit of %g", field, MAX_WEIGHT);
    reader->weight += 0.0; /* -0 becomes 0 */
    return true;
}

bool weight_read_last(edge_reader_t *reader, int column)
{
    text_t *text = reader->text;
    if (text->field_count > column + 1)
        return text_fail(text, "'%.40s' follows the weight", text->fields[column + 1]);
    return weight_read(reader, column < text->field_count ? text->fields[column] : NULL);
}

static bool is_vertex_column(const table_t *table, int column)
{
    return column == table->columns.from || column == table->columns.to;
}

static bool fail_to_choose(edge_reader_t *reader, const char *why, int example)
{
    columns_t columns = reader->table.columns;
    return text_fail(reader->text, "%s; say which column has the weights, as in --columns %d,%d,%d",
                     why, columns.from + 1, columns.to + 1, example + 1);
}

bool weight_find_column(edge_reader_t *reader, const header_t *header, file_hints_t hints)
{
    const text_t *text = reader->text;
    table_t *table = &reader->table;
    int next =
        1 + (table->columns.from > table->columns.to ? table->columns.from : table->columns.to);
    /* R gives the names of its rows no heading, and a title is not as wide as the rows. */
    int shift = hints.from_column ? 0 : table->columns.from - header->columns.from;
    bool is_headed = header->count && shift >= 0 &&
                     (header->names_columns || header->count + shift == text->field_count);
    table->width = is_headed && !hints.from_column ? header->count + shift : text->field_count;
    table->weight_column = hints.weight_column ? (int)hints.weight_column - 1 : next;
    if (hints.weight_column) {
        table->width = TEXT_MAX_FIELDS;
        return true;
    }
    if (next < text->field_count && text->fields[next][0] == '{') {
        table->weight_column = IN_DICTIONARY;
        return true;
    }
    int named = 0;
    for (int grade = HEADING_IS_WEIGHT; is_headed && grade > HEADING_IS_UNKNOWN && !named; grade--)
        for (int i = 0; i < header->count; i++)
            if (header_grade_as_weight(header, i) == grade && !is_vertex_column(table, i + shift) &&
                !named++)
                table->weight_column = i + shift;
    if (named > 1 || (!named && text->field_count > next + 1))
        return fail_to_choose(reader, "several columns could be the weights", table->weight_column);
    if (!named && is_headed && next - shift < header->count &&
        header_grade_as_weight(header, next - shift) == HEADING_IS_NO_WEIGHT)
        return fail_to_choose(reader, "no heading is that of a weight", next);
    return true;
}

static char *find_in_dictionary(const text_t *text)
{
    for (int i = 0; i + 1 < text->field_count; i++) {
        if (strcmp(text->fields[i] + (text->fields[i][0] == '{'), NETWORKX_KEY) == 0) {
            char *value = text->fields[i + 1];
            value[strcspn(value, ",}")] = '\0';
            return value;
        }
    }
    return NULL;
}

bool weight_read_from_row(edge_reader_t *reader)
{
    text_t *text = reader->text;
    const table_t *table = &reader->table;
    int column = table->weight_column;
    if (column == IN_DICTIONARY)
        return weight_read(reader, find_in_dictionary(text));
    if (text->field_count > table->width && text->field_count > column + 1)
        return fail_to_choose(reader,
                              "the row is longer than those above, as if a comma or a blank split "
                              "its weight",
                              column);
    return weight_read(reader, column < text->field_count ? text->fields[column] : NULL);
}
