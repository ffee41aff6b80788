/* Whether a one-sided call may go ahead. */
#include "handlers/rma/rma.h"

int ami_fail_stale(const char *call, const am_remote_t *remote)
{
    return ami_fail(AM_ERR_ARG, "%s: the remote is stale; rank %d has released its memory", call,
                    remote->rank);
}

static bool is_read_only(const am_remote_t *remote, size_t offset, size_t size)
{
    for (size_t i = 0; i < remote->read_only_count; i++) {
        struct range range = remote->read_only[i];
        bool whole = range.start == 0 && range.end == remote->size; /* so even an empty put fails */
        if (whole || (size && offset < range.end && offset + size > range.start))
            return true;
    }
    return false;
}

static bool overlaps_at_owner(const am_remote_t *remote, size_t offset, size_t size,
                              struct span local)
{
    return remote->is_sibling &&
           overlaps(local, (void *)(uintptr_t)(remote->imported.address + offset), size);
}

int ami_check_access(am_t *am, const char *call, am_remote_t *remote, size_t offset,
                     const void *local, size_t size, unsigned flags, unsigned traits)
{
    if (!remote || remote->am != am)
        return ami_fail(AM_ERR_ARG, "%s: the remote is NULL, or belongs to another am_t", call);
    if (offset > remote->size || size > remote->size - offset)
        return ami_fail(AM_ERR_ARG, "%s: %zu bytes at offset %zu lie outside rank %d's %zu bytes",
                        call, size, offset, remote->rank, remote->size);
    if (flags & ~(AM_BATCH | AM_TRY))
        return ami_fail(AM_ERR_ARG, "%s: flags 0x%x; only AM_BATCH and AM_TRY apply%s", call, flags,
                        (flags & AM_RELAY) == AM_RELAY ? ", since only messages are relayed" : "");
    if (!local && size)
        return ami_fail(AM_ERR_ARG, "%s: the local buffer is NULL", call);
    if (traits & WRITES_REMOTE && is_read_only(remote, offset, size))
        return ami_fail(AM_ERR_ARG,
                        "%s: the %zu bytes at offset %zu include memory that was read-only when "
                        "rank %d registered it",
                        call, size, offset, remote->rank);
    if (traits & COPIES_RANGE &&
        overlaps_at_owner(remote, offset, size, (struct span){local, size}))
        return ami_fail(AM_ERR_ARG,
                        "%s: the local buffer overlaps the range of rank %d, which is an endpoint "
                        "in this process",
                        call, remote->rank);
    int status = remote->peer ? AM_OK : ami_remote_bind(remote);
    if (status < 0)
        return ami_fail(status, "%s: %s", call, am_last_error());
    if (is_gone(remote->peer))
        return ami_fail_gone(am, remote->peer);
    if (traits & WRITES_REMOTE && remote->mapped && is_behind_fence(am, remote->peer) &&
        (status = ami_await_fence(am, remote->peer, flags)) < 0)
        return status;
    return is_current(remote) ? AM_OK : ami_fail_stale(call, remote);
}

int ami_check_notice_data(const char *call, const am_remote_t *to, size_t offset, size_t size,
                          struct span data)
{
    if ((to->mapped && overlaps(data, to->mapped + offset, size)) ||
        overlaps_at_owner(to, offset, size, data))
        return ami_fail(AM_ERR_ARG, "%s: the message's data overlaps the range that is put", call);
    return AM_OK;
}
