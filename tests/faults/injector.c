#include "tests/faults/injector.h"

#include <am/am.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <linux/mman.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAMES_MAX = 24, SITES_MAX = 4096, BLOCKS_MAX = 1 << 16 };

enum injection {
    INJECT_NOTHING,
    INJECT_LIST,   /* print "site NUMBER FUNCTION OFFSET..." for each, to go to addr2line */
    INJECT_ONCE,   /* fail the first call at the site */
    INJECT_ONWARD, /* and every later call of that function; after lack of memory, all such calls */
};

static struct {
    pthread_mutex_t lock;
    uintptr_t base, end; /* of libam.so */
    enum injection injection;
    uint64_t site;
    const char *struck; /* the function that failed first */
    bool memory_ran_out;
    uint64_t sites[SITES_MAX];
    size_t site_count;
    void *blocks[BLOCKS_MAX];
    size_t block_count;
    atomic_long mapped;
    atomic_bool paused;
} state = {.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};

/* Set while the C library allocates on libam's behalf, as in strdup. */
static _Thread_local bool on_behalf;

static bool is_in_libam(const void *address)
{
    return (uintptr_t)address >= state.base && (uintptr_t)address < state.end;
}

static uint64_t identify_site(const char *function, char *offsets, size_t size)
{
    void *frames[FRAMES_MAX];
    uint64_t site = 0;
    for (const char *letter = function; *letter; letter++)
        site = site * 1000003 + (unsigned char)*letter;
    for (int i = 0, count = backtrace(frames, FRAMES_MAX); i < count; i++) {
        if (!is_in_libam(frames[i]))
            continue;
        size_t offset = (uintptr_t)frames[i] - state.base - 1, used = strlen(offsets);
        site = site * 1000003 + offset;
        snprintf(offsets + used, size - used, " %zx", offset);
    }
    return site;
}

static void list_site(uint64_t site, const char *function, const char *offsets)
{
    for (size_t i = 0; i < state.site_count; i++)
        if (state.sites[i] == site)
            return;
    if (state.site_count == SITES_MAX)
        abort();
    state.sites[state.site_count++] = site;
    printf("site %llx %s%s\n", (unsigned long long)site, function, offsets);
}

static bool must_fail(const void *caller, const char *function, int error)
{
    if (!is_in_libam(caller) || state.injection == INJECT_NOTHING || state.paused)
        return false;
    int saved = errno;
    bool fails = false;
    pthread_mutex_lock(&state.lock);
    if (!state.struck) {
        char offsets[FRAMES_MAX * 10] = "";
        uint64_t site = identify_site(function, offsets, sizeof offsets);
        if (state.injection == INJECT_LIST)
            list_site(site, function, offsets);
        else if ((fails = site == state.site))
            state.struck = function;
        state.memory_ran_out = fails && error == ENOMEM;
    } else if (state.injection == INJECT_ONWARD) {
        fails = function == state.struck || (state.memory_ran_out && error == ENOMEM);
    }
    pthread_mutex_unlock(&state.lock);
    errno = fails ? error : saved;
    return fails;
}

static void *remember(const void *caller, void *block)
{
    if (!block || !(on_behalf || is_in_libam(caller)))
        return block;
    pthread_mutex_lock(&state.lock);
    if (state.block_count == BLOCKS_MAX)
        abort();
    state.blocks[state.block_count++] = block;
    pthread_mutex_unlock(&state.lock);
    return block;
}

static void forget(const void *block)
{
    pthread_mutex_lock(&state.lock);
    for (size_t i = state.block_count; block && i-- > 0;) {
        if (state.blocks[i] == block) {
            state.blocks[i] = state.blocks[--state.block_count];
            break;
        }
    }
    pthread_mutex_unlock(&state.lock);
}

#define CALLER __builtin_return_address(0)
#define LACKS_MEMORY() must_fail(CALLER, __func__, ENOMEM)

/* glibc's own names, since dlsym allocates. */
void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void real_free(void *block) __asm__("__libc_free");

void *malloc(size_t size)
{
    return LACKS_MEMORY() ? NULL : remember(CALLER, real_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return LACKS_MEMORY() ? NULL : remember(CALLER, real_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return LACKS_MEMORY() ? NULL : remember(CALLER, real_memalign(alignment, size));
}

void *realloc(void *block, size_t size)
{
    if (LACKS_MEMORY())
        return NULL;
    forget(block);
    return remember(CALLER, real_realloc(block, size));
}

void free(void *block)
{
    forget(block);
    real_free(block);
}

/* Linux passes integers and pointers in registers, so one prototype serves all the rest. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g
#define ARGUMENTS a, b, c, d, e, f, g
typedef long function_t(PARAMETERS);

static long forward(_Atomic(function_t *) *real, const char *name, bool allocates, PARAMETERS)
{
    if (!*real)
        *real = (function_t *)dlsym(RTLD_NEXT, name);
    bool outer = on_behalf;
    on_behalf |= allocates;
    long result = (*real)(ARGUMENTS);
    on_behalf = outer;
    return result;
}

#define INTERPOSE(name, failure, error, allocates)                                                 \
    function_t interposed_##name __asm__(#name);                                                   \
    long interposed_##name(PARAMETERS)                                                             \
    {                                                                                              \
        static _Atomic(function_t *) real;                                                         \
        if (must_fail(CALLER, #name, error))                                                       \
            return failure;                                                                        \
        return forward(&real, #name, (allocates) && is_in_libam(CALLER), ARGUMENTS);               \
    }
#define SYSTEM_CALL(name, error) INTERPOSE(name, -1, error, false)

INTERPOSE(strdup, 0, ENOMEM, true)
INTERPOSE(strndup, 0, ENOMEM, true)
INTERPOSE(reallocarray, 0, ENOMEM, true)
INTERPOSE(fopen, 0, EMFILE, true)
INTERPOSE(opendir, 0, EMFILE, true)
INTERPOSE(tsearch, 0, ENOMEM, true)
INTERPOSE(pthread_create, EAGAIN, EAGAIN, false)
SYSTEM_CALL(accept4, EMFILE)
SYSTEM_CALL(access, EIO)
SYSTEM_CALL(bind, EADDRINUSE)
SYSTEM_CALL(connect, ENOBUFS)
SYSTEM_CALL(epoll_create1, EMFILE)
SYSTEM_CALL(epoll_ctl, ENOSPC)
SYSTEM_CALL(epoll_wait, EINTR)
SYSTEM_CALL(eventfd, EMFILE)
SYSTEM_CALL(eventfd_read, EIO)
SYSTEM_CALL(eventfd_write, EIO)
SYSTEM_CALL(fallocate, ENOMEM)
SYSTEM_CALL(fchmod, EPERM)
SYSTEM_CALL(fcntl, EPERM)
SYSTEM_CALL(fstat, EIO)
SYSTEM_CALL(ftruncate, EFBIG)
SYSTEM_CALL(gethostname, EPERM)
SYSTEM_CALL(getifaddrs, ENOBUFS)
SYSTEM_CALL(getrandom, ENOSYS)
SYSTEM_CALL(getrlimit, EPERM)
SYSTEM_CALL(getsockname, ENOBUFS)
SYSTEM_CALL(getsockopt, ENOBUFS)
SYSTEM_CALL(ioctl, ENOTTY)
SYSTEM_CALL(kill, EPERM)
SYSTEM_CALL(listen, EADDRINUSE)
SYSTEM_CALL(madvise, EINVAL)
SYSTEM_CALL(memfd_create, EMFILE)
SYSTEM_CALL(mkdir, EROFS)
SYSTEM_CALL(nanosleep, EINTR)
SYSTEM_CALL(open, EMFILE)
SYSTEM_CALL(poll, ENOBUFS)
SYSTEM_CALL(prctl, EPERM)
SYSTEM_CALL(process_vm_readv, EPERM)
SYSTEM_CALL(process_vm_writev, EPERM)
SYSTEM_CALL(read, EIO)
SYSTEM_CALL(recv, ENOBUFS)
SYSTEM_CALL(sched_getaffinity, EINVAL)
SYSTEM_CALL(sched_yield, EPERM)
SYSTEM_CALL(recvmsg, ENOBUFS)
SYSTEM_CALL(send, ENOBUFS)
SYSTEM_CALL(sendmsg, ENOBUFS)
SYSTEM_CALL(sendto, ENOBUFS)
SYSTEM_CALL(setsockopt, ENOBUFS)
SYSTEM_CALL(socket, EMFILE)
SYSTEM_CALL(stat, EIO)
SYSTEM_CALL(syscall, EPERM) /* membarrier and pidfd_open */
SYSTEM_CALL(sysinfo, EPERM)
SYSTEM_CALL(timerfd_create, EMFILE)
SYSTEM_CALL(timerfd_settime, EPERM)
SYSTEM_CALL(write, ENOSPC)

function_t interposed_mmap __asm__("mmap");
long interposed_mmap(PARAMETERS)
{
    static _Atomic(function_t *) real;
    long result = must_fail(CALLER, "mmap", ENOMEM) ? -1 : forward(&real, "mmap", false, ARGUMENTS);
    state.mapped += result != -1 && is_in_libam(CALLER) && !(d & MAP_FIXED) ? b : 0;
    return result;
}

function_t interposed_munmap __asm__("munmap");
long interposed_munmap(PARAMETERS)
{
    static _Atomic(function_t *) real;
    state.mapped -= is_in_libam(CALLER) ? b : 0;
    return forward(&real, "munmap", false, ARGUMENTS);
}

static int find_libam(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    if (!strstr(object->dlpi_name, "/libam.so"))
        return 0;
    state.base = object->dlpi_addr;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++)
        if (part->p_type == PT_LOAD)
            state.end = state.base + part->p_vaddr + part->p_memsz;
    return 1;
}

bool injector_start(const char *victim, const char *how, const char *site)
{
    void *frame;
    backtrace(&frame, 1); /* its first use loads a library */
    const char *rank = getenv("PMI_RANK");
    state.injection = !rank || strcmp(victim, rank) != 0 ? INJECT_NOTHING
                      : strcmp(how, "list") == 0         ? INJECT_LIST
                      : strcmp(how, "once") == 0         ? INJECT_ONCE
                      : strcmp(how, "onward") == 0       ? INJECT_ONWARD
                                                         : INJECT_NOTHING;
    state.site = strtoull(site, NULL, 16);
    return dl_iterate_phdr(find_libam, NULL);
}

void injector_pause(bool paused)
{
    state.paused = paused;
}

bool injector_has_struck(void)
{
    return state.struck;
}

long injector_live_blocks(void)
{
    return (long)state.block_count;
}

long injector_mapped_bytes(void)
{
    return state.mapped;
}
