/* The parts of am-info's report, as JSON. */
#ifndef TOOLS_INFO_DESCRIBE_H
#define TOOLS_INFO_DESCRIBE_H

#include <am/am.h>
#include <hwloc.h>
#include <jansson.h>

json_t *describe_transports(const am_config_t *config);
json_t *describe_settings(const am_config_t *config);
json_t *describe_topology(hwloc_topology_t topology);
/* This rank's host and processors, and for each route the ranks that it reaches. */
json_t *describe_rank(const am_t *am, hwloc_topology_t topology);

#endif
