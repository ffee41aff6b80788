/* Which parts of a range may be written. The kernel is asked, so that no page is touched. */
#include "am/mem/memory.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>

/* Linux 6.11's struct procmap_query, which older headers lack. */
struct mapping_query {
    uint64_t size, flags, address;
    uint64_t start, end, permissions;
    uint64_t unused[7];
};
#define QUERY_MAPPING _IOWR('f', 17, struct mapping_query)
enum { MAY_READ = 1, MAY_WRITE = 2 };

/* The same from the text, which takes time for every mapping below the address. */
static bool read_up_to(FILE *maps, struct mapping_query *mapping)
{
    char read, write;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    while (fscanf(maps, "%" SCNx64 "-%" SCNx64 " %c%c%*[^\n]", &mapping->start, &mapping->end,
                  &read, &write) == 4) {
        mapping->permissions = (read == 'r' ? MAY_READ : 0) | (write == 'w' ? MAY_WRITE : 0);
        if (mapping->end > mapping->address)
            return mapping->start <= mapping->address;
    }
    return false;
}

static bool find_mapping(FILE *maps, struct mapping_query *mapping)
{
    return ioctl(fileno(maps), QUERY_MAPPING, mapping) == 0 ||
           (errno != ENOENT && read_up_to(maps, mapping));
}

static int add_read_only(struct protection *protection, struct range range)
{
    if (protection->count && protection->read_only[protection->count - 1].end == range.start)
        protection->read_only[protection->count - 1].end = range.end;
    else if (protection->count < READ_ONLY_RANGES_MAX)
        protection->read_only[protection->count++] = range;
    else
        return ami_fail(AM_ERR_LIMIT,
                        "am_mem_register: the range has more than %d separate read-only parts; "
                        "register it in pieces",
                        READ_ONLY_RANGES_MAX);
    return AM_OK;
}

int ami_find_protection(const void *base, size_t size, struct protection *protection)
{
    FILE *maps = fopen("/proc/thread-self/maps", "re");
    if (!maps)
        return ami_fail_errno("am_mem_register: opening /proc/thread-self/maps");
    int status = AM_OK;
    for (size_t at = 0, end; at < size && status == AM_OK; at = end) {
        struct mapping_query mapping = {.size = sizeof mapping, .address = (uintptr_t)base + at};
        bool found = find_mapping(maps, &mapping);
        end = smaller(mapping.end - (uintptr_t)base, size);
        if (ferror(maps))
            status = ami_fail_errno("am_mem_register: reading /proc/thread-self/maps");
        else if (!found || !(mapping.permissions & (MAY_READ | MAY_WRITE)))
            status = ami_fail(AM_ERR_ARG,
                              "am_mem_register: byte %zu of the %zu at %p is not mapped, or cannot "
                              "be read",
                              at, size, base);
        else if (!(mapping.permissions & MAY_WRITE))
            status = add_read_only(protection, (struct range){at, end});
    }
    fclose(maps);
    return status;
}
