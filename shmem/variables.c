/*
 * Makes the executable's global and static variables symmetric. Where PEs share a host, their pages
 * are swapped for ones from am_mem_alloc, at the same address, so that neighbours can map them.
 */
#include "shmem/memory.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define RANGES_MAX 4

struct range {
    char *base;
    size_t size;
    bool is_shared;
};

static struct layout {
    struct range variables[RANGES_MAX], constants[RANGES_MAX];
    size_t variable_count, constant_count;
} layout;

static _Thread_local char *snapshots[RANGES_MAX]; /* for the child of a fork */

static size_t page_size(void)
{
    return (size_t)getpagesize();
}

/* The first object is the executable. */
static int find_ranges(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    uintptr_t read_only_until = 0;
    const ElfW(Phdr) *first = object->dlpi_phdr, *last = first + object->dlpi_phnum;
    for (const ElfW(Phdr) *part = first; part < last; part++)
        if (part->p_type == PT_GNU_RELRO)
            read_only_until = object->dlpi_addr + part->p_vaddr + part->p_memsz;
    for (const ElfW(Phdr) *part = first; part < last; part++) {
        uintptr_t start = object->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        bool is_writable = part->p_flags & PF_W;
        if (part->p_type != PT_LOAD)
            continue;
        if (is_writable && end > read_only_until && layout.variable_count < RANGES_MAX) {
            start = larger(start, read_only_until) & -page_size();
            layout.variables[layout.variable_count++] =
                (struct range){(char *)start, round_up(end, page_size()) - start, false};
        } else if (!is_writable && layout.constant_count < RANGES_MAX) {
            layout.constants[layout.constant_count++] =
                (struct range){(char *)start, end - start, false};
        }
    }
    return 1;
}

/*
 * Into zeroed pages, of which it touches only those that need it. It is not memcpy, which
 * AddressSanitizer would stop at the gaps that it puts between variables.
 */
__attribute__((no_sanitize("address", "thread"))) static void copy_pages(char *to,
                                                                         const struct range *from)
{
    const volatile uint64_t *words = (const uint64_t *)(const void *)from->base;
    for (size_t i = 0; i < from->size / sizeof *words; i++) {
        uint64_t word = words[i];
        if (word)
            ((uint64_t *)(void *)to)[i] = word;
    }
}

/* An old size of 0 leaves shared pages in their old place too, and fails for private ones. */
static bool move_over(const struct range *range, char *pages, size_t old_size)
{
    return mremap(pages, old_size, range->size, MREMAP_MAYMOVE | MREMAP_FIXED, range->base) !=
           MAP_FAILED;
}

/* A signal handler's stores between the copy and the move would be lost. */
static bool replace_pages(const struct range *range, char *pages, size_t old_size)
{
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    copy_pages(pages, range);
    bool moved = move_over(range, pages, old_size);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    return moved;
}

static char *private_pages(const char *call, size_t size)
{
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        amsh_fail(call, "no memory for a private copy of the program's variables: %m");
    return pages;
}

/* Without these three, a child would change its parent's variables. */
static void before_fork(void)
{
    for (size_t i = 0; i < layout.variable_count; i++) {
        const struct range *range = &layout.variables[i];
        snapshots[i] = range->is_shared ? private_pages("fork", range->size) : NULL;
        if (snapshots[i])
            copy_pages(snapshots[i], range);
    }
}

static void in_parent(void)
{
    for (size_t i = 0; i < layout.variable_count; i++)
        if (snapshots[i])
            munmap(snapshots[i], layout.variables[i].size);
}

static void in_child(void)
{
    for (size_t i = 0; i < layout.variable_count; i++)
        if (snapshots[i] &&
            !move_over(&layout.variables[i], snapshots[i], layout.variables[i].size))
            _exit(1);
    for (size_t i = 0; i < layout.variable_count; i++)
        layout.variables[i].is_shared = false;
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

static bool has_neighbours(void)
{
    am_rank_info_t info;
    for (int pe = 0; pe < amsh_job.size; pe++)
        if (am_rank_info(amsh_job.am, pe, &info) >= 0 && strcmp(info.route, "shm") == 0)
            return true;
    return false;
}

/* Where the pages cannot be swapped, as under Valgrind, neighbours reach them by messages. */
static am_mem_t *expose(const char *call, struct range *range)
{
    am_mem_t *mem = NULL;
    void *pages;
    if (has_neighbours() && am_mem_alloc(amsh_job.am, range->size, &pages, &mem) == AM_OK) {
        range->is_shared = replace_pages(range, pages, 0);
        if (range->is_shared)
            return mem;
        am_mem_release(amsh_job.am, mem);
    }
    require_ok(call, am_mem_register(amsh_job.am, range->base, range->size, &mem));
    return mem;
}

void amsh_variables_open(const char *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    dl_iterate_phdr(find_ranges, NULL);
    uint64_t sizes[RANGES_MAX];
    for (size_t i = 0; i < RANGES_MAX; i++)
        sizes[i] = layout.variables[i].size;
    if (!amsh_agree(call, sizes, RANGES_MAX)) /* the PEs run different executables */
        layout = (struct layout){0};
    for (size_t i = 0; i < layout.variable_count; i++) {
        struct range *range = &layout.variables[i];
        amsh_segment_add(call, expose(call, range), 0, range->base, range->size);
    }
}

void amsh_variables_close(const char *call)
{
    for (size_t i = 0; i < layout.variable_count; i++) {
        const struct range *range = &layout.variables[i];
        if (range->is_shared &&
            !replace_pages(range, private_pages(call, range->size), range->size))
            amsh_fail(call, "cannot make the program's variables private again: %m");
    }
    layout = (struct layout){0};
}

bool amsh_is_constant(const void *address, size_t size)
{
    for (size_t i = 0; i < layout.constant_count; i++) {
        size_t offset = (uintptr_t)address - (uintptr_t)layout.constants[i].base;
        if (offset < layout.constants[i].size && size <= layout.constants[i].size - offset)
            return true;
    }
    return false;
}
