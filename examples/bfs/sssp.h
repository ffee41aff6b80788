/* Shortest paths from one vertex: Graph500's third kernel. */
#ifndef EXAMPLES_BFS_SSSP_H
#define EXAMPLES_BFS_SSSP_H

#include "examples/bfs/radix_heap.h"

/* INFINITY and NO_VERTEX if no path leads to the vertex. The root is its own parent. */
typedef struct path_end {
    double distance;
    vertex_t parent;
    /* The rest is the search's own. */
    bool is_queued : 1, is_in_bucket : 1;
    bool is_settled : 1; /* in an earlier bucket */
    bool is_wanted : 1;  /* it may still shorten a neighbour's path */
} path_end_t;

/* How far a vertex's arcs have been relaxed, at its present distance. */
typedef struct scan {
    size_t done;
    union {
        double next;     /* where the next arc leads; INFINITY after the last */
        double heaviest; /* of a wanted vertex: the heaviest arc along which it was asked */
    };
} scan_t;

/* Summed over the ranks after each bucket, but for next and span. */
typedef struct outlook {
    double next;           /* the least distance that is yet to be looked at */
    double unsettled_arcs; /* of vertices that are not settled */
    double branching;      /* the sum of their squares */
    double waiting_arcs;   /* of settled vertices, which have not been relaxed */
    double span;           /* the most that a distance in the last bucket exceeded its start */
    double gave_up;        /* ranks that have used up their budget */
} outlook_t;

typedef struct sssp {
    /* The results of the last search. */
    path_end_t *paths; /* to this rank's vertices */
    uint64_t messages_sent, buckets;

    const graph_t *graph;
    am_id_t offer_id, request_id;
    am_op_t combine;
    double bucket_end; /* all that is nearer is settled once the bucket is empty */
    bool has_pulled;
    double budget;     /* the arcs and vertices that this rank may yet scan */
    outlook_t outlook; /* this rank's */
    scan_t *scans;
    radix_heap_t heap;
    vertex_t *bucket, bucket_count;
    vertex_t *queue; /* a ring, of those in the bucket that are to be scanned */
    size_t queue_mask, queue_start, queue_end;
    am_counter_t work; /* above 0 while this rank has more to scan */
} sssp_t;

/* All are collective. The graph must be weighted. */
void sssp_create(sssp_t *sssp, const graph_t *graph);
void sssp_run(sssp_t *sssp, vertex_t root);
void sssp_free(sssp_t *sssp);

#endif
