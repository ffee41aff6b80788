/* What messages cost on this machine, by route and protocol. */
#ifndef TOOLS_TUNE_MODEL_H
#define TOOLS_TUNE_MODEL_H

#include "tools/tune/fit.h"

#include <jansson.h>
#include <stdio.h>

enum reach { WITHIN_HOST, BETWEEN_HOSTS, REACHES };
enum protocol { SEND, BATCH, LEND, PUT, GET, PROTOCOLS };
enum { RANGES_MAX = 4 };
extern const char *const reach_names[REACHES];
extern const char *const protocol_names[PROTOCOLS];

/* Packets and caches bend a protocol's curve, so each range of sizes has its own costs. */
struct range {
    size_t least;
    struct costs costs;
    /* These are not stored in the tuning file. The errors are medians of relative ones. */
    size_t most;
    double fit_error, held_out_error;
};

struct protocol_model {
    struct range ranges[RANGES_MAX]; /* in order of size */
    size_t count;
};

struct route_model {
    char name[16]; /* empty if the job had no such pair of ranks */
    struct protocol_model protocols[PROTOCOLS];
    /* Not stored either. */
    int from, to;     /* the ranks that were measured */
    size_t burst_max; /* the bytes that it moves in a sample's time */
    double held_out_error;
};

struct model {
    struct route_model routes[REACHES];
};

static inline bool has_route(const struct route_model *route)
{
    return route->name[0] != '\0';
}

const struct costs *costs_of(const struct route_model *route, enum protocol protocol, size_t size);
/* Of count calls, until the last has arrived and the sender knows it. */
double burst_time(const struct route_model *route, enum protocol protocol, double count,
                  size_t size);
/* From am_send until the handler has run. */
double one_way_time(const struct route_model *route, size_t size);

struct range_name {
    const char *reach, *route, *protocol;
};
typedef void range_visitor_t(const struct range_name *name, const struct range *range, void *user);
void model_visit(const struct model *model, range_visitor_t *visit, void *user);

void model_print(const struct model *model);
json_t *model_describe(const struct model *model);

#endif
