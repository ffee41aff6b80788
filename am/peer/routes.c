/*
 * Gives each pair of ranks the first transport that starts on every process. One exchange both
 * agrees that the transport within hosts has started and carries the network's addresses.
 */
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

static void abandon_all(struct group *group, enum reach reach)
{
    for (int i = 0; i < group->count; i++)
        abandon(group->ams[i], reach);
}

/* LACKS_ATOMICS is no failure. */
static int open_all(struct group *group, const struct transport_ops *ops)
{
    int status = AM_OK;
    for (int i = 0; i < group->count && status >= 0; i++) {
        struct transport **transport = &group->ams[i]->routes.by_reach[ops->reach];
        int opened = ami_transport_open(ops, &group->ams[i]->env, transport);
        if (opened < 0 || !((*transport)->caps.flags & LINK_DEVICE_ATOMICS))
            status = opened < 0 ? opened : LACKS_ATOMICS;
    }
    return status;
}

static bool is_allowed(const struct group *group, int index)
{
    return !group->settings->transports || group->settings->transports >> index & 1;
}

uint16_t ami_claims_on_host(void)
{
    uint16_t claims = 0;
    for (int i = 0; ami_transports[i]; i++)
        if (ami_transports[i]->claims_host && ami_transports[i]->claims_host())
            claims |= 1U << i;
    return claims;
}

/* The allowed transport of that reach to try after so many others have failed, or NULL. */
static const struct transport_ops *find_transport(const struct group *group, enum reach reach,
                                                  int failed)
{
    unsigned claims = group->layout ? group->layout->claims : 0;
    for (int claimed = 1; claimed >= 0; claimed--)
        for (int i = 0; ami_transports[i]; i++)
            if (ami_transports[i]->reach == reach && is_allowed(group, i) &&
                (int)(claims >> i & 1) == claimed && failed-- == 0)
                return ami_transports[i];
    return NULL;
}

void ami_open_near_route(struct group *group)
{
    if (group->boot.size == 1 && group->count == 1)
        return;
    group->near = find_transport(group, REACH_HOST, 0);
    int status = group->near ? open_all(group, group->near) : AM_OK;
    ami_keep_failure(&group->near_failure, status < 0 ? status : AM_OK);
}

static void join_near_route(struct group *group)
{
    int status = AM_OK;
    for (int i = 0; i < group->count && status == AM_OK && group->layout->near_is_open; i++)
        status = join(group->ams[i], REACH_HOST);
    if (status < 0)
        ami_keep_failure(&group->near_failure, status);
}

static void drop_near_route(struct group *group)
{
    abandon_all(group, REACH_HOST);
    group->near = NULL;
    group->near_failure.status = AM_OK;
}

static int near_status(const struct group *group)
{
    struct failure copy = group->near_failure;
    return ami_claim_failure(&copy);
}

/* Those that were asked for must be able to start, even if no peer needs them. */
static int verify_unused(struct group *group, const struct transport_ops *network)
{
    int status = AM_OK;
    for (int i = 0; ami_transports[i] && status == AM_OK; i++) {
        const struct transport_ops *ops = ami_transports[i];
        struct transport *transport = NULL;
        if (group->settings->transports >> i & 1 && ops != group->near && ops != network)
            status = ami_transport_open(ops, &group->ams[0]->env, &transport);
        ami_transport_close(&transport);
    }
    return status;
}

/* Collective. network may be NULL. */
static int agree_on_routes(struct group *group, const struct transport_ops *network)
{
    void *value = NULL;
    size_t size = 0;
    int status = near_status(group);
    if (status == AM_OK && (status = verify_unused(group, network)) == AM_OK && network)
        status = open_all(group, network);
    if (status >= 0 && network &&
        ami_pack_addresses(group, (struct span){"", 0}, REACH_ANY, &value, &size) < 0)
        status = AM_ERR_NOMEM;
    status = ami_exchange(&group->boot, status, value, size);
    free(value);
    return status;
}

/* A rank that fails here is missed when its peers connect to it. */
static int join_network(struct group *group, bool atomics)
{
    int status = AM_OK;
    for (int i = 0; i < group->count && status == AM_OK; i++) {
        am_t *am = group->ams[i];
        status = ami_adopt_addresses(am, &group->boot);
        status = status < 0 ? status : join(am, REACH_ANY);
        am->routes.device_atomics = atomics && network_of(am);
    }
    return status;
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
    bool asked = group->settings->transports;
    bool within_hosts = group->layout->host_count < group->layout->size;
    bool between_hosts = group->layout->host_count > 1;
    char reasons[ERROR_TEXT_MAX] = "";
    if (within_hosts && group->near)
        join_near_route(group);
    else
        drop_near_route(group);
    for (int failed = 0;;) {
        bool needs_network = between_hosts || (within_hosts && !group->near);
        const struct transport_ops *network =
            needs_network ? find_transport(group, REACH_ANY, failed) : NULL;
        if (needs_network && !network)
            return asked ? fail_between_hosts(group)
                         : ami_fail(AM_ERR_CONFIG, "no transport connects the ranks; %s", reasons);
        int status = agree_on_routes(group, network);
        if (status >= 0)
            return network ? join_network(group, status != LACKS_ATOMICS) : AM_OK;
        if (asked || status != AM_ERR_CONFIG || group->boot.broken || (!network && !group->near))
            return status;
        ami_append(reasons, sizeof reasons, "; ", "%s", am_last_error());
        abandon_all(group, REACH_ANY);
        /* Which of the two was it? */
        status = group->near ? ami_agree(&group->boot, near_status(group)) : AM_OK;
        if (group->boot.broken)
            return status;
        if (status < 0)
            drop_near_route(group);
        else
            failed += network != NULL;
    }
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
