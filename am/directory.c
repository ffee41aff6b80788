/* Where each rank is. Its address is fetched on first use, so a silent peer costs no request. */
#include "am/wiring.h"

#include <stdlib.h>
#include <string.h>

/* A process's note has, for each endpoint, this size and then the address, padded to 8 bytes. */
typedef uint64_t address_size_t;

struct directory {
    struct boot boot; /* as it was after the exchange of addresses */
    struct listing {
        void *address;
        uint32_t size;
        int process;
    } ranks[];
};

int ami_directory_create(am_t *am, const struct group *group, int endpoint)
{
    struct layout *layout = group->layout;
    am->directory = calloc(1, sizeof *am->directory + (size_t)am->size * sizeof(struct listing));
    am->hosts = calloc((size_t)layout->host_count, sizeof *am->hosts);
    if (!am->directory || !am->hosts)
        return ami_fail_errno("allocating the table of ranks");
    for (int host = 0; host < layout->host_count; host++)
        memcpy(am->hosts[host], layout->hosts[host].name, sizeof *am->hosts);
    const struct stretch *stretch = stretches_of(layout);
    for (int rank = 0, process = 0; rank < am->size; stretch++) {
        for (int i = 0; i < stretch->processes; i++, process++) {
            int host = stretch->first_host + i * stretch->host_step;
            if (process == group->boot.rank) {
                am->rank = rank + endpoint;
                am->crowded = stretch->crowded;
                am->taken_cpus = layout->hosts[host].taken_cpus;
            }
            for (int end = rank + stretch->endpoints; rank < end; rank++) {
                am->peers[rank].link.rank = rank;
                am->peers[rank].host = host;
                am->directory->ranks[rank].process = process;
            }
        }
    }
    return AM_OK;
}

int ami_post_addresses(struct group *group, int status, int kind)
{
    size_t size = 0;
    for (int i = 0; i < group->count && status >= 0; i++)
        size += sizeof(address_size_t) + pad8((*slot_of(group->ams[i], kind))->address.size);
    char *note = calloc(1, size + 1), *at = note;
    if (!note && status >= 0)
        status = ami_fail_errno("allocating for the exchange of addresses");
    for (int i = 0; i < group->count && status >= 0; i++) {
        struct span address = (*slot_of(group->ams[i], kind))->address;
        memcpy(at, &(address_size_t){address.size}, sizeof(address_size_t));
        memcpy(at + sizeof(address_size_t), address.data, address.size);
        at += sizeof(address_size_t) + pad8(address.size);
    }
    status = ami_exchange(&group->boot, status, note, size);
    free(note);
    return status;
}

static int fetch(struct directory *directory, int rank)
{
    struct listing *listing = &directory->ranks[rank];
    char *note;
    size_t size, at = 0;
    int status = ami_read_note(&directory->boot, listing->process, (void **)&note, &size);
    if (status < 0)
        return status;
    /* Skips one address for each earlier endpoint of the process. */
    for (address_size_t length; at + sizeof length <= size; at += pad8(length)) {
        memcpy(&length, note + at, sizeof length);
        at += sizeof length;
        if (length > size - at)
            break;
        if (rank > 0 && directory->ranks[--rank].process == listing->process)
            continue;
        memmove(note, note + at, length);
        void *shrunk = realloc(note, length + 1);
        *listing = (struct listing){shrunk ? shrunk : note, (uint32_t)length, listing->process};
        return AM_OK;
    }
    free(note);
    return ami_fail(AM_ERR_CONFIG, "rank %d sent a malformed address", listing->process);
}

int ami_locate(void *core, int rank, struct span *address)
{
    struct directory *directory = ((am_t *)core)->directory;
    const struct listing *listing = &directory->ranks[rank];
    int status = listing->address ? AM_OK : fetch(directory, rank);
    *address = (struct span){listing->address, listing->size};
    return status;
}

static void forget_addresses(am_t *am)
{
    for (int rank = 0; am->directory && rank < am->size; rank++) {
        free(am->directory->ranks[rank].address);
        am->directory->ranks[rank].address = NULL;
    }
}

int ami_adopt_addresses(am_t *am, const struct boot *boot, bool for_good)
{
    forget_addresses(am);
    am->directory->boot = *boot;
    int status = AM_OK;
    for (int rank = 0; rank < am->size && status == AM_OK && for_good && !boot->by_launcher; rank++)
        status = fetch(am->directory, rank);
    return status;
}

void ami_directory_destroy(am_t *am)
{
    forget_addresses(am);
    free(am->directory);
    free(am->hosts);
}
