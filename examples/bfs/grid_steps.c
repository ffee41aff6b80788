/*
 * Top-down, the frontier goes to the ranks of its column, whose handlers scan their blocks and send
 * visits along their rows. Bottom-up, a row shares its bitmaps. Each rank's unreached vertices then
 * travel round its column, and lose those for which a block has a parent. In both, seen has a bit
 * for each vertex of the row.
 */
#include "examples/bfs/grid_steps.h"

#include <stdlib.h>
#include <string.h>

enum { VERTICES_PER_MESSAGE = 1024 };

/* It goes round a column, and comes back without its bits. */
typedef struct token {
    int owner;
    vertex_t found;
    uint64_t reached[];
} token_t;

static void on_visits(am_t *am, const am_msg_t *msg, void *search)
{
    (void)am;
    const visit_t *visits = msg->data;
    for (size_t i = 0; i < msg->count; i++)
        search_visit(search, visits[i]);
}

static inline void send_visit(search_t *search, int owner, visit_t visit)
{
    const job_t *job = search->graph->job;
    search->visits_sent += owner != job->rank;
    if (owner == job->rank)
        search_visit(search, visit);
    else
        must(am_send(job->am, owner, search->visit_id, &visit, sizeof visit, AM_BATCH));
}

static void on_frontier(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    search_t *search = user;
    const grid_t *grid = search->grid;
    const block_t *block = &grid->blocks[msg->source / grid->columns];
    vertex_t first = (vertex_t)msg->source * search->graph->stride;
    for (const vertex_t *index = msg->data, *end = index + msg->size / sizeof *index; index < end;
         index++) {
        if (!bit_test(block->present, *index))
            continue;
        const uint32_t *row = block_row(block, *index);
        for (uint32_t at = row[0]; at < row[1]; at++) {
            if (bit_test(search->seen, block->neighbours[at]))
                continue;
            bit_set(search->seen, block->neighbours[at]);
            visit_t visit = {grid->row_first + block->neighbours[at], first + *index};
            send_visit(search, graph_owner(search->graph, visit.vertex), visit);
        }
    }
}

void grid_step_top_down(search_t *search)
{
    const grid_t *grid = search->grid;
    am_t *am = search->graph->job->am;
    for (vertex_t count; (count = search->frontier_end - search->scanned);
         search->scanned += count) {
        count = count < VERTICES_PER_MESSAGE ? count : VERTICES_PER_MESSAGE;
        for (int apart = 1; apart <= grid->rows; apart++)
            must(am_send(am, grid_rank_in_row(grid, (grid->row + apart) % grid->rows),
                         search->frontier_id, search->queue + search->scanned,
                         count * sizeof *search->queue, 0));
    }
    must(am_quiesce(am));
}

static inline vertex_t find_seen_neighbour(const block_t *block, const uint64_t *seen,
                                           vertex_t index)
{
    const uint32_t *row = block_row(block, index);
    for (uint32_t at = row[0]; at < row[1]; at++)
        if (bit_test(seen, block->neighbours[at]))
            return block->neighbours[at];
    return NO_VERTEX;
}

static size_t token_size(const search_t *search)
{
    return sizeof(token_t) + graph_words(search->graph) * sizeof(uint64_t);
}

/* Visits the token's vertices that have a parent in this rank's block, and passes it on. */
static void serve_token(search_t *search, token_t *token)
{
    const grid_t *grid = search->grid;
    const block_t *block = &grid->blocks[token->owner / grid->columns];
    vertex_t first = (vertex_t)token->owner * search->graph->stride;
    for (vertex_t word = 0; word < graph_words(search->graph); word++) {
        for (uint64_t left = block->present[word] & ~token->reached[word]; left; left &= left - 1) {
            vertex_t index = word * WORD_BITS + (vertex_t)__builtin_ctzll(left);
            vertex_t parent = find_seen_neighbour(block, search->seen, index);
            if (parent == NO_VERTEX)
                continue;
            bit_set(token->reached, index);
            token->found++;
            send_visit(search, token->owner, (visit_t){first + index, grid->row_first + parent});
        }
    }
    int next = grid_rank_in_row(grid, (grid->row + 1) % grid->rows);
    must(am_send(search->graph->job->am, next, search->token_id, token,
                 next == token->owner ? sizeof *token : token_size(search), 0));
}

static void on_token(am_t *am, const am_msg_t *msg, void *user)
{
    search_t *search = user;
    const token_t *arrived = msg->data;
    if (msg->size == sizeof *arrived) {
        search->level_end = search->frontier_end + arrived->found;
        return;
    }
    token_t *token;
    must(am_msg_keep(am, msg, (void **)&token));
    if (search->seen_level == search->levels) {
        serve_token(search, token);
        free(token);
    } else {
        search->early_tokens[search->early_count++] = token;
    }
}

/* Each rank learns from its own token when its level is whole, so none waits for quiescence. */
void grid_step_bottom_up(search_t *search)
{
    const grid_t *grid = search->grid;
    const job_t *job = search->graph->job;
    size_t size = graph_words(search->graph) * sizeof *search->reached;
    must(am_allgather(job->am, grid->row_team, search->reached, search->seen, size, NULL));
    search->seen_level = search->levels;
    search->level_end = NO_VERTEX;
    token_t *own = search->early_tokens[search->early_count++] = job_alloc(1, token_size(search));
    own->owner = job->rank;
    memcpy(own->reached, search->reached, size);
    while (search->early_count) {
        token_t *token = search->early_tokens[--search->early_count];
        serve_token(search, token);
        free(token);
    }
    while (search->queue_end != search->level_end)
        must(am_wait(job->am, -1));
    search->scanned = search->frontier_end;
}

void grid_steps_start(search_t *search)
{
    const job_t *job = search->graph->job;
    search->early_tokens = job_alloc((size_t)search->grid->rows, sizeof(token_t *));
    search->visit_id = job_serve(job, "bfs.visit", on_visits, search);
    must(am_register(job->am, "bfs.frontier", on_frontier, search, &search->frontier_id));
    must(am_register(job->am, "bfs.token", on_token, search, &search->token_id));
}

void grid_steps_end(search_t *search)
{
    job_unserve(search->graph->job, "bfs.frontier");
    job_unserve(search->graph->job, "bfs.token");
    free(search->early_tokens);
}
