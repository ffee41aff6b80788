/* Graph files. Each gives vertices that are in range, or an error that names the file. */
#include "examples/bfs/edge_reader.h"
#include "tests/fuzz/fuzz.h"

static void read_graph(const uint8_t *data, size_t size, const char *path)
{
    text_t text;
    edge_reader_t reader;
    REQUIRE(text_attach(&text, fmemopen((void *)data, size, "r"), path));
    if (edge_reader_begin(&reader, &text)) {
        uint64_t least = reader.is_market;
        uint64_t most = reader.is_market ? reader.market.rows : MARKET_MAX_INDEX;
        for (uint64_t from, to; edge_reader_next(&reader, &from, &to);)
            REQUIRE(from >= least && from <= most && to >= least && to <= most);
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
    read_graph(data, size, size % 2 ? "graph.txt" : "graph.mtx");
    return 0;
}
