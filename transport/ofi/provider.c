#include "transport/ofi/provider.h"

#include "transport/interfaces.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#define API_VERSION FI_VERSION(1, 9)
#define MODES (FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA)
/* The last three concern only what is never done here: remapping, counters and device memory. */
#define MR_MODES                                                                                   \
    (FI_MR_LOCAL | FI_MR_RAW | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |                \
     FI_MR_ENDPOINT | FI_MR_MMU_NOTIFY | FI_MR_RMA_EVENT | FI_MR_HMEM)
#define EAGER_MAX ((size_t)16 << 10)     /* where cxi and ofi_rxm turn to a rendezvous */
#define STREAMED_MAX ((size_t)257 << 10) /* a power of two, and its headers */

/* Best first. The row without a name stands for all others. */
static const struct known {
    const char *name;
    unsigned traits;
    const char *network, *sysfs; /* of an adapter that only libfabric drives well */
} known[] = {
    {"cxi", SERVES_RMA | SERVES_ATOMICS, "Slingshot", "/sys/class/cxi/cxi*"},
    {"efa", 0, "EFA", "/sys/bus/pci/drivers/efa/*/infiniband"},
    {"opx", 0, "Omni-Path", "/sys/bus/pci/drivers/hfi1/*/infiniband"},
    {"psm2", .traits = 0},
    {"verbs", .traits = SERVES_RMA | COMPLETES_EARLY},
    {"psm3", .traits = 0},
    {"tcp", .traits = ON_SOCKETS},
    {"net", .traits = ON_SOCKETS},
    {"udp", .traits = ON_SOCKETS},
    {"sockets", .traits = ON_SOCKETS},
    {NULL, .traits = 0},
};

static const struct known *adapter_on_host(void)
{
    for (const struct known *row = known; row->sysfs; row++) {
        glob_t found;
        if (glob(row->sysfs, GLOB_NOSORT, NULL, &found) == 0) {
            globfree(&found);
            return row;
        }
    }
    return NULL;
}

bool ami_ofi_claims_host(void)
{
    return adapter_on_host();
}

/* A name such as tcp;ofi_rxm starts with the provider that moves the bytes. */
static const struct known *row_of(const struct fi_info *info)
{
    const char *name = info->fabric_attr->prov_name;
    size_t length = strcspn(name, ";");
    const struct known *row = known;
    while (row->name && (strlen(row->name) != length || strncmp(name, row->name, length) != 0))
        row++;
    return row;
}

static bool is_streamed(const struct fi_info *info)
{
    return row_of(info)->traits & ON_SOCKETS && info->ep_attr->protocol != FI_PROTO_RXM &&
           info->ep_attr->protocol != FI_PROTO_RXD;
}

/* Lower is better: by provider, then by how much a layer on it has to do, then IPv4. */
static long cost_of(const struct fi_info *info)
{
    long layer = info->ep_attr->protocol == FI_PROTO_RXD ? 3
                 : info->ep_attr->protocol == FI_PROTO_RXM
                     ? 2
                     : !!strchr(info->fabric_attr->prov_name, ';');
    return ((row_of(info) - known) * 4 + layer) * 2 + (info->addr_format == FI_SOCKADDR_IN6);
}

enum demand { DEMAND_DATAGRAMS, DEMAND_MESSAGES, DEMAND_MODES, DEMAND_RMA, DEMAND_ATOMICS };

/* Asking for FI_REMOTE_COMM would also lose tcp, which has it only among its domain's caps. */
static struct fi_info *without_local_ones(struct fi_info *all)
{
    for (struct fi_info **place = &all, *info; (info = *place);) {
        uint64_t reach = (info->caps | info->domain_attr->caps) & (FI_LOCAL_COMM | FI_REMOTE_COMM);
        if (reach & FI_REMOTE_COMM || (!reach && info->addr_format != FI_ADDR_STR)) {
            place = &info->next;
            continue;
        }
        *place = info->next;
        info->next = NULL;
        ami_fi.freeinfo(info);
    }
    return all;
}

/* The providers that meet all demands up to this one, or NULL. name may be NULL. */
static struct fi_info *query(enum demand last, const char *name)
{
    struct fi_info *hints = ami_fi.dupinfo(NULL), *found = NULL;
    if (!hints)
        return NULL;
    hints->ep_attr->type = FI_EP_RDM;
    hints->caps = (last >= DEMAND_MESSAGES ? FI_MSG : 0) | (last >= DEMAND_RMA ? FI_RMA : 0) |
                  (last >= DEMAND_ATOMICS ? FI_ATOMIC : 0);
    hints->mode = last >= DEMAND_MODES ? MODES : ~UINT64_C(0);
    hints->domain_attr->mr_mode = last >= DEMAND_MODES ? MR_MODES : ~3; /* all the single bits */
    if (last >= DEMAND_MODES) {
        hints->domain_attr->threading = FI_THREAD_DOMAIN;
        hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
        hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    }
    hints->fabric_attr->prov_name = name ? strdup(name) : NULL;
    if (ami_fi.getinfo(API_VERSION, NULL, NULL, 0, hints, &found) != 0)
        found = NULL;
    ami_fi.freeinfo(hints);
    return last >= DEMAND_MESSAGES ? without_local_ones(found) : found;
}

static int explain_absence(void)
{
    static const char *const lacks[] = {
        "reliable datagram endpoints (FI_EP_RDM) on any device of this host, or is not built in",
        "messages between hosts (FI_MSG, FI_REMOTE_COMM)",
        "flow control (FI_RM_ENABLED), or demands a mode that libam lacks, such as FI_MSG_PREFIX"};
    enum demand demand = DEMAND_DATAGRAMS;
    for (struct fi_info *found; demand < DEMAND_MODES && (found = query(demand, NULL)); demand++)
        ami_fi.freeinfo(found);
    const char *asked = getenv("FI_PROVIDER");
    return ami_fail(AM_ERR_CONFIG, "ofi: %s%.64s lacks %s; 'fi_info' shows what there is",
                    asked ? "FI_PROVIDER=" : "every provider", asked ? asked : "", lacks[demand]);
}

static const struct fi_info *cheapest(const struct fi_info *all, const char *domains)
{
    const struct fi_info *best = NULL;
    for (; all; all = all->next)
        if ((!*domains || ami_is_listed(domains, all->domain_attr->name)) &&
            (!best || cost_of(all) < cost_of(best)))
            best = all;
    return best;
}

/* Those that the setting allows, of the model's provider or of any. Returns how many. */
static int list_domains(const struct fi_info *all, const struct fi_info *model, const char *allowed,
                        char list[DEVICE_LIST_MAX])
{
    int count = 0;
    for (*list = '\0'; all; all = all->next) {
        const char *name = all->domain_attr->name;
        if ((model && cost_of(all) / 2 != cost_of(model) / 2) || ami_is_listed(list, name) ||
            (*allowed && !ami_is_listed(allowed, name)) ||
            strlen(list) + strlen(name) + 1 >= DEVICE_LIST_MAX)
            continue;
        ami_append(list, DEVICE_LIST_MAX, ",", "%s", name);
        count++;
    }
    return count;
}

/* Narrows the list to one: the best interface, or else the adapter whose turn this rank has. */
static void pick_domain(const struct transport_env *env, unsigned traits, char *list, int count)
{
    struct ifaddrs *interfaces;
    if (traits & ON_SOCKETS && getifaddrs(&interfaces) == 0) {
        const struct ifaddrs *best = ami_best_interface(interfaces, list);
        if (best)
            snprintf(list, DEVICE_LIST_MAX, "%s", best->ifa_name);
        freeifaddrs(interfaces);
        return;
    }
    int turn = 0;
    for (int rank = 0; rank < env->rank; rank++)
        turn += env->hosts[rank] == env->hosts[env->rank];
    const char *name = list;
    for (turn = count ? turn % count : 0; turn > 0; turn--)
        name += strcspn(name, ",") + 1;
    memmove(list, name, strlen(name) + 1);
    list[strcspn(list, ",")] = '\0';
}

static bool is_wanted(size_t wish, bool by_default)
{
    return wish == WISH_AUTO ? by_default : wish == WISH_YES;
}

/*
 * The same provider and domain with as much as the settings ask for, or NULL. A provider that
 * serves transfers in software does so unseen: am_flush cannot wait for one, nor a release stop it.
 */
static struct fi_info *with_one_sided(const struct transport_settings *settings,
                                      const struct fi_info *plain)
{
    unsigned traits = row_of(plain)->traits;
    bool atomics = is_wanted(settings->ofi_atomics, traits & SERVES_ATOMICS);
    bool rma = is_wanted(settings->ofi_rma, atomics || traits & SERVES_RMA);
    enum demand demand = !rma ? DEMAND_MODES : atomics ? DEMAND_ATOMICS : DEMAND_RMA;
    struct fi_info *chosen = NULL;
    for (; !chosen && demand >= DEMAND_RMA; demand--) {
        struct fi_info *all = query(demand, plain->fabric_attr->prov_name);
        const struct fi_info *best = cheapest(all, plain->domain_attr->name);
        chosen = best ? ami_fi.dupinfo(best) : NULL;
        ami_fi.freeinfo(all);
        if (chosen) /* a provider may offer more than it is asked for */
            chosen->caps &= demand == DEMAND_RMA ? ~FI_ATOMIC : ~UINT64_C(0);
    }
    if (!chosen && (chosen = ami_fi.dupinfo(plain)))
        chosen->caps &= ~(FI_RMA | FI_ATOMIC);
    return chosen;
}

static int give_reason(struct provider *provider)
{
    const struct known *adapter = adapter_on_host();
    if (getenv("FI_PROVIDER"))
        snprintf(provider->reason, sizeof provider->reason, "FI_PROVIDER asks for it");
    else if (!adapter)
        snprintf(provider->reason, sizeof provider->reason, "it is this host's fastest provider");
    else if (!(provider->traits & ON_SOCKETS))
        snprintf(provider->reason, sizeof provider->reason, "this host has %s", adapter->network);
    else
        return ami_fail(AM_ERR_CONFIG,
                        "ofi: this host has %s, but libfabric offers no %s provider for it; load "
                        "one that does, or set FI_PROVIDER=tcp",
                        adapter->network, adapter->name);
    return AM_OK;
}

/* Under load, its completion queue overwrites itself. That was mended in 2.3.1. */
static int refuse_old_udp(const struct fi_info *info)
{
    const char *name = row_of(info)->name;
    uint32_t version = ami_fi.version();
    if (!name || strcmp(name, "udp") != 0 || version >= FI_VERSION(2, 4))
        return AM_OK;
    return ami_fail(AM_ERR_CONFIG,
                    "ofi: the udp provider of libfabric %u.%u can corrupt messages; use libfabric "
                    "2.4 or newer, or set FI_PROVIDER=tcp",
                    FI_MAJOR(version), FI_MINOR(version));
}

static int choose_among(const struct transport_env *env, const struct fi_info *all,
                        struct provider *provider)
{
    const char *allowed = env->settings->ofi_device;
    char domains[DEVICE_LIST_MAX];
    const struct fi_info *best = cheapest(all, allowed);
    if (!best) {
        list_domains(all, NULL, "", domains);
        return ami_fail(AM_ERR_CONFIG, "AM_OFI_DEVICE=%s names no domain; this host has: %s",
                        allowed, domains);
    }
    int status = refuse_old_udp(best);
    if (status < 0)
        return status;
    provider->traits = row_of(best)->traits;
    pick_domain(env, provider->traits, domains, list_domains(all, best, allowed, domains));
    struct fi_info *info = provider->info = with_one_sided(env->settings, cheapest(all, domains));
    if (!info)
        return ami_fail(AM_ERR_NOMEM, "ofi: no memory to describe the provider");
    provider->message_max =
        smaller(is_streamed(info) ? STREAMED_MAX : EAGER_MAX, info->ep_attr->max_msg_size);
    if (provider->message_max < (size_t)8 << 10)
        return ami_fail(AM_ERR_CONFIG, "ofi: %s lacks messages of 8 KiB",
                        info->fabric_attr->prov_name);
    if (env->settings->ofi_rma == WISH_YES && !(info->caps & FI_RMA))
        return ami_fail(AM_ERR_CONFIG, "AM_OFI_RMA=yes, but %s lacks FI_RMA",
                        info->fabric_attr->prov_name);
    return give_reason(provider);
}

int ami_ofi_choose(const struct transport_env *env, struct provider *provider)
{
    struct fi_info *all = query(DEMAND_MODES, NULL);
    int status = all ? choose_among(env, all, provider) : explain_absence();
    ami_fi.freeinfo(all);
    return status;
}
