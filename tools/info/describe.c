#include "tools/info/describe.h"

#include <stdlib.h>
#include <string.h>

/* Host names and settings come from outside, and need not be UTF-8, which JSON must be. */
static json_t *outside_text(const char *text)
{
    json_t *string = json_string(text);
    return string ? string : json_string("(not UTF-8)");
}

json_t *describe_transports(const am_config_t *config)
{
    json_t *transports = json_object();
    am_transport_info_t info;
    for (int i = 0; am_transport_info(config, i, &info) > 0; i++)
        json_object_set_new(transports, info.name,
                            json_pack("{sb so}", "available", info.status == AM_OK, "detail",
                                      outside_text(info.detail)));
    return transports;
}

json_t *describe_settings(const am_config_t *config)
{
    json_t *settings = json_object();
    am_setting_info_t info;
    for (int i = 0; am_setting_info(config, i, &info) > 0; i++)
        json_object_set_new(settings, info.name,
                            json_pack("{so ss ss? ss?}", "value", outside_text(info.value),
                                      "source", info.source, "default", info.default_value, "help",
                                      info.help));
    return settings;
}

static json_int_t cache_bytes(hwloc_topology_t topology, hwloc_obj_type_t level)
{
    hwloc_obj_t cache = hwloc_get_obj_by_type(topology, level, 0);
    return cache ? (json_int_t)cache->attr->cache.size : 0;
}

json_t *describe_topology(hwloc_topology_t topology)
{
    hwloc_obj_t machine = hwloc_get_root_obj(topology);
    hwloc_obj_t package = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PACKAGE, 0);
    const char *model = hwloc_obj_get_info_by_name(package ? package : machine, "CPUModel");
    json_t *facts = json_pack("{so}", "cpu_model", outside_text(model ? model : "unknown"));
    const struct {
        const char *key;
        json_int_t value;
    } figures[] = {
        {"packages", hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PACKAGE)},
        {"numa_nodes", hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE)},
        {"cores", hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_CORE)},
        {"hardware_threads", hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_PU)},
        {"l1_bytes", cache_bytes(topology, HWLOC_OBJ_L1CACHE)},
        {"l2_bytes", cache_bytes(topology, HWLOC_OBJ_L2CACHE)},
        {"l3_bytes", cache_bytes(topology, HWLOC_OBJ_L3CACHE)},
        {"memory_bytes", (json_int_t)machine->total_memory},
    };
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        json_object_set_new(facts, figures[i].key, json_integer(figures[i].value));
    return facts;
}

/* Such as "0-3,8". Frees the set. */
static json_t *take_as_list(hwloc_bitmap_t set)
{
    char *text = NULL;
    json_t *list = set && hwloc_bitmap_list_asprintf(&text, set) >= 0 ? json_string(text) : NULL;
    free(text);
    hwloc_bitmap_free(set);
    return list;
}

static const char *route_to(const am_t *am, int rank)
{
    am_rank_info_t info;
    return am_rank_info(am, rank, &info) < 0 ? "unknown" : info.route;
}

static json_t *ranks_on_route(const am_t *am, const char *route)
{
    hwloc_bitmap_t ranks = hwloc_bitmap_alloc();
    for (int rank = 0; ranks && rank < am_size(am); rank++)
        if (strcmp(route_to(am, rank), route) == 0)
            hwloc_bitmap_set(ranks, (unsigned)rank);
    return take_as_list(ranks);
}

json_t *describe_rank(const am_t *am, hwloc_topology_t topology)
{
    json_t *routes = json_object();
    for (int rank = 0; rank < am_size(am); rank++) {
        const char *route = route_to(am, rank);
        if (!json_object_get(routes, route))
            json_object_set_new(routes, route, ranks_on_route(am, route));
    }
    hwloc_bitmap_t processors = hwloc_bitmap_alloc();
    if (processors)
        hwloc_get_cpubind(topology, processors, HWLOC_CPUBIND_THREAD);
    am_rank_info_t self = {.host = "unknown"};
    am_rank_info(am, am_rank(am), &self);
    return json_pack("{si so so so}", "rank", am_rank(am), "host", outside_text(self.host),
                     "processors", take_as_list(processors), "routes", routes);
}
