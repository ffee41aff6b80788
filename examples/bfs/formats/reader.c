/* Tells the formats apart, by the start of the file. */
#include "examples/bfs/formats/formats.h"
#include "examples/bfs/formats/weights.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

const char *graph_format_name(graph_format_t format)
{
    static const char *const names[FORMATS] = {[FORMAT_EDGES] = "edges",
                                               [FORMAT_ADJACENCY] = "adjacency",
                                               [FORMAT_METIS] = "metis",
                                               [FORMAT_DIMACS] = "dimacs",
                                               [FORMAT_MARKET] = "mtx"};
    return names[format];
}

bool has_suffix(const char *path, const char *suffix)
{
    const char *last = strrchr(path, '.');
    return last && strcasecmp(last, suffix) == 0;
}

bool end_of_edges(edge_reader_t *reader)
{
    if (reader->edges_read < reader->declared_edges)
        text_fail(reader->text,
                  "the file is cut short: it ends after %" PRIu64 " of the %" PRIu64
                  " edges that line %" PRIu64 " declares",
                  reader->edges_read, reader->declared_edges, reader->declared_on_line);
    return false;
}

static bool begin_market(edge_reader_t *reader)
{
    market_t *market = &reader->market;
    text_t *text = reader->text;
    while (text_next_line(text) && !market_at_banner(text)) {
        text_split(text);
        reader->title_lines += text->field_count > 0;
    }
    if (!market_at_banner(text))
        return text_fail(text, "the file has no %%%%MatrixMarket banner");
    if (!market_begin(market, text))
        return false;
    if (market->format == MARKET_ARRAY)
        return text_fail(text, "a graph needs the coordinate format, not a dense array");
    if (market->rows != market->columns)
        return text_fail(text, "a graph's matrix must be square, not %" PRIu64 " x %" PRIu64,
                         market->rows, market->columns);
    if (reader->weighted && (market->field == MARKET_COMPLEX || market->symmetry == MARKET_SKEW))
        return text_fail(text, "the values of a complex or skew-symmetric matrix are no weights");
    market->structure_only = true;
    reader->numbers_all = true;
    reader->declared_vertices = market->rows;
    reader->declared_edges = market->entries;
    reader->declared_on_line = text->line_number;
    return true;
}

static bool next_of_market(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    market_entry_t entry;
    if (!market_next(&reader->market, &entry))
        return false;
    *from = entry.row + 1;
    *to = entry.column + 1;
    return !reader->weighted || weight_read_last(reader, 2);
}

/* A format that names itself above its numbers. Stores the line at which those begin. */
static graph_format_t find_named_format(const preview_t *preview, uint64_t *first_line)
{
    graph_format_t format = FORMAT_UNKNOWN;
    text_t text;
    preview_open(preview, &text);
    for (int titles = 0; !format && titles <= MAX_TITLE_LINES && text_next_line(&text);) {
        if (market_at_banner(&text))
            format = FORMAT_MARKET;
        text_split(&text);
        if (text.field_count > 1 && looks_numeric(text.fields[0]) && looks_numeric(text.fields[1]))
            break;
        if (dimacs_at_problem(&text))
            format = FORMAT_DIMACS;
        titles += text.field_count && !dimacs_at_comment(&text);
    }
    *first_line = text.line_number;
    text_close(&text);
    return format;
}

/* METIS has no mark of its own, so it is known by keeping its rules, which few lists of edges do.
 */
static bool find_format(edge_reader_t *reader, const preview_t *preview)
{
    uint64_t first_line;
    reader->format = find_named_format(preview, &first_line);
    if (reader->format)
        return true;
    sample_t sample;
    sample_take(&sample, preview, first_line, 0);
    bool ragged = sample.widths > 1 && sample.only_digits;
    bool named = has_suffix(preview->path, ".graph") || has_suffix(preview->path, ".metis");
    metis_evidence_t evidence = metis_weigh(preview);
    if (evidence == METIS_CONFIRMED && !ragged && !named && preview->whole) {
        reader->text->line_number = first_line;
        return text_fail(reader->text, "the file is valid both as a METIS graph and as an edge "
                                       "list; give --format metis or --format edges");
    }
    bool damaged_metis = named && (ragged || (sample.first_is_highest && sample.rows > 1));
    if (evidence == METIS_CONFIRMED || damaged_metis ||
        (evidence == METIS_NOT_CONTRADICTED && (ragged || named)))
        reader->format = FORMAT_METIS;
    else
        reader->format = has_suffix(preview->path, ".adjlist") ? FORMAT_ADJACENCY : FORMAT_EDGES;
    return true;
}

bool edge_reader_begin(edge_reader_t *reader, text_t *text, file_hints_t hints)
{
    *reader = (edge_reader_t){.text = text, .format = hints.format, .weighted = hints.weighted};
    preview_t preview;
    if (!preview_take(&preview, text) || (!reader->format && !find_format(reader, &preview)))
        return false;
    switch (reader->format) {
    case FORMAT_ADJACENCY:
        text->line_number = hints.weighted ? 1 : text->line_number;
        return !hints.weighted ||
               text_fail(text, "the weights are missing: an adjacency list has none for --sssp");
    case FORMAT_METIS:
        return metis_begin(reader);
    case FORMAT_DIMACS:
        return dimacs_begin(reader);
    case FORMAT_MARKET:
        return begin_market(reader);
    default:
        return table_begin(reader, &preview, hints);
    }
}

bool edge_reader_next(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    static bool (*const next[FORMATS])(edge_reader_t *, uint64_t *,
                                       uint64_t *) = {[FORMAT_EDGES] = table_next,
                                                      [FORMAT_ADJACENCY] = adjacency_next,
                                                      [FORMAT_METIS] = metis_next,
                                                      [FORMAT_DIMACS] = dimacs_next,
                                                      [FORMAT_MARKET] = next_of_market};
    bool found = next[reader->format](reader, from, to);
    reader->edges_read += found;
    return found;
}
