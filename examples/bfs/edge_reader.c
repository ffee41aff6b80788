#include "examples/bfs/edge_reader.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_TITLE_LINES = 20 };

static bool begin_market(edge_reader_t *reader)
{
    market_t *market = &reader->market;
    if (!market_begin(market, reader->text))
        return false;
    if (market->format == MARKET_ARRAY)
        return text_fail(reader->text, "a graph needs the coordinate format, not a dense array");
    if (market->rows != market->columns)
        return text_fail(reader->text,
                         "a graph's matrix must be square, not %" PRIu64 " x %" PRIu64,
                         market->rows, market->columns);
    market->structure_only = true;
    reader->is_market = true;
    reader->declared_edges = market->entries;
    return true;
}

/* SNAP's files say "# Nodes: 6474 Edges: 26467", which shows when one is cut short. */
static void note_declared_edges(edge_reader_t *reader)
{
    const char *line = reader->text->line;
    const char *edges = strstr(line, "Edges:");
    if (strncmp(line, "# Nodes:", strlen("# Nodes:")) == 0 && edges) {
        reader->declared_edges = strtoull(edges + strlen("Edges:"), NULL, 10);
        reader->declared_on_line = reader->text->line_number;
    }
}

/* Generous, so that a damaged number is reported and not skipped as a title. */
static bool looks_numeric(const char *field)
{
    const char *first = field + strspn(field, "+-.\"");
    return isdigit((unsigned char)*first) && !field[strspn(field, "0123456789+-.,;|eE\" \t")];
}

/* Whether a heading is one of names, alone or as in "source_id", "SrcNId" and "To Node". */
static bool is_named(const char *heading, const char *const *names)
{
    for (; *names; names++) {
        size_t length = strlen(*names);
        if (strncasecmp(heading, *names, length) == 0 &&
            (!isalpha((unsigned char)heading[length]) ||
             (isupper((unsigned char)heading[length]) &&
              islower((unsigned char)heading[length - 1]))))
            return true;
    }
    return false;
}

static int find_column(const text_t *text, const char *const *names)
{
    for (int i = 0; i < text->field_count; i++)
        if (is_named(text->fields[i], names))
            return i;
    return -1;
}

static int first_filled_column(const text_t *text)
{
    int column = 0;
    while (!text->fields[column][0])
        column++;
    return column;
}

/* The columns that a line would choose, if it turned out to be the header. */
typedef struct header {
    int fields, from, to;
    bool named;
} header_t;

static header_t read_header(const text_t *text)
{
    static const char *const sources[] = {"source", "src", "from", NULL};
    static const char *const targets[] = {"target", "dst", "dest", "destination", "to", NULL};
    header_t header = {text->field_count, find_column(text, sources), find_column(text, targets),
                       true};
    if (header.from >= 0 && header.to >= 0)
        return header;
    /* A data frame's index has an empty heading. */
    int first = first_filled_column(text);
    return (header_t){text->field_count, first, first + 1, false};
}

static int count_numbers(const text_t *text, int from, int to)
{
    return (from < text->field_count && looks_numeric(text->fields[from])) +
           (to < text->field_count && looks_numeric(text->fields[to]));
}

static int count_words(const text_t *text)
{
    int words = 0;
    for (int i = 0; i < text->field_count; i++)
        words += text->fields[i][0] && !looks_numeric(text->fields[i]);
    return words;
}

/* Returns how many of the row's two vertex columns hold numbers. */
static int choose_columns(edge_reader_t *reader, const header_t *header)
{
    const text_t *text = reader->text;
    /* A title can say "from" and "to" as well, but is seldom as wide as the rows. */
    bool applies =
        header->to < header->fields && (header->fields == text->field_count ||
                                        (header->named && header->fields == text->field_count + 1 &&
                                         count_numbers(text, header->from, header->to) == 2));
    reader->from_column = applies ? header->from : first_filled_column(text);
    reader->to_column = applies ? header->to : reader->from_column + 1;
    return count_numbers(text, reader->from_column, reader->to_column);
}

static bool has_market_suffix(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && strcasecmp(suffix, ".mtx") == 0;
}

static bool fail_on_line(text_t *text, uint64_t line, const char *cause)
{
    text->line_number = line;
    return text_fail(text, "%s", cause);
}

bool edge_reader_begin(edge_reader_t *reader, text_t *text)
{
    *reader = (edge_reader_t){.text = text};
    header_t header = {0};
    uint64_t first_title = 0, doubtful_line = 0;
    while (reader->title_lines <= MAX_TITLE_LINES && text_next_line(text)) {
        if (market_at_banner(text))
            return begin_market(reader);
        note_declared_edges(reader);
        text_split(text);
        if (!text->field_count)
            continue;
        int numbers = choose_columns(reader, &header);
        int words = count_words(text);
        if (numbers == 2 || words == 0) {
            reader->row_waiting = true;
            reader->first_row_fields = text->field_count;
            break;
        }
        /* "Graph 7" or "1 x" is a title if a header follows, and otherwise may be a bad edge. */
        if (numbers == 0)
            doubtful_line = 0;
        else if (!doubtful_line && (words == 1 || header.fields == text->field_count))
            doubtful_line = text->line_number;
        if (numbers == 0)
            header = read_header(text);
        if (reader->title_lines++ == 0)
            first_title = text->line_number;
    }
    if (doubtful_line)
        return fail_on_line(text, doubtful_line,
                            "expected two vertex numbers; if this is a title, start it with #");
    if (!reader->row_waiting && first_title)
        return fail_on_line(text, first_title,
                            "no edges follow; vertices must be whole numbers, two to a line");
    if (!reader->row_waiting)
        return text_fail(text, "the file has no edges");
    if (has_market_suffix(text->path) && text->field_count == 3 &&
        strcmp(text->fields[0], text->fields[1]) == 0)
        return text_fail(text, "this could be an edge or a size line; add the %%%%MatrixMarket "
                               "banner, or rename the file if it is an edge list");
    return true;
}

static bool next_listed_edge(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    text_t *text = reader->text;
    if (!reader->row_waiting && !text_next_row(text)) {
        if (reader->edges_read < reader->declared_edges)
            text_fail(text,
                      "the file is cut short: it ends after %" PRIu64 " of the %" PRIu64
                      " edges that line %" PRIu64 " declares",
                      reader->edges_read, reader->declared_edges, reader->declared_on_line);
        return false;
    }
    reader->row_waiting = false;
    if (text->open_quote)
        return text_fail(text, "a quote is not closed on its line");
    if (text->field_count <= reader->from_column || text->field_count <= reader->to_column)
        return text_fail(text, "expected two vertex numbers, but the line ends after '%.40s'",
                         text->fields[text->field_count - 1]);
    if (text->tab_gap && text->field_count < reader->first_row_fields)
        return text_fail(text, "a cell is empty, so it is unclear which fields are the vertices");
    return text_whole_number(text, text->fields[reader->from_column], "vertex", 0, MARKET_MAX_INDEX,
                             from) &&
           text_whole_number(text, text->fields[reader->to_column], "vertex", 0, MARKET_MAX_INDEX,
                             to);
}

bool edge_reader_next(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    if (reader->is_market) {
        market_entry_t entry;
        if (!market_next(&reader->market, &entry))
            return false;
        *from = entry.row + 1;
        *to = entry.column + 1;
    } else if (!next_listed_edge(reader, from, to)) {
        return false;
    }
    reader->edges_read++;
    return true;
}
