#include "tools/amrun/binding.h"

#include "tools/amrun/map.h"
#include "tools/amrun/must.h"

#include <hwloc.h>

static hwloc_topology_t topology;
static hwloc_cpuset_t *processors; /* by rank; NULL if ranks stay unbound */

/* hwloc leaves out what cgroups forbid, but not what taskset or an outer launcher did. */
static bool load_own_share(void)
{
    if (hwloc_topology_init(&topology) < 0 || hwloc_topology_load(topology) < 0)
        return false;
    hwloc_cpuset_t inherited = hwloc_bitmap_alloc();
    bool loaded = inherited && hwloc_get_cpubind(topology, inherited, HWLOC_CPUBIND_PROCESS) == 0 &&
                  hwloc_topology_restrict(topology, inherited, 0) == 0;
    hwloc_bitmap_free(inherited);
    return loaded;
}

void binding_plan(enum bind_policy policy, int ranks)
{
    if (policy == BIND_NONE)
        return;
    if (!load_own_share()) {
        warn("ranks stay unbound: cannot read the topology");
        return;
    }
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    unsigned cores = hwloc_get_nbobjs_by_depth(topology, depth);
    unsigned count = (unsigned)ranks;
    if (cores < count)
        return;
    unsigned used = policy == BIND_CORE ? count : cores;
    processors = must_allocate(count, sizeof(hwloc_cpuset_t));
    for (unsigned rank = 0; rank < count; rank++) {
        hwloc_cpuset_t set = processors[rank] = hwloc_bitmap_alloc();
        must(set ? 0 : -1, "plan the binding");
        unsigned place = (unsigned)map_position((int)rank);
        for (unsigned core = place * used / count; core < (place + 1) * used / count; core++)
            must(hwloc_bitmap_or(set, set, hwloc_get_obj_by_depth(topology, depth, core)->cpuset),
                 "plan the binding");
    }
}

void binding_apply(int rank)
{
    if (processors && hwloc_set_cpubind(topology, processors[rank], HWLOC_CPUBIND_THREAD) < 0)
        warn("rank %d stays unbound", rank);
}

json_t *binding_describe(int rank)
{
    if (!processors)
        return json_string("unbound");
    char *list;
    must(hwloc_bitmap_list_asprintf(&list, processors[rank]), "describe the binding");
    json_t *description = json_string(list);
    free(list);
    return description;
}
