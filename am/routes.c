/* Gives each pair of ranks the first transport that starts on every process. */
#include "am/wiring.h"

#include "am/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An endpoint's part of the exchange. Its address follows, padded to 8 bytes. */
struct offer {
    uint32_t size;
    uint32_t atomics;
};

int ami_open_transport(const struct transport_ops *const *kinds, int kind,
                       const struct transport_env *env, struct transport **transport)
{
    if (!kinds[kind])
        return ami_fail(AM_ERR_CONFIG,
                        "%s: this libam was built without it; configure --with-%s, or change "
                        "AM_TRANSPORT",
                        ami_transport_names[kind], ami_transport_names[kind]);
    struct transport *opened;
    int status = kinds[kind]->open(env, &opened);
    if (status == AM_OK) {
        opened->ops = kinds[kind];
        *transport = opened;
    }
    return status;
}

static struct transport **slot_of(am_t *am, int kind)
{
    return kind == TRANSPORT_SHM ? &am->local : &am->network;
}

static void abandon(am_t *am, int kind)
{
    struct transport *transport = *slot_of(am, kind);
    if (!transport)
        return;
    transport->ops->close(transport);
    *slot_of(am, kind) = NULL;
    if (kind == TRANSPORT_SHM)
        am->rings.bell = &ami_silent_bell;
    for (int rank = 0; rank < am->size; rank++)
        if (am->peers[rank].link.via == transport)
            am->peers[rank].link = (struct link){.rank = rank};
}

static int make_offers(struct group *group, int kind, char **offers, size_t *size)
{
    for (int i = 0; i < group->count; i++)
        *size += sizeof(struct offer) + pad8((*slot_of(group->ams[i], kind))->address.size);
    char *at = *offers = calloc(1, *size + 1);
    if (!at)
        return ami_fail_errno("allocating for the exchange of addresses");
    for (int i = 0; i < group->count; i++) {
        const struct transport *transport = *slot_of(group->ams[i], kind);
        struct offer offer = {(uint32_t)transport->address.size, transport->atomics};
        memcpy(at, &offer, sizeof offer);
        memcpy(at + sizeof offer, transport->address.data, offer.size);
        at += sizeof offer + pad8(offer.size);
    }
    return AM_OK;
}

static int read_offers(const struct group *group, const struct span *all, struct span *addresses,
                       bool *atomics)
{
    for (int process = 0; process < group->boot.size; process++) {
        const char *at = all[process].data, *end = at + all[process].size;
        for (int rank = group->first_ranks[process]; rank < group->first_ranks[process + 1];
             rank++) {
            const struct offer *offer = (const struct offer *)(const void *)at;
            if ((size_t)(end - at) < sizeof *offer ||
                (size_t)(end - at) - sizeof *offer < pad8(offer->size))
                return ami_fail(AM_ERR_CONFIG, "rank %d sent a malformed address", rank);
            addresses[rank] = (struct span){offer + 1, offer->size};
            *atomics &= offer->atomics != 0;
            at += sizeof *offer + pad8(offer->size);
        }
    }
    return AM_OK;
}

static int join(am_t *am, int kind, const struct span *addresses, struct link **links)
{
    struct transport *transport = *slot_of(am, kind);
    int own_links = 0;
    for (int rank = 0; rank < am->size; rank++) {
        struct peer *peer = &am->peers[rank];
        links[rank] = &peer->link;
        if (!peer->link.via &&
            (transport->ops->network || peer->host == am->peers[am->rank].host)) {
            peer->link.via = transport;
            own_links++;
        }
    }
    if (!own_links) {
        abandon(am, kind);
        return AM_OK;
    }
    int status = transport->ops->join(transport, addresses, links);
    return status < 0 ? status : ami_sleep_watch(am, transport->fd);
}

static int join_all(struct group *group, int kind, const struct span *all, bool only_route)
{
    struct span *addresses = calloc((size_t)group->size, sizeof *addresses);
    struct link **links = calloc((size_t)group->size, sizeof(struct link *));
    bool atomics = only_route; /* a NIC's atomics are not atomic against a CPU's */
    int status = addresses && links ? read_offers(group, all, addresses, &atomics)
                                    : ami_fail_errno("allocating the table of addresses");
    for (int i = 0; i < group->count && status == AM_OK; i++) {
        status = join(group->ams[i], kind, addresses, links);
        group->ams[i]->nic_atomics = atomics && group->ams[i]->network;
    }
    free(addresses);
    free(links);
    return status;
}

static int start_transport(struct group *group, const struct transport_ops *const *kinds, int kind,
                           bool only_route)
{
    int status = AM_OK;
    for (int i = 0; i < group->count && status == AM_OK; i++)
        status = ami_open_transport(kinds, kind, &group->ams[i]->env, slot_of(group->ams[i], kind));
    char *offers = NULL;
    size_t size = 0;
    if (status == AM_OK)
        status = make_offers(group, kind, &offers, &size);
    struct exchanged all;
    status = ami_exchange(&group->boot, status, (struct span){offers, size}, &all);
    if (status == AM_OK)
        status = ami_agree(&group->boot, join_all(group, kind, all.spans, only_route));
    ami_exchanged_free(&all);
    free(offers);
    for (int i = 0; i < group->count && status < 0; i++)
        abandon(group->ams[i], kind);
    return status;
}

/* No peer needs it, but one that was asked for must be able to start. */
static int verify_transport(struct group *group, const struct transport_ops *const *kinds, int kind)
{
    struct transport *transport;
    int status = ami_open_transport(kinds, kind, &group->ams[0]->env, &transport);
    if (status == AM_OK)
        transport->ops->close(transport);
    return ami_agree(&group->boot, status);
}

int ami_choose_routes(struct group *group, const struct transport_ops *const *kinds)
{
    size_t asked = group->settings->transports;
    bool within_hosts = group->host_count<group->size, between_hosts = group->host_count> 1;
    bool only_route = true;
    char reasons[ERROR_TEXT_MAX] = "";
    for (int kind = 0; kind < TRANSPORT_KINDS; kind++) {
        bool needed = within_hosts || (between_hosts && kind != TRANSPORT_SHM);
        if (asked ? !(asked >> kind & 1) : !needed)
            continue;
        int status = needed ? start_transport(group, kinds, kind, only_route)
                            : verify_transport(group, kinds, kind);
        if (status < 0 && (asked || status != AM_ERR_CONFIG))
            return status;
        size_t used = strlen(reasons);
        if (status < 0) {
            snprintf(reasons + used, sizeof reasons - used, "; %s", am_last_error());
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
            group->hosts[0], group->hosts[1]);
    return ami_fail(AM_ERR_CONFIG, "no transport connects the ranks%s", reasons);
}
