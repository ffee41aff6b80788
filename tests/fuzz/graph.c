/* Graph files. Each gives vertices that are in range, or an error that names the file. */
#include "examples/bfs/formats/weights.h"
#include "tests/fuzz/fuzz.h"

static void read_graph(const uint8_t *data, size_t size, const char *path, file_hints_t hints)
{
    text_t text;
    edge_reader_t reader;
    REQUIRE(text_attach(&text, fmemopen((void *)data, size, "r"), path));
    if (edge_reader_begin(&reader, &text, hints)) {
        uint64_t least = reader.numbers_all;
        uint64_t most = reader.numbers_all ? reader.declared_vertices : MARKET_MAX_INDEX;
        for (uint64_t from, to; edge_reader_next(&reader, &from, &to);)
            REQUIRE(from >= least && from <= most && to >= least && to <= most &&
                    reader.weight >= 0 && reader.weight <= MAX_WEIGHT);
        REQUIRE(reader.edges_read <= size);
        REQUIRE(text_failed(&text) || reader.edges_read >= reader.declared_edges);
    } else {
        REQUIRE(text_failed(&text));
    }
    REQUIRE(!text_failed(&text) || strncmp(text.error, path, strlen(path)) == 0);
    for (const char *c = text.error; *c; c++)
        REQUIRE(*c >= ' ' && *c <= '~');
    text_close(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = {"graph.txt", "graph.mtx", "graph.graph"};
    read_graph(data, size, paths[size % 3], (file_hints_t){0});
    read_graph(data, size, "graph",
               (file_hints_t){1 + size % (FORMATS - 1), .weighted = size / 8 % 2});
    read_graph(data, size, "graph", (file_hints_t){FORMAT_EDGES, 3, 2, .weighted = false});
    read_graph(data, size, paths[size % 3], (file_hints_t){.weighted = true});
    return 0;
}
