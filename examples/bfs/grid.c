/* Each rank cuts its vertices' rows into a block for each rank of its column, and they swap those.
 */
#include "examples/bfs/grid.h"

#include <stdlib.h>

typedef struct block_size {
    uint64_t rows, neighbours;
} block_size_t;

int grid_rows_for(int ranks)
{
    int rows = 1;
    for (int factor = 2; factor * factor <= ranks; factor++)
        rows = ranks % factor ? rows : factor;
    return rows;
}

/* The block's arrays lie in the order of their fields, and it ends on a multiple of 8 bytes. */
static size_t bytes_of(const graph_t *graph, block_size_t size)
{
    size_t words = graph_words(graph), halves = words + size.rows + 1 + size.neighbours;
    return (words + (halves + 1) / 2) * sizeof(uint64_t);
}

/* Places a block of each size in new storage, and fills in their bytes. */
static char *lay_out(const grid_t *grid, const block_size_t *sizes, block_t *blocks, size_t *bytes)
{
    size_t total = 0, words = graph_words(grid->graph);
    for (int row = 0; row < grid->rows; row++)
        total += bytes[row] = bytes_of(grid->graph, sizes[row]);
    char *storage = job_alloc(total, 1), *at = storage;
    for (int row = 0; row < grid->rows; at += bytes[row++]) {
        block_t *block = &blocks[row];
        block->present = (uint64_t *)(void *)at;
        block->rows_before = (uint32_t *)(block->present + words);
        block->row_start = block->rows_before + words;
        block->neighbours = block->row_start + sizes[row].rows + 1;
    }
    return storage;
}

static vertex_t row_span(const grid_t *grid)
{
    return grid->graph->stride * (vertex_t)grid->columns;
}

static void measure_blocks(const grid_t *grid, block_size_t *sizes)
{
    const graph_t *graph = grid->graph;
    vertex_t *counted = job_alloc((size_t)grid->rows, sizeof *counted); /* the last index, plus 1 */
    uint64_t largest = 0;
    for (vertex_t index = 0; index < graph->owned; index++) {
        for (size_t at = graph->row_start[index]; at < graph->row_start[index + 1]; at++) {
            vertex_t row = graph->neighbours[at] / row_span(grid);
            sizes[row].rows += counted[row] != index + 1;
            counted[row] = index + 1;
            largest = ++sizes[row].neighbours > largest ? sizes[row].neighbours : largest;
        }
    }
    free(counted);
    if (job_reduce(graph->job, largest, AM_MAX) > UINT32_MAX)
        job_fail(graph->job, EXIT_BAD_INPUT,
                 "a block of the 2-D layout is past the limit of 2^32 edges; use more ranks");
}

static void fill_blocks(const grid_t *grid, block_t *blocks)
{
    const graph_t *graph = grid->graph;
    block_size_t *filled = job_alloc((size_t)grid->rows, sizeof *filled);
    for (vertex_t index = 0; index < graph->owned; index++) {
        for (int row = 0; index % WORD_BITS == 0 && row < grid->rows; row++)
            blocks[row].rows_before[index / WORD_BITS] = (uint32_t)filled[row].rows;
        for (size_t at = graph->row_start[index]; at < graph->row_start[index + 1]; at++) {
            vertex_t row = graph->neighbours[at] / row_span(grid);
            block_t *block = &blocks[row];
            filled[row].rows += !bit_test(block->present, index);
            bit_set(block->present, index);
            block->neighbours[filled[row].neighbours++] = graph->neighbours[at] % row_span(grid);
            block->row_start[filled[row].rows] = (uint32_t)filled[row].neighbours;
        }
    }
    free(filled);
}

void grid_create(grid_t *grid, graph_t *graph, int rows)
{
    const job_t *job = graph->job;
    int columns = job->ranks / rows;
    *grid = (grid_t){graph, rows, columns, job->rank / columns, .column = job->rank % columns};
    grid->row_first = (vertex_t)grid->row * row_span(grid);
    grid->blocks = job_alloc((size_t)rows, sizeof *grid->blocks);
    must(am_team_split(job->am, NULL, grid->row, 0, &grid->row_team));
    must(am_team_split(job->am, NULL, grid->column, 0, &grid->column_team));

    block_size_t *sizes = job_alloc((size_t)rows, sizeof *sizes);
    size_t *bytes_out = job_alloc(2 * (size_t)rows, sizeof *bytes_out),
           *bytes_in = bytes_out + rows;
    measure_blocks(grid, sizes);
    char *outgoing = lay_out(grid, sizes, grid->blocks, bytes_out);
    fill_blocks(grid, grid->blocks);
    graph_drop_neighbours(graph);
    must(am_alltoall(job->am, grid->column_team, sizes, sizes, sizeof *sizes, NULL));
    grid->storage = lay_out(grid, sizes, grid->blocks, bytes_in);
    must(am_alltoallv(job->am, grid->column_team, outgoing, bytes_out, NULL, grid->storage,
                      bytes_in, NULL, NULL));
    free(outgoing);
    free(bytes_out);
    free(sizes);
}

void grid_free(grid_t *grid)
{
    must(am_team_release(grid->graph->job->am, grid->row_team));
    must(am_team_release(grid->graph->job->am, grid->column_team));
    free(grid->blocks);
    free(grid->storage);
}
