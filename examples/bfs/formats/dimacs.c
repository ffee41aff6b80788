/* The DIMACS challenges' files: "p sp 3 2" and "a 1 2 7", or "p edge 3 2" and "e 1 2". */
#include "examples/bfs/formats/formats.h"
#include "examples/bfs/formats/weights.h"

#include <ctype.h>
#include <string.h>

static bool is_of_kind(const text_t *text, const char *letters)
{
    const char *mark = text->field_count ? text->fields[0] : "";
    return mark[0] && !mark[1] && strchr(letters, tolower((unsigned char)mark[0]));
}

bool dimacs_at_comment(const text_t *text)
{
    return text->field_count && tolower((unsigned char)text->fields[0][0]) == 'c';
}

bool dimacs_at_problem(const text_t *text)
{
    return is_of_kind(text, "p") && text->field_count == 4 && !looks_numeric(text->fields[1]) &&
           looks_numeric(text->fields[2]) && looks_numeric(text->fields[3]);
}

bool dimacs_begin(edge_reader_t *reader)
{
    text_t *text = reader->text;
    while (text_next_row(text) && !dimacs_at_problem(text))
        reader->title_lines += !dimacs_at_comment(text);
    if (text_failed(text) || !dimacs_at_problem(text))
        return text_fail(text, "the file has no problem line, such as 'p sp VERTICES ARCS'");
    if (strstr(text->fields[1], "cnf"))
        return text_fail(text, "this is a formula in DIMACS's CNF format, and not a graph");
    reader->numbers_all = true;
    reader->declared_on_line = text->line_number;
    return text_whole_number(text, text->fields[2], "vertex count", 0, MARKET_MAX_INDEX,
                             &reader->declared_vertices) &&
           text_whole_number(text, text->fields[3], "edge count", 0, INT64_MAX,
                             &reader->declared_edges);
}

bool dimacs_next(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    text_t *text = reader->text;
    do { /* the other kinds describe vertices: their supplies, colours and coordinates */
        if (!text_next_row(text))
            return end_of_edges(reader);
    } while (dimacs_at_comment(text) || is_of_kind(text, "nvdx"));
    int first = is_of_kind(text, "ae"); /* the PACE challenges leave the letter out */
    if (text->field_count < first + 2 || (!first && !looks_numeric(text->fields[0])))
        return text_fail(text, "expected an edge, as in 'a 1 2 7' or 'e 1 2'");
    uint64_t last = reader->declared_vertices;
    return text_whole_number(text, text->fields[first], "vertex", 1, last, from) &&
           text_whole_number(text, text->fields[first + 1], "vertex", 1, last, to) &&
           (!reader->weighted || weight_read_last(reader, first + 2));
}
