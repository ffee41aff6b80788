/*
 * Files with a line of neighbours for each vertex. In an adjacency list, the line starts with the
 * vertex. In METIS's format the vertices are counted, so an empty line is one with no neighbours.
 */
#include "cli/random.h"
#include "examples/bfs/formats/formats.h"
#include "examples/bfs/formats/weights.h"

#include <inttypes.h>
#include <string.h>

#define BLANKS " \t"
#define PUNCTUATION BLANKS ",;|:"

/* The next word of the line, which may be of any length, or NULL at its end. */
static char *next_word(edge_reader_t *reader, const char *separators)
{
    adjacency_t *list = &reader->adjacency;
    while (list->rest) {
        char *word = list->rest + strspn(list->rest, separators);
        if (*word && !text_starts_comment(word)) {
            char *end = word + strcspn(word, separators);
            list->rest = end + (*end != '\0');
            *end = '\0';
            return word;
        }
        bool in_comment = *word != '\0';
        list->rest = NULL;
        while (!list->rest && reader->text->unfinished && text_next_piece(reader->text))
            list->rest = in_comment ? NULL : reader->text->line;
    }
    return NULL;
}

/* Passes over comments, but not over empty lines. */
static bool next_line(edge_reader_t *reader)
{
    while (text_next_piece(reader->text)) {
        char *start = reader->text->line + strspn(reader->text->line, BLANKS);
        reader->adjacency.rest = start;
        if (!text_starts_comment(start))
            return true;
        next_word(reader, BLANKS);
    }
    return false;
}

bool adjacency_next(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    text_t *text = reader->text;
    uint64_t *vertex = &reader->adjacency.vertex;
    const char *neighbour = next_word(reader, PUNCTUATION);
    if (!neighbour) {
        const char *first = NULL;
        while (!first && next_line(reader))
            first = next_word(reader, PUNCTUATION);
        if (!first)
            return reader->edges_read ? false : text_fail(text, "the file has no edges");
        if (!text_whole_number(text, first, "vertex", 0, MARKET_MAX_INDEX, vertex))
            return false;
        neighbour = next_word(reader, PUNCTUATION);
    }
    *from = *to = *vertex; /* a loop keeps a vertex that has no neighbours in the graph */
    return !neighbour || text_whole_number(text, neighbour, "vertex", 0, MARKET_MAX_INDEX, to);
}

bool metis_begin(edge_reader_t *reader)
{
    text_t *text = reader->text;
    adjacency_t *list = &reader->adjacency;
    if (!text_next_row(text) || text->field_count < 2 || text->field_count > 4)
        return text_fail(text, "a METIS graph starts with 'VERTICES EDGES [FORMAT [WEIGHTS]]'");
    char **fields = text->fields;
    uint64_t digits = 0, weights = 0;
    text_whole_number(text, fields[0], "vertex count", 0, MARKET_MAX_INDEX,
                      &reader->declared_vertices);
    text_whole_number(text, fields[1], "edge count", 0, INT64_MAX, &reader->declared_edges);
    if (text->field_count > 2 && text_whole_number(text, fields[2], "format", 0, 111, &digits) &&
        (digits % 10 > 1 || digits / 10 % 10 > 1))
        text_fail(text, "METIS's format is up to three digits, each 0 or 1, not %s", fields[2]);
    if (text->field_count > 3)
        text_whole_number(text, fields[3], "count of weights", 0, INT32_MAX, &weights);
    /* The digits say whether there are vertex sizes, vertex weights and edge weights. */
    list->leading_numbers = digits / 100 + digits / 10 % 10 * (weights ? weights : 1);
    list->has_edge_weights = digits % 10;
    if (reader->weighted && !list->has_edge_weights)
        text_fail(text, "the weights are missing: --sssp needs a format that ends in 1 here");
    list->horizon = reader->declared_vertices;
    reader->numbers_all = true;
    reader->declared_on_line = text->line_number;
    return !text_failed(text);
}

static bool skip_weight(edge_reader_t *reader)
{
    double weight;
    char *word = next_word(reader, BLANKS);
    return word ? text_real_number(reader->text, word, &weight)
                : text_fail(reader->text, "a weight is missing, which line %" PRIu64 " declares",
                            reader->declared_on_line);
}

/* The next neighbour as the file lists it, of reader->adjacency.vertex. */
static bool next_listing(edge_reader_t *reader, uint64_t *neighbour)
{
    text_t *text = reader->text;
    adjacency_t *list = &reader->adjacency;
    uint64_t last = reader->declared_vertices;
    const char *word;
    while (!(word = next_word(reader, BLANKS))) {
        if (!next_line(reader))
            return false;
        list->vertex++;
        for (uint64_t i = 0; i < list->leading_numbers && list->vertex <= last; i++)
            if (!skip_weight(reader))
                return false;
    }
    if (list->vertex > last)
        return text_fail(text,
                         "more lines than the %" PRIu64 " vertices that line %" PRIu64
                         " declares; in METIS's format, an empty line is a vertex too",
                         last, reader->declared_on_line);
    if (!text_whole_number(text, word, "neighbour", 1, last, neighbour))
        return false;
    if (*neighbour == list->vertex)
        return text_fail(text, "vertex %" PRIu64 " is its own neighbour, which METIS forbids",
                         *neighbour);
    if (reader->weighted)
        return weight_read(reader, next_word(reader, BLANKS));
    return !list->has_edge_weights || skip_weight(reader);
}

static uint64_t hash_of_edge(const edge_reader_t *reader, uint64_t low, uint64_t high)
{
    uint64_t weight;
    memcpy(&weight, &reader->weight, sizeof weight);
    return random_at(random_mix(low) ^ random_mix(~weight), high);
}

/* Gives each edge once, from its lower end. */
static bool next_metis_edge(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    adjacency_t *list = &reader->adjacency;
    while (next_listing(reader, to)) {
        *from = list->vertex;
        if (*to > *from) {
            list->imbalance += *to <= list->horizon ? hash_of_edge(reader, *from, *to) : 0;
            return true;
        }
        list->imbalance -= hash_of_edge(reader, *to, *from);
        list->mirrored++;
    }
    return false;
}

bool metis_next(edge_reader_t *reader, uint64_t *from, uint64_t *to)
{
    if (next_metis_edge(reader, from, to))
        return true;
    text_t *text = reader->text;
    if (reader->adjacency.vertex < reader->declared_vertices &&
        (reader->adjacency.imbalance || reader->edges_read < reader->declared_edges))
        return text_fail(text,
                         "the file is cut short: it has lines for %" PRIu64 " of its %" PRIu64
                         " vertices; in METIS's format, one with no neighbours has an empty line",
                         reader->adjacency.vertex, reader->declared_vertices);
    if (reader->adjacency.imbalance)
        return text_fail(text, "an edge is listed at only one of its ends%s, and METIS needs both",
                         reader->weighted ? " or with two weights" : "");
    if (reader->edges_read != reader->declared_edges)
        text_fail(text, "the file has %" PRIu64 " edges, but line %" PRIu64 " declares %" PRIu64,
                  reader->edges_read, reader->declared_on_line, reader->declared_edges);
    return false;
}

/* Whether the preview breaks no rule, as far as the horizon. 0 is the file's last vertex. */
static bool rehearse(const preview_t *preview, uint64_t horizon, adjacency_t *result)
{
    text_t text;
    edge_reader_t reader = {.text = &text};
    if (preview_open(preview, &text) && metis_begin(&reader)) {
        reader.adjacency.horizon = horizon ? horizon : reader.declared_vertices;
        for (uint64_t from, to = 0;
             (preview->whole ? metis_next : next_metis_edge)(&reader, &from, &to);)
            reader.edges_read++;
    }
    bool valid = !text_failed(&text) && reader.edges_read <= reader.declared_edges;
    *result = reader.adjacency;
    text_close(&text);
    return valid;
}

metis_evidence_t metis_weigh(const preview_t *preview)
{
    adjacency_t seen;
    if (!rehearse(preview, 0, &seen) || !seen.vertex)
        return METIS_RULED_OUT;
    if (!preview->whole && (!rehearse(preview, seen.vertex, &seen) || seen.imbalance))
        return METIS_RULED_OUT;
    return seen.mirrored ? METIS_CONFIRMED : METIS_NOT_CONTRADICTED;
}
