#include "base/topology.h"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <unistd.h>

typedef void placement_t(hwloc_topology_t topology, hwloc_cpuset_t binding, const void *what);

static void place(placement_t *placement, const void *what)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return;
    /* The x86 back end rebinds the caller while it looks around. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_cpuset_t binding = hwloc_bitmap_alloc();
    if (binding && hwloc_topology_load(topology) == 0 &&
        hwloc_get_cpubind(topology, binding, HWLOC_CPUBIND_THREAD) == 0)
        placement(topology, binding, what);
    hwloc_bitmap_free(binding);
    hwloc_topology_destroy(topology);
}

struct area {
    void *base;
    size_t size;
};

static void place_area(hwloc_topology_t topology, hwloc_cpuset_t binding, const void *what)
{
    const struct area *area = what;
    hwloc_set_area_membind(topology, area->base, area->size, binding, HWLOC_MEMBIND_BIND, 0);
}

void ami_prefer_local_memory(void *base, size_t size)
{
    /* Loading a topology takes milliseconds, which a host with one node can save. */
    if (access("/sys/devices/system/node/node1", F_OK) == 0)
        place(place_area, &(struct area){base, size});
}

static void place_thread(hwloc_topology_t topology, hwloc_cpuset_t binding, const void *what)
{
    hwloc_cpuset_t taken = hwloc_bitmap_alloc();
    hwloc_obj_t around = taken ? hwloc_get_obj_covering_cpuset(topology, binding) : NULL;
    if (around)
        hwloc_cpuset_from_glibc_sched_affinity(topology, taken, what, sizeof(cpu_set_t));
    while (around && hwloc_bitmap_isincluded(around->cpuset, taken))
        around = around->parent;
    if (around && hwloc_bitmap_andnot(binding, around->cpuset, taken) == 0)
        hwloc_set_cpubind(topology, binding, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(taken);
}

void ami_bind_to_spare_cpus(const cpu_set_t *taken)
{
    place(place_thread, taken);
}
