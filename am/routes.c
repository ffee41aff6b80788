/* Gives each pair of ranks the first transport that starts on every process. */
#include "am/wiring.h"

#include "am/progress.h"

enum { LACKS_ATOMICS = 1 };

int ami_open_transport(const struct transport_ops *ops, const struct transport_env *env,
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
    **transport = (struct transport){ops, .fd = -1};
    int status = ops->open(*transport, env);
    if (status < 0)
        ami_close_transport(transport);
    return status;
}

void ami_close_transport(struct transport **transport)
{
    if (*transport)
        (*transport)->ops->close(*transport);
    free(*transport);
    *transport = NULL;
}

static void abandon(am_t *am, int kind)
{
    for (int rank = 0; rank < am->size; rank++)
        if (am->peers[rank].link.via == *slot_of(am, kind))
            am->peers[rank].link = (struct link){.rank = rank}; /* nothing was sent on it yet */
    ami_close_transport(slot_of(am, kind));
    if (kind == TRANSPORT_SHM)
        am->rings.bell = &ami_silent_bell;
}

static int join(am_t *am, int kind)
{
    struct transport *transport = *slot_of(am, kind);
    struct link **links = calloc((size_t)am->size, sizeof(struct link *));
    if (!links)
        return ami_fail_errno("allocating the table of links");
    int status = AM_OK;
    bool used = false;
    for (int rank = 0; rank < am->size; rank++) {
        struct peer *peer = &am->peers[rank];
        links[rank] = &peer->link;
        if (!peer->link.via &&
            (transport->ops->network || peer->host == am->peers[am->rank].host)) {
            peer->link.via = transport;
            used = true;
        }
    }
    if (!used)
        abandon(am, kind);
    else if ((status = transport->ops->join(transport, links)) == AM_OK)
        status = ami_sleep_watch(am, transport->fd);
    free(links);
    return status;
}

static int start_transport(struct group *group, const struct transport_ops *const *kinds, int kind,
                           bool only_route)
{
    int status = AM_OK;
    for (int i = 0; i < group->count && status >= 0; i++) {
        struct transport **slot = slot_of(group->ams[i], kind);
        int opened = ami_open_transport(kinds[kind], &group->ams[i]->env, slot);
        status = opened < 0 ? opened : (*slot)->atomics ? status : LACKS_ATOMICS;
    }
    status = ami_post_addresses(group, status, kind);
    /* A NIC's atomics are not atomic against a CPU's. */
    bool atomics = only_route && status != LACKS_ATOMICS;
    if (status >= 0) {
        status = AM_OK;
        for (int i = 0; i < group->count && status == AM_OK; i++) {
            status = ami_adopt_addresses(group->ams[i], &group->boot, kind != TRANSPORT_SHM);
            status = status < 0 ? status : join(group->ams[i], kind);
            group->ams[i]->nic_atomics = atomics && group->ams[i]->network;
        }
        status = ami_agree(&group->boot, status);
    }
    for (int i = 0; i < group->count && status < 0; i++)
        abandon(group->ams[i], kind);
    return status;
}

/* No peer needs it, but one that was asked for must be able to start. */
static int verify_transport(struct group *group, const struct transport_ops *ops)
{
    struct transport *transport = NULL;
    int status = ami_open_transport(ops, &group->ams[0]->env, &transport);
    ami_close_transport(&transport);
    return ami_agree(&group->boot, status);
}

int ami_choose_routes(struct group *group, const struct transport_ops *const *kinds)
{
    size_t asked = group->settings->transports;
    const struct layout *layout = group->layout;
    bool within_hosts = layout->host_count < layout->size;
    bool between_hosts = layout->host_count > 1;
    bool only_route = true;
    char reasons[ERROR_TEXT_MAX] = "";
    for (int kind = 0; kind < TRANSPORT_KINDS; kind++) {
        bool needed = within_hosts || (between_hosts && kind != TRANSPORT_SHM);
        if (asked ? !(asked >> kind & 1) : !needed)
            continue;
        int status = needed ? start_transport(group, kinds, kind, only_route)
                            : verify_transport(group, kinds[kind]);
        if (status < 0 && (asked || status != AM_ERR_CONFIG || group->boot.broken))
            return status;
        if (status < 0) {
            ami_append(reasons, sizeof reasons, "; ", "%s", am_last_error());
        } else if (needed) {
            within_hosts = only_route = false;
            between_hosts &= kind == TRANSPORT_SHM;
        }
    }
    if (!within_hosts && !between_hosts)
        return AM_OK;
    if (asked)
        return ami_fail(
            AM_ERR_CONFIG,
            "AM_TRANSPORT=shm cannot connect hosts '%s' and '%s' (other namespaces count "
            "as other hosts); unset it, or add ucx or verbs",
            layout->hosts[0].name, layout->hosts[1].name);
    return ami_fail(AM_ERR_CONFIG, "no transport connects the ranks; %s", reasons);
}
