/* The hosts and links that screening has measured, and the file that stores them. */
#ifndef TOOLS_TUNE_LINKS_H
#define TOOLS_TUNE_LINKS_H

#include "cli/problem.h"

#include <stdbool.h>
#include <stdio.h>

enum { HOSTS_MAX = 4096, HOST_NAME_ROOM = 65 };

struct host {
    char name[HOST_NAME_ROOM]; /* printable ASCII with no spaces */
    int ranks;                 /* that the measuring job had there */
    double flops;              /* of its slowest rank */
    double cpu_share;          /* of the time, in which that rank had a processor */
};

/* One direction. Both are 0 if it was not measured. */
struct link {
    float latency;   /* seconds */
    float bandwidth; /* bytes a second */
};

struct links {
    int count;
    struct host *hosts;
    struct link *matrix;
};

/* With from equal to to, between two ranks of that host. */
static inline struct link *link_at(const struct links *links, int from, int to)
{
    return &links->matrix[(size_t)from * (size_t)links->count + (size_t)to];
}

struct links links_create(int count);
void links_destroy(struct links *links);
/* On failure, problem names the file and the cause. */
bool links_read(const char *path, struct links *links, char problem[PROBLEM_SIZE]);
void links_write(FILE *file, const struct links *links);

#endif
