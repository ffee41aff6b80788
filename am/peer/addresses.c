/* Where each rank is. Its address is fetched on first use, so a silent peer costs no request. */
#include "am/peer/bootstrap.h"

#include "am/peer/grid.h"

#include <string.h>

/* After its header, a value has for each endpoint this size and the address, padded to 8 bytes. */
typedef uint64_t address_size_t;

int ami_first_rank(const struct group *group)
{
    int rank = 0, before = group->boot.rank;
    for (const struct block *block = blocks_of(group->layout); before > 0; block++) {
        rank += (before < block->processes ? before : block->processes) * block->endpoints;
        before -= block->processes;
    }
    return rank;
}

int ami_addresses_create(am_t *am, const struct group *group)
{
    struct address_table *table = &am->addresses;
    struct layout *layout = group->layout;
    table->boot = group->boot;
    table->header_size = group->header_size;
    table->hosts = calloc((size_t)am->size, sizeof *table->hosts);
    table->host_names = calloc((size_t)layout->host_count, sizeof *table->host_names);
    table->blocks = calloc((size_t)layout->block_count, sizeof *table->blocks);
    table->values = calloc((size_t)group->boot.size, sizeof *table->values);
    if (!table->hosts || !table->host_names || !table->blocks || !table->values)
        return ami_fail_errno("allocating the table of ranks");
    for (int host = 0; host < layout->host_count; host++)
        memcpy(table->host_names[host], layout->hosts[host].name, sizeof *table->host_names);
    const struct block *block =
        memcpy(table->blocks, blocks_of(layout), (size_t)layout->block_count * sizeof *block);
    for (int rank = 0; rank < am->size; block++) {
        for (int i = 0; i < block->processes * block->endpoints; i++, rank++) {
            table->hosts[rank] = block->first_host + i / block->endpoints * block->host_step;
            if (rank == am->rank)
                table->crowded = block->crowded;
        }
    }
    table->host_count = layout->host_count;
    table->ring_next = ami_ring_neighbour(am, 1);
    table->ring_previous = ami_ring_neighbour(am, -1);
    table->taken_cpus = layout->hosts[host_of(am, am->rank)].taken_cpus;
    return AM_OK;
}

static struct span own_address(const am_t *am, enum reach reach)
{
    return am && am->routes.by_reach[reach] ? am->routes.by_reach[reach]->address
                                            : (struct span){"", 0};
}

int ami_pack_addresses(const struct group *group, struct span header, enum reach reach,
                       void **value, size_t *size)
{
    *size = header.size;
    for (int i = 0; i < group->count; i++)
        *size += sizeof(address_size_t) + pad8(own_address(group->ams[i], reach).size);
    if (!(*value = calloc(1, *size + 1)))
        return ami_fail_errno("allocating for the exchange of addresses");
    char *at = mempcpy(*value, header.data, header.size);
    for (int i = 0; i < group->count; i++) {
        struct span address = own_address(group->ams[i], reach);
        at = mempcpy(at, &(address_size_t){address.size}, sizeof(address_size_t));
        memcpy(at, address.data, address.size);
        at += pad8(address.size);
    }
    return AM_OK;
}

static int fetch(struct address_table *table, int process)
{
    char *value;
    size_t size;
    int status = ami_read_value(&table->boot, process, (void **)&value, &size);
    if (status < 0)
        return status;
    char *kept = table->values[process] = malloc(sizeof size + size);
    if (kept)
        memcpy(mempcpy(kept, &size, sizeof size), value, size);
    free(value);
    return kept ? AM_OK : ami_fail_errno("keeping a rank's address");
}

static int process_of(const struct address_table *table, int rank, int *endpoint)
{
    const struct block *block = table->blocks;
    int process = 0;
    for (; rank >= block->processes * block->endpoints; block++) {
        rank -= block->processes * block->endpoints;
        process += block->processes;
    }
    *endpoint = rank % block->endpoints;
    return process + rank / block->endpoints;
}

void ami_report_outlived(const am_t *am, int rank)
{
    int endpoint;
    ami_boot_report_outlived(&am->addresses.boot, process_of(&am->addresses, rank, &endpoint));
}

int ami_locate(void *core, int rank, struct span *address)
{
    struct address_table *table = &((am_t *)core)->addresses;
    int endpoint, process = process_of(table, rank, &endpoint);
    int status = table->values[process] ? AM_OK : fetch(table, process);
    if (status < 0)
        return status;
    size_t size, at = table->header_size;
    memcpy(&size, table->values[process], sizeof size);
    const char *value = table->values[process] + sizeof size;
    for (address_size_t length; at + sizeof length <= size; at += pad8(length)) {
        memcpy(&length, value + at, sizeof length);
        at += sizeof length;
        if (length > size - at)
            break;
        if (endpoint-- == 0) {
            *address = (struct span){value + at, length};
            return AM_OK;
        }
    }
    return ami_fail(AM_ERR_CONFIG, "rank %d sent a malformed address", process);
}

static void forget_addresses(struct address_table *table)
{
    for (int process = 0; table->values && process < table->boot.size; process++) {
        if (!table->values[process]) /* a store would make the page resident */
            continue;
        free(table->values[process]);
        table->values[process] = NULL;
    }
}

int ami_adopt_addresses(am_t *am, const struct boot *boot)
{
    forget_addresses(&am->addresses);
    am->addresses.boot = *boot;
    am->addresses.header_size = 0;
    if (ami_boot_values_last(boot))
        return AM_OK;
    int status = AM_OK;
    for (int i = 0; i < boot->size && status == AM_OK; i++)
        status = fetch(&am->addresses, i);
    return status;
}

void ami_addresses_destroy(am_t *am)
{
    forget_addresses(&am->addresses);
    free(am->addresses.values);
    free(am->addresses.grid.starts);
    free(am->addresses.blocks);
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
