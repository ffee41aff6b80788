/* Edge lists: a row for each edge, perhaps under a title and a header. */
#include "examples/bfs/formats/formats.h"
#include "examples/bfs/formats/weights.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* SNAP's files say "# Nodes: 6474 Edges: 26467", which shows when one is cut short. */
static void note_declared_sizes(edge_reader_t *reader)
{
    const char *line = reader->text->line;
    const char *edges = strstr(line, "Edges:");
    if (strncmp(line, "# Nodes:", strlen("# Nodes:")) == 0 && edges) {
        reader->declared_vertices = strtoull(line + strlen("# Nodes:"), NULL, 10);
        reader->declared_edges = strtoull(edges + strlen("Edges:"), NULL, 10);
        reader->declared_on_line = reader->text->line_number;
    }
}

static int count_numbers(const text_t *text, columns_t columns)
{
    return (columns.from < text->field_count && looks_numeric(text->fields[columns.from])) +
           (columns.to < text->field_count && looks_numeric(text->fields[columns.to]));
}

static int count_words(const text_t *text)
{
    int words = 0;
    for (int i = 0; i < text->field_count; i++)
        words += text->fields[i][0] && !looks_numeric(text->fields[i]);
    return words;
}

/* In a line that starts with words, blanks separate fields only if nothing else does. */
static char separator_among_words(const char *line)
{
    const char *start = line + strspn(line, " \t"), *at = start;
    if (isdigit((unsigned char)*start) || *start == '-' || *start == '+')
        return 0;
    if (*start == '"' && strchr(start + 1, '"'))
        at = strchr(start + 1, '"');
    const char *separator = strpbrk(at, ",;|\t");
    return (char)(separator && !strstr(line, "\t\t") ? *separator : 0);
}

/* NumPy writes the header as a comment. Other comments are prose, so few are believed. */
static void read_commented_header(text_t *text, header_t *header)
{
    size_t marks = strspn(text->line, "#% ");
    memmove(text->line, text->line + marks, strlen(text->line + marks) + 1);
    char separator = separator_among_words(text->line);
    text_split_at(text, separator);
    if (!text->field_count || header->names_columns)
        return;
    header_t candidate;
    header_read(&candidate, text, separator, false);
    if (candidate.names_columns && header_starts_with_index(&candidate) &&
        candidate.columns.from == 1 && candidate.columns.to == 2)
        *header = candidate;
}

static bool fail_on_line(text_t *text, uint64_t line, const char *cause)
{
    text->line_number = line;
    return text_fail(text, "%s", cause);
}

static bool find_first_row(edge_reader_t *reader, file_hints_t hints, header_t *header)
{
    text_t *text = reader->text;
    table_t *table = &reader->table;
    uint64_t first_title = 0, doubtful_line = 0;
    while (!table->row_waiting && reader->title_lines <= MAX_TITLE_LINES && text_next_line(text)) {
        note_declared_sizes(reader);
        if (text_starts_comment(text->line)) {
            read_commented_header(text, header);
            continue;
        }
        bool quoted = text->line[0] == '"';
        char separator = (char)(hints.from_column ? header->separator : header->columns.separator);
        if (!separator || !strchr(text->line, separator))
            separator = separator_among_words(text->line);
        text_split_at(text, separator);
        if (!text->field_count)
            continue;
        table->columns = hints.from_column ? (columns_t){(int)hints.from_column - 1,
                                                         (int)hints.to_column - 1, separator}
                                           : header_apply(header, text, quoted);
        int numbers = count_numbers(text, table->columns), words = count_words(text);
        table->row_waiting = numbers == 2 || words == 0;
        if (table->row_waiting)
            break;
        /* "Graph 7" or "1 x" is a title if a header follows, and otherwise may be a bad edge. */
        if (numbers == 0) {
            doubtful_line = 0;
            /* Below a header, a line of the same width gives units. */
            if (!header->names_columns || header->count < text->field_count ||
                header->separator != text->separator)
                header_read(header, text, separator, quoted);
        } else if (!doubtful_line && (words == 1 || header->count == text->field_count)) {
            doubtful_line = text->line_number;
        }
        if (reader->title_lines++ == 0)
            first_title = text->line_number;
    }
    if (doubtful_line)
        return fail_on_line(text, doubtful_line,
                            "expected two vertex numbers; if this is a title, start it with #, "
                            "and if they are in other columns, say which, as in --columns 2,3");
    if (!table->row_waiting && first_title)
        return fail_on_line(text, first_title,
                            "no edges follow; vertices must be whole numbers, two to a line");
    return table->row_waiting || text_fail(text, "the file has no edges");
}

static bool rule_out_other_layouts(text_t *text, const header_t *header, const sample_t *sample)
{
    bool explained = header->names_columns || header->count >= sample->widest;
    if (has_suffix(text->path, ".mtx") && text->field_count == 3 &&
        strcmp(text->fields[0], text->fields[1]) == 0)
        return text_fail(text, "this could be an edge or a size line; add the %%%%MatrixMarket "
                               "banner, or give --format edges if it is an edge");
    if (sample->is_matrix)
        return text_fail(text, "this looks like an adjacency matrix; save it as an edge list or in "
                               "Matrix Market's format, or give --format edges if it is one");
    if (!explained && sample->widest > 2 && sample->widths > 1 && sample->only_digits &&
        (sample->widths > 2 || sample->unique || sample->first_is_highest))
        return text_fail(text, "the rows differ in length, so they may be lists of neighbours; "
                               "give --format adjacency, --format metis or --format edges");
    return true;
}

/* A first row such as "4 3" or "4 4 3" may count the vertices and the edges that follow. */
static void suppose_line_of_sizes(table_t *table, const text_t *text)
{
    int last = text->field_count - 1;
    if (last == 1 || (last == 2 && strcmp(text->fields[0], text->fields[1]) == 0)) {
        table->supposed_vertices = strtoull(text->fields[0], NULL, 10);
        table->supposed_edges = strtoull(text->fields[last], NULL, 10);
    }
}

bool table_begin(edge_reader_t *reader, const preview_t *preview, file_hints_t hints)
{
    text_t *text = reader->text;
    table_t *table = &reader->table;
    header_t header = {0};
    if (!find_first_row(reader, hints, &header))
        return false;
    table->first_row_fields = text->field_count;
    table->first_row_line = text->line_number;
    sample_t sample;
    sample_take(&sample, preview, text->line_number, table->columns.separator);
    if (!hints.format && !rule_out_other_layouts(text, &header, &sample))
        return false;
    if (!hints.format && !header.names_columns)
        suppose_line_of_sizes(table, text);
    if (!hints.from_column && table->columns.from == 0 &&
        header_leaves_doubt(&header, text, &sample))
        return text_fail(text, "the first column could hold vertices or only number the rows; "
                               "give --columns 1,2 or --columns 2,3");
    return !hints.weighted || weight_find_column(reader, &header, hints);
}

static bool end_table(edge_reader_t *reader)
{
    const table_t *table = &reader->table;
    if (table->supposed_vertices && table->supposed_edges > 1 &&
        table->supposed_edges == reader->edges_read - 1 && !text_failed(reader->text))
        return fail_on_line(reader->text, table->first_row_line,
                            "this could be an edge, or the counts of vertices and edges; start "
                            "it with #, or give --format edges if it is an edge");
    return end_of_edges(reader);
}

static bool is_total(const char *cell)
{
    return !strcasecmp(cell, "total") || !strcasecmp(cell, "grand total") ||
           !strcasecmp(cell, "sum");
}

bool table_next(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    text_t *text = reader->text;
    table_t *table = &reader->table;
    columns_t columns = table->columns;
    for (; !table->row_waiting; table->row_waiting = text->field_count) {
        if (!text_next_line(text))
            return end_table(reader);
        text_split_at(text, columns.separator);
    }
    table->row_waiting = false;
    if (text->open_quote)
        return text_fail(text, "a quote is not closed on its line");
    if (text->field_count <= columns.from || text->field_count <= columns.to)
        return text_fail(text, "expected two vertex numbers, but the line ends after '%.40s'",
                         text->fields[text->field_count - 1]);
    if (text->tab_gap && text->field_count < table->first_row_fields)
        return text_fail(text, "a cell is empty, so it is unclear which fields are the vertices");
    if (columns.from && columns.to && is_total(text->fields[0]))
        return text_fail(text, "this row looks like a total and not an edge; start it with #");
    if (!text_whole_number(text, text->fields[columns.from], "vertex", 0, MARKET_MAX_INDEX, from) ||
        !text_whole_number(text, text->fields[columns.to], "vertex", 0, MARKET_MAX_INDEX, to))
        return false;
    if (reader->edges_read && (*from > table->supposed_vertices || *to > table->supposed_vertices))
        table->supposed_vertices = 0;
    return !reader->weighted || weight_read_from_row(reader);
}
