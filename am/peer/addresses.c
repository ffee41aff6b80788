/* Where each rank is. Its address is fetched on first use, so a silent peer costs no request. */
#include "am/peer/bootstrap.h"

#include <string.h>

/* A process's note has, for each endpoint, this size and then the address, padded to 8 bytes. */
typedef uint64_t address_size_t;

int ami_first_rank(const struct group *group)
{
    int rank = 0, before = group->boot.rank;
    for (const struct stretch *stretch = stretches_of(group->layout); before > 0; stretch++) {
        rank += (before < stretch->processes ? before : stretch->processes) * stretch->endpoints;
        before -= stretch->processes;
    }
    return rank;
}

int ami_addresses_create(am_t *am, const struct group *group)
{
    struct address_table *table = &am->addresses;
    struct layout *layout = group->layout;
    table->boot = group->boot;
    table->hosts = calloc((size_t)am->size, sizeof *table->hosts);
    table->host_names = calloc((size_t)layout->host_count, sizeof *table->host_names);
    table->stretches = calloc((size_t)layout->stretch_count, sizeof *table->stretches);
    table->notes = calloc((size_t)group->boot.size, sizeof *table->notes);
    if (!table->hosts || !table->host_names || !table->stretches || !table->notes)
        return ami_fail_errno("allocating the table of ranks");
    for (int host = 0; host < layout->host_count; host++)
        memcpy(table->host_names[host], layout->hosts[host].name, sizeof *table->host_names);
    const struct stretch *stretch = memcpy(table->stretches, stretches_of(layout),
                                           (size_t)layout->stretch_count * sizeof *stretch);
    for (int rank = 0; rank < am->size; stretch++) {
        for (int i = 0; i < stretch->processes * stretch->endpoints; i++, rank++) {
            table->hosts[rank] = stretch->first_host + i / stretch->endpoints * stretch->host_step;
            if (rank == am->rank)
                table->crowded = stretch->crowded;
        }
    }
    table->taken_cpus = layout->hosts[host_of(am, am->rank)].taken_cpus;
    return AM_OK;
}

int ami_post_addresses(struct group *group, int status, enum reach reach)
{
    size_t size = 0;
    for (int i = 0; i < group->count && status >= 0; i++)
        size += sizeof(address_size_t) + pad8(group->ams[i]->routes.by_reach[reach]->address.size);
    char *note = calloc(1, size + 1), *at = note;
    if (!note && status >= 0)
        status = ami_fail_errno("allocating for the exchange of addresses");
    for (int i = 0; i < group->count && status >= 0; i++) {
        struct span address = group->ams[i]->routes.by_reach[reach]->address;
        memcpy(at, &(address_size_t){address.size}, sizeof(address_size_t));
        memcpy(at + sizeof(address_size_t), address.data, address.size);
        at += sizeof(address_size_t) + pad8(address.size);
    }
    status = ami_exchange(&group->boot, status, note, size);
    free(note);
    return status;
}

static int fetch(struct address_table *table, int process)
{
    char *note;
    size_t size;
    int status = ami_read_note(&table->boot, process, (void **)&note, &size);
    if (status < 0)
        return status;
    char *kept = table->notes[process] = malloc(sizeof size + size);
    if (kept)
        memcpy(mempcpy(kept, &size, sizeof size), note, size);
    free(note);
    return kept ? AM_OK : ami_fail_errno("keeping a rank's address");
}

static int process_of(const struct address_table *table, int rank, int *endpoint)
{
    const struct stretch *stretch = table->stretches;
    int process = 0;
    for (; rank >= stretch->processes * stretch->endpoints; stretch++) {
        rank -= stretch->processes * stretch->endpoints;
        process += stretch->processes;
    }
    *endpoint = rank % stretch->endpoints;
    return process + rank / stretch->endpoints;
}

int ami_locate(void *core, int rank, struct span *address)
{
    struct address_table *table = &((am_t *)core)->addresses;
    int endpoint, process = process_of(table, rank, &endpoint);
    int status = table->notes[process] ? AM_OK : fetch(table, process);
    if (status < 0)
        return status;
    size_t size, at = 0;
    memcpy(&size, table->notes[process], sizeof size);
    const char *note = table->notes[process] + sizeof size;
    for (address_size_t length; at + sizeof length <= size; at += pad8(length)) {
        memcpy(&length, note + at, sizeof length);
        at += sizeof length;
        if (length > size - at)
            break;
        if (endpoint-- == 0) {
            *address = (struct span){note + at, length};
            return AM_OK;
        }
    }
    return ami_fail(AM_ERR_CONFIG, "rank %d sent a malformed address", process);
}

static void forget_addresses(struct address_table *table)
{
    for (int process = 0; table->notes && process < table->boot.size; process++) {
        if (!table->notes[process]) /* a store would make the page resident */
            continue;
        free(table->notes[process]);
        table->notes[process] = NULL;
    }
}

int ami_adopt_addresses(am_t *am, const struct boot *boot, bool for_good)
{
    forget_addresses(&am->addresses);
    am->addresses.boot = *boot;
    int status = AM_OK;
    for (int i = 0; i < boot->size && status == AM_OK && for_good && !boot->by_launcher; i++)
        status = fetch(&am->addresses, i);
    return status;
}

void ami_addresses_destroy(am_t *am)
{
    forget_addresses(&am->addresses);
    free(am->addresses.notes);
    free(am->addresses.stretches);
    free(am->addresses.host_names);
    free(am->addresses.hosts);
}

int am_rank_info(const am_t *am, int rank, am_rank_info_t *info)
{
    if (!am || !info || rank < 0)
        return ami_fail(AM_ERR_ARG, "am_rank_info: am or info is NULL, or rank is negative");
    if (rank >= am->size)
        return 0;
    *info = (am_rank_info_t){.host = host_name_of(am, rank),
                             .route = route_to(am, rank)->ops.name,
                             .host_index = host_of(am, rank)};
    return 1;
}
