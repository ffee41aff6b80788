/*
 * Memory that neighbours can map. Allocations are cut from windows of a file, and everybody maps
 * whole windows, since a process may have only some 65,000 mappings.
 *
 * No byte of a file is given out twice, so a peer's stale pointer cannot reach a later allocation.
 * Released pages become holes. A file that would outgrow 'ulimit -f' is followed by a new one.
 */
#include "transport/shm/shm.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define WINDOW_SIZE_LEAST ((size_t)4 << 20)
#define WINDOW_SIZE_MOST ((size_t)1 << 30)

/* The heap counts as one user of its current file, and of its current window. */
struct heap_file {
    int fd;
    uint64_t inode, end;
    size_t users;
};

struct window {
    struct heap_file *file;
    char *base;
    uint64_t offset;
    size_t size, used, users;
};

static void punch_hole(const struct window *window, size_t start, size_t size)
{
    fallocate(window->file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)(window->offset + start), (off_t)size);
}

static void leave_file(struct heap_file *file)
{
    if (!file || --file->users)
        return;
    close_if_open(&file->fd);
    free(file);
}

static void leave_window(struct window *window)
{
    if (!window || --window->users)
        return;
    munmap(window->base, window->size);
    punch_hole(window, 0, window->size); /* stale pointers may have filled some holes again */
    leave_file(window->file);
    free(window);
}

static int begin_file(struct heap *heap)
{
    struct heap_file *file = malloc(sizeof *file);
    if (!file)
        return ami_fail_errno("shm: allocating memory");
    *file = (struct heap_file){.users = 1};
    struct shared_file name;
    int status = ami_shm_file_create("libam-heap", &file->fd, &name);
    if (status != AM_OK) {
        leave_file(file);
        return status;
    }
    file->inode = name.inode;
    leave_file(heap->file);
    heap->file = file;
    return AM_OK;
}

/* The new window has one user. */
static int open_window(struct heap *heap, size_t size, uint64_t file_limit, struct window **result)
{
    int status = heap->file && heap->file->end + size <= file_limit ? AM_OK : begin_file(heap);
    if (status != AM_OK)
        return status;
    struct heap_file *file = heap->file;
    if (ftruncate(file->fd, (off_t)(file->end + size)) != 0)
        return ami_fail_errno("shm: reserving memory");
    struct window *window = malloc(sizeof *window);
    if (!window)
        return ami_fail_errno("shm: allocating memory");
    *window = (struct window){.file = file, .offset = file->end, .size = size, .users = 1};
    status = ami_map_pages(file->fd, window->offset, size, (void **)&window->base);
    if (status != AM_OK) {
        free(window);
        return status;
    }
    file->end += round_up(size, HUGE_PAGE_SIZE);
    file->users++;
    *result = window;
    return AM_OK;
}

static size_t next_start(const struct window *window, size_t size)
{
    return size >= HUGE_PAGE_SIZE ? round_up(window->used, HUGE_PAGE_SIZE) : window->used;
}

/* A window with room, of which the caller becomes a user. */
static int find_window(struct heap *heap, size_t size, struct window **window)
{
    if (heap->window && next_start(heap->window, size) + size <= heap->window->size) {
        *window = heap->window;
        heap->window->users++;
        return AM_OK;
    }
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t largest = smaller(limit.rlim_cur, INT64_MAX) & -(size_t)getpagesize();
    if (size > largest)
        return ami_fail(AM_ERR_LIMIT,
                        "shm: %zu bytes of shared memory exceed the largest file, of %zu; raise "
                        "the limit with 'ulimit -f'",
                        size, largest);
    /* Windows grow with the heap, so they stay few, and waste little address space. */
    size_t usual = round_up(heap->live_bytes / 4 + 1, WINDOW_SIZE_LEAST);
    usual = smaller(smaller(usual, WINDOW_SIZE_MOST), largest);
    int status = open_window(heap, size < usual ? usual : size, largest, window);
    if (status == AM_OK && size < usual) {
        leave_window(heap->window);
        heap->window = *window;
        heap->window->users++;
    }
    return status;
}

int ami_shm_allocate(struct transport *transport, size_t size, struct allocation *allocation)
{
    struct heap *heap = &((struct shm *)transport)->heap;
    struct window *window;
    int status = find_window(heap, size, &window);
    if (status != AM_OK)
        return status;
    size_t start = next_start(window, size);
    status =
        ami_shm_file_populate(window->file->fd, window->offset + start, size, window->base + start);
    if (status != AM_OK) {
        punch_hole(window, start, size);
        leave_window(window);
        return status;
    }
    window->used = start + size;
    heap->live_bytes += size;
    *allocation = (struct allocation){window->base + start, size, window};
    return AM_OK;
}

struct place ami_shm_place_of(const struct allocation *allocation)
{
    const struct window *window = allocation->context;
    return (struct place){{window->file->inode, window->offset, window->size, window->file->fd},
                          (uint64_t)((char *)allocation->base - window->base)};
}

void ami_shm_deallocate(struct transport *transport, const struct allocation *allocation)
{
    ((struct shm *)transport)->heap.live_bytes -= allocation->size;
    punch_hole(allocation->context, ami_shm_place_of(allocation).offset, allocation->size);
    leave_window(allocation->context);
}

void ami_shm_heap_close(struct shm *shm)
{
    leave_window(shm->heap.window);
    leave_file(shm->heap.file);
}
