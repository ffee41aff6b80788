/* Opens and closes any transport, and stands in for the operations that it leaves out. */
#include "transport/transport.h"

#include "base/pages.h"

#include <sys/mman.h>

static int join_nothing(struct transport *transport, int link_count)
{
    (void)transport, (void)link_count;
    return AM_OK;
}

static void close_nothing(struct transport *transport)
{
    (void)transport;
}

static int connect_at_once(struct link *link)
{
    link->via->env->connected(link->via->env->core, link->rank);
    return AM_OK;
}

static void disconnect_nothing(struct link *link)
{
    (void)link;
}

static int gather_nothing(struct link *link, uint64_t header, size_t size, struct span data)
{
    (void)link, (void)header, (void)size, (void)data;
    return TRANSFER_DECLINED;
}

static bool never(struct transport *transport)
{
    (void)transport;
    return false;
}

static void tick_nothing(struct transport *transport, uint64_t now_ns)
{
    (void)transport, (void)now_ns;
}

static int allow_any_sleep(struct transport *transport)
{
    (void)transport;
    return -1;
}

static int allocate_private(struct transport *transport, size_t size, struct allocation *allocation)
{
    (void)transport;
    int status = ami_map_pages(-1, 0, size, &allocation->base);
    if (status != AM_OK)
        return status;
    if (size >= HUGE_PAGE_SIZE)
        madvise(allocation->base, size, MADV_HUGEPAGE);
    allocation->size = size;
    return AM_OK;
}

static void deallocate_private(struct transport *transport, const struct allocation *allocation)
{
    (void)transport;
    munmap(allocation->base, allocation->size);
}

static int make_no_key(struct transport *transport, const struct region *region,
                       void **registration, void *key)
{
    (void)transport, (void)region, (void)registration, (void)key;
    return 0;
}

static void deregister_nothing(struct transport *transport, void *registration)
{
    (void)transport, (void)registration;
}

static int import_nothing(struct transport *transport, struct link *link, struct span key,
                          struct imported *imported)
{
    (void)transport, (void)link, (void)key, (void)imported;
    return AM_OK;
}

static void drop_nothing(const struct imported *imported)
{
    (void)imported;
}

static int decline(struct transport *transport, struct link *link, struct transfer *transfer)
{
    (void)transport, (void)link, (void)transfer;
    return TRANSFER_DECLINED;
}

#define DEFAULT(operation, stub) ((operation) = (operation) ? (operation) : (stub))

static struct transport_ops with_stubs(struct transport_ops ops)
{
    DEFAULT(ops.join, join_nothing);
    DEFAULT(ops.close, close_nothing);
    DEFAULT(ops.connect, connect_at_once);
    DEFAULT(ops.disconnect, disconnect_nothing);
    DEFAULT(ops.forget, disconnect_nothing);
    DEFAULT(ops.gather, gather_nothing);
    DEFAULT(ops.sending, never);
    DEFAULT(ops.poll, never);
    DEFAULT(ops.tick, tick_nothing);
    DEFAULT(ops.arm, allow_any_sleep);
    DEFAULT(ops.allocate, allocate_private);
    DEFAULT(ops.deallocate, deallocate_private);
    DEFAULT(ops.register_memory, make_no_key);
    DEFAULT(ops.deregister_memory, deregister_nothing);
    DEFAULT(ops.import_key, import_nothing);
    DEFAULT(ops.drop_key, drop_nothing);
    DEFAULT(ops.start, decline);
    return ops;
}

int ami_transport_open(const struct transport_ops *ops, const struct transport_env *env,
                       struct transport **transport)
{
    if (!ops->open)
        return ami_fail(AM_ERR_CONFIG,
                        "%s: this libam was built without it; configure --with-%s, or change "
                        "AM_TRANSPORT",
                        ops->name, ops->name);
    *transport = calloc(1, ops->size);
    if (!*transport)
        return ami_fail_errno("allocating a transport");
    **transport = (struct transport){env, with_stubs(*ops), .fd = -1};
    int status = ops->open(*transport);
    if (status < 0)
        ami_transport_close(transport);
    return status;
}

void ami_transport_close(struct transport **transport)
{
    if (*transport)
        (*transport)->ops.close(*transport);
    free(*transport);
    *transport = NULL;
}
