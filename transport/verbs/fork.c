/*
 * Queue pairs last as long as any process has the device open or mapped. A child of fork lets go of
 * both, or the adapter would go on answering for a parent that has died.
 */
#include "transport/verbs/state.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static LIST_HEAD(, verbs) open_devices;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_devices(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_devices(void)
{
    pthread_mutex_unlock(&lock);
}

/* Blank pages take their place, in case another library's exit handler touches its own queues. */
static void blank_mappings(const struct stat *device)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    uintptr_t start, end;
    unsigned major, minor;
    uintmax_t inode;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    while (fscanf(maps, "%" SCNxPTR "-%" SCNxPTR " %*s %*s %x:%x %ju%*[^\n]", &start, &end, &major,
                  &minor, &inode) == 5)
        if (inode == device->st_ino && makedev(major, minor) == device->st_dev)
            (void)mmap((void *)start, end - start, PROT_READ | PROT_WRITE,
                       MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fclose(maps);
}

static void let_go_in_child(void)
{
    for (struct verbs *verbs; (verbs = LIST_FIRST(&open_devices));) {
        struct stat device;
        if (fstat(verbs->port.context->cmd_fd, &device) == 0)
            blank_mappings(&device);
        close(verbs->port.context->cmd_fd);
        LIST_REMOVE(verbs, open_entry);
    }
    unlock_devices();
}

static void add_handlers(void)
{
    pthread_atfork(lock_devices, unlock_devices, let_go_in_child);
}

void ami_verbs_keep_from_children(struct verbs *verbs)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, add_handlers);
    lock_devices();
    LIST_INSERT_HEAD(&open_devices, verbs, open_entry);
    unlock_devices();
}

void ami_verbs_forget_children(struct verbs *verbs)
{
    lock_devices();
    LIST_REMOVE(verbs, open_entry);
    unlock_devices();
}
