#include "base/pages.h"

#include "base/error.h"

#include <am/am.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static int fail_to_map(size_t size)
{
    if (errno != ENOMEM)
        return ami_fail_errno("mapping memory");
    return ami_fail(AM_ERR_NOMEM,
                    "mapping %zu bytes: %m; the process is out of memory, of mappings (sysctl "
                    "vm.max_map_count) or of address space ('ulimit -v')",
                    size);
}

/* Address space with nothing behind it, or MAP_FAILED. */
static void *reserve_aligned(size_t size)
{
    char *start = mmap(NULL, size + HUGE_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return start;
    size_t lead = -(uintptr_t)start % HUGE_PAGE_SIZE;
    if (lead)
        munmap(start, lead);
    munmap(start + lead + size, HUGE_PAGE_SIZE - lead);
    return start + lead;
}

int ami_map_pages(int fd, uint64_t offset, size_t size, void **memory)
{
    size = round_up(size, (size_t)getpagesize());
    void *place = size >= HUGE_PAGE_SIZE ? reserve_aligned(size) : NULL;
    if (place == MAP_FAILED)
        return fail_to_map(size);
    int flags = (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED) | (place ? MAP_FIXED : 0);
    void *mapped = mmap(place, size, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);
    if (mapped != MAP_FAILED) {
        *memory = mapped;
        return AM_OK;
    }
    int status = fail_to_map(size);
    if (place)
        munmap(place, size);
    return status;
}
