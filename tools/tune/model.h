/* What messages cost on this machine, by route and protocol. */
#ifndef TOOLS_TUNE_MODEL_H
#define TOOLS_TUNE_MODEL_H

#include "tools/tune/fit.h"

#include <jansson.h>
#include <stdio.h>

enum reach { WITHIN_HOST, BETWEEN_HOSTS, REACHES };
enum protocol { SHORT, EAGER, PIECES, BATCH, LEND, PUT, GET, PROTOCOLS };
extern const char *const reach_names[REACHES];
extern const char *const protocol_names[PROTOCOLS];

struct protocol_model {
    size_t least; /* the smallest message that it was fitted to */
    struct costs costs;
    /* Median relative errors. They and most are not stored in the tuning file. */
    double fit_error, held_out_error;
    size_t most;
};

struct route_model {
    char name[16]; /* empty if the job had no such pair of ranks */
    struct protocol_model protocols[PROTOCOLS];
    /* Not stored either. */
    int from, to;     /* the ranks that were measured */
    size_t burst_max; /* the bytes that it moves in a sample's time */
    double wake_up;   /* the seconds that a message takes longer if its receiver sleeps */
    double held_out_error;
};

struct model {
    struct route_model routes[REACHES];
};

static inline bool has_route(const struct route_model *route)
{
    return route->name[0] != '\0';
}

/* The costs of am_send at a size. */
const struct costs *costs_of_send(const struct route_model *route, size_t size);
/* From am_send until the handler has run. */
double one_way_time(const struct route_model *route, size_t size);

void model_print(const struct model *model);
json_t *model_describe(const struct model *model);

#endif
