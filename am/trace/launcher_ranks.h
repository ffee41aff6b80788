/* The launcher's ranks, which tell apart several jobs that it started together. */
#ifndef AM_TRACE_LAUNCHER_RANKS_H
#define AM_TRACE_LAUNCHER_RANKS_H

#include <stdbool.h>
#include <stdio.h>

#define NO_LAUNCHER_RANK (-1)
#define RANK_RANGES_SHOWN 16

/* This process's, which under MPI is its rank in MPI_COMM_WORLD. */
int ami_launcher_rank(void);

static inline bool knows_a_launcher_rank(const int *ranks, int count)
{
    while (count > 0 && ranks[count - 1] == NO_LAUNCHER_RANK)
        count--;
    return count;
}

/* How many of the ranks are evenly spaced, from the first on. */
static inline int count_evenly_spaced(const int *ranks, int count)
{
    int length = 1;
    while (length < count && ranks[length] >= 0 && ranks[0] >= 0 &&
           ranks[length] - ranks[length - 1] == ranks[1] - ranks[0])
        length++;
    return length;
}

/* In their order, as in "0-3,8,10,...,20,?". A process is named once for all its endpoints. */
static inline void print_launcher_ranks(FILE *out, int *ranks, int count)
{
    int kept = 0, at = 0;
    for (int i = 0; i < count; i++)
        if (i == 0 || ranks[i] != ranks[kept - 1])
            ranks[kept++] = ranks[i];
    for (int shown = 0; at < kept && shown < RANK_RANGES_SHOWN; shown++) {
        const int *first = ranks + at;
        int length = count_evenly_spaced(first, kept - at);
        fputs(at ? "," : "", out);
        if (length > 1 && first[1] - first[0] == 1) {
            fprintf(out, "%d-%d", first[0], first[length - 1]);
        } else if (length > 4) {
            fprintf(out, "%d,%d,...,%d", first[0], first[1], first[length - 1]);
        } else {
            fprintf(out, *first < 0 ? "?" : "%d", *first);
            length = 1;
        }
        at += length;
    }
    if (at < kept)
        fprintf(out, " and %d more", kept - at);
}

#endif
