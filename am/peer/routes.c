/* Gives each pair of ranks the first transport that starts on every process. */
#include "am/peer/bootstrap.h"

#include "transport/table.h"

enum { LACKS_ATOMICS = 1 };

int ami_open_own_route(am_t *am)
{
    return ami_transport_open(&ami_self_transport, &am->env, &am->routes.by_reach[REACH_SELF]);
}

void ami_close_routes(am_t *am)
{
    for (int reach = REACHES; reach-- > 0;)
        ami_transport_close(&am->routes.by_reach[reach]);
}

static void abandon(am_t *am, enum reach reach)
{
    struct transport *transport = am->routes.by_reach[reach];
    if (transport)
        ami_peers_forget(am, transport); /* nothing was sent to them yet */
    ami_transport_close(&am->routes.by_reach[reach]);
}

static int join(am_t *am, enum reach reach)
{
    struct transport *transport = am->routes.by_reach[reach];
    int link_count = 0;
    for (int rank = 0; rank < am->size; rank++)
        link_count += route_to(am, rank) == transport;
    if (!link_count) {
        abandon(am, reach);
        return AM_OK;
    }
    int status = transport->ops.join(transport, link_count);
    return status < 0 ? status : am->upcalls->watch(am, transport->fd);
}

static int start_transport(struct group *group, const struct transport_ops *ops, bool only_route)
{
    int status = AM_OK;
    for (int i = 0; i < group->count && status >= 0; i++) {
        struct transport **transport = &group->ams[i]->routes.by_reach[ops->reach];
        int opened = ami_transport_open(ops, &group->ams[i]->env, transport);
        if (opened < 0 || !((*transport)->caps.flags & LINK_DEVICE_ATOMICS))
            status = opened < 0 ? opened : LACKS_ATOMICS;
    }
    status = ami_post_addresses(group, status, ops->reach);
    bool atomics = only_route && status != LACKS_ATOMICS;
    if (status >= 0) {
        status = AM_OK;
        for (int i = 0; i < group->count && status == AM_OK; i++) {
            am_t *am = group->ams[i];
            status = ami_adopt_addresses(am, &group->boot, ops->reach == REACH_ANY);
            status = status < 0 ? status : join(am, ops->reach);
            am->routes.device_atomics = atomics && network_of(am);
        }
        status = ami_agree(&group->boot, status);
    }
    for (int i = 0; i < group->count && status < 0; i++)
        abandon(group->ams[i], ops->reach);
    return status;
}

/* No peer needs it, but one that was asked for must be able to start. */
static int verify_transport(struct group *group, const struct transport_ops *ops)
{
    struct transport *transport = NULL;
    int status = ami_transport_open(ops, &group->ams[0]->env, &transport);
    ami_transport_close(&transport);
    return ami_agree(&group->boot, status);
}

static int fail_between_hosts(const struct group *group)
{
    char chosen[SETTING_TEXT_MAX] = "", others[SETTING_TEXT_MAX] = "";
    for (int i = 0; ami_transports[i]; i++) {
        if (group->settings->transports >> i & 1)
            ami_append(chosen, sizeof chosen, ",", "%s", ami_transports[i]->name);
        else if (ami_transports[i]->reach == REACH_ANY)
            ami_append(others, sizeof others, " or ", "%s", ami_transports[i]->name);
    }
    return ami_fail(AM_ERR_CONFIG,
                    "AM_TRANSPORT=%s cannot connect hosts '%s' and '%s' (other namespaces count as "
                    "other hosts); unset it, or add %s",
                    chosen, group->layout->hosts[0].name, group->layout->hosts[1].name, others);
}

int ami_choose_routes(struct group *group)
{
    size_t asked = group->settings->transports;
    const struct layout *layout = group->layout;
    bool within_hosts = layout->host_count < layout->size;
    bool between_hosts = layout->host_count > 1;
    bool only_route = true;
    char reasons[ERROR_TEXT_MAX] = "";
    for (int i = 0; ami_transports[i]; i++) {
        const struct transport_ops *ops = ami_transports[i];
        bool needed = within_hosts || (between_hosts && ops->reach == REACH_ANY);
        if (asked ? !(asked >> i & 1) : !needed)
            continue;
        int status =
            needed ? start_transport(group, ops, only_route) : verify_transport(group, ops);
        if (status < 0 && (asked || status != AM_ERR_CONFIG || group->boot.broken))
            return status;
        if (status < 0) {
            ami_append(reasons, sizeof reasons, "; ", "%s", am_last_error());
        } else if (needed) {
            within_hosts = only_route = false;
            between_hosts &= ops->reach != REACH_ANY;
        }
    }
    if (!within_hosts && !between_hosts)
        return AM_OK;
    return asked ? fail_between_hosts(group)
                 : ami_fail(AM_ERR_CONFIG, "no transport connects the ranks; %s", reasons);
}

int am_transport_info(const am_config_t *given, int index, am_transport_info_t *info)
{
    if (!info || index < 0)
        return ami_fail(AM_ERR_ARG, "am_transport_info: info is NULL or index is negative");
    for (int i = 0; i <= index; i++)
        if (!ami_transports[i])
            return 0;
    am_config_t config;
    int status = ami_config_resolve(given, &config);
    if (status < 0)
        return status;
    struct transport_env env = {.size = 1, .settings = &config.settings.transport};
    struct transport *transport = NULL;
    status = ami_transport_open(ami_transports[index], &env, &transport);
    *info = (am_transport_info_t){.name = ami_transports[index]->name, .status = status};
    snprintf(info->detail, sizeof info->detail, "%s",
             status < 0 ? am_last_error() : transport->detail);
    ami_transport_close(&transport);
    return 1;
}
