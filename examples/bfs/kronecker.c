#include <math.h>

#include "cli/random.h"
#include "examples/bfs/edges.h"

/* Running sums of the quadrants' probabilities 0.57, 0.19, 0.19 and 0.05, out of 2^32. */
static const uint32_t END_OF_A = (uint32_t)(0.57 * 0x1p32);
static const uint32_t END_OF_B = (uint32_t)(0.76 * 0x1p32);
static const uint32_t END_OF_C = (uint32_t)(0.95 * 0x1p32);

label_t kronecker_permute(label_t label, unsigned scale, uint64_t seed)
{
    /* Each step can be undone modulo 2^scale. */
    label_t mask = ((label_t)1 << scale) - 1;
    for (uint64_t round = 0; round < 3; round++) {
        uint64_t key = random_at(seed, round);
        label = (label * (key | 1) + (key >> 32)) & mask;
        label ^= label >> (scale + 1) / 2;
    }
    return label;
}

/* An end of an edge has each bit clear with the probability of quadrants A and B together. */
double kronecker_vertices(unsigned scale, double edges)
{
    double clear = END_OF_B * 0x1p-32, labels = 1, vertices = 0;
    for (unsigned set = 0; set <= scale; set++) {
        double degree = 2 * edges * pow(clear, scale - set) * pow(1 - clear, set);
        vertices += labels * -expm1(-degree);
        labels = labels * (scale - set) / (set + 1); /* that have one more bit set */
    }
    return vertices;
}

static edge_t draw_edge(uint64_t stream, unsigned scale)
{
    edge_t edge = {0, 0};
    uint64_t bits = 0;
    for (unsigned level = 0; level < scale; level++) {
        bits = level % 2 ? bits >> 32 : random_at(stream, level);
        uint32_t draw = (uint32_t)bits;
        unsigned quadrant = (draw >= END_OF_A) + (draw >= END_OF_B) + (draw >= END_OF_C);
        edge.from = edge.from << 1 | quadrant >> 1;
        edge.to = edge.to << 1 | (quadrant & 1);
    }
    return edge;
}

/* Uniform in [0, 1), in single precision. draw_edge uses only the stream's even numbers. */
static double draw_weight(uint64_t stream)
{
    return (double)(random_at(stream, 1) >> 40) * 0x1p-24;
}

edge_list_t kronecker_generate(const job_t *job, unsigned scale, uint64_t edges, uint64_t seed,
                               bool weighted)
{
    edge_list_t list = {.capacity = edges / (uint64_t)job->ranks + 1, .is_weighted = weighted};
    list.edges = job_alloc(list.capacity, sizeof *list.edges);
    list.weights = weighted ? job_alloc(list.capacity, sizeof *list.weights) : NULL;
    uint64_t stream = random_mix(seed + 1);
    /* Edges are drawn independently, so the list needs no shuffle. */
    for (uint64_t i = (uint64_t)job->rank; i < edges; i += (uint64_t)job->ranks) {
        edge_t edge = draw_edge(random_at(stream, i), scale);
        edge_list_append(&list,
                         (edge_t){kronecker_permute(edge.from, scale, seed),
                                  kronecker_permute(edge.to, scale, seed)},
                         draw_weight(random_at(stream, i)));
    }
    return list;
}
