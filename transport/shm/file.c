/* Memory files: they have no name to leave behind, and no size limit from /dev/shm. */
#include "transport/shm/shm.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

#define PROC_PATH_MAX 48
#define PROCESS_IS_EXITING 4           /* the kernel's PF_EXITING */
#define RESERVE_STEP ((size_t)2 << 20) /* a signal undoes the whole call that it interrupts */

int ami_shm_file_create(const char *name, int *fd, struct shared_file *file)
{
    struct stat status;
    *fd = memfd_create(name, MFD_CLOEXEC);
    if (*fd < 0 || fchmod(*fd, S_IRUSR | S_IWUSR) != 0 || fstat(*fd, &status) != 0)
        return ami_fail_errno("shm: creating a memfd");
    *file = (struct shared_file){getpid(), *fd, status.st_ino};
    return AM_OK;
}

static const char *path_of(const struct shared_file *file, char *path)
{
    snprintf(path, PROC_PATH_MAX, "/proc/%d/fd/%d", file->pid, file->fd);
    return path;
}

bool ami_shm_file_vanished(const struct shared_file *file)
{
    char path[PROC_PATH_MAX];
    struct stat status;
    if (stat(path_of(file, path), &status) == 0)
        return status.st_ino != file->inode;
    bool missing = errno == ENOENT || errno == ESRCH;
    /*
     * That proves little. The files of an undumpable process are hidden, as are a zombie's, and all
     * seem closed once the main thread has exited, even if other threads live on.
     */
    unsigned flags, threads;
    snprintf(path, sizeof path, "/proc/%d/stat", file->pid);
    FILE *stream = fopen(path, "re");
    if (!stream)
        return kill(file->pid, 0) != 0 && errno == ESRCH;
    char line[512] = "";
    const char *fields = fgets(line, sizeof line, stream) ? strrchr(line, ')') : NULL;
    fclose(stream);
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    if (!fields ||
        sscanf(fields, ") %*c %*d %*d %*d %*d %*d %u %*u %*u %*u %*u %*u %*u %*d %*d %*d %*d %u",
               &flags, &threads) != 2)
        return false;
    return flags & PROCESS_IS_EXITING ? threads <= 1 : missing;
}

int ami_shm_file_open(const struct shared_file *file, int rank, int *fd)
{
    char path[PROC_PATH_MAX];
    struct stat status;
    /* Looks first, lest it open some other file that has taken the numbers. */
    bool there = !ami_shm_file_vanished(file);
    *fd = there ? open(path_of(file, path), O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;
    bool opened = *fd >= 0 && fstat(*fd, &status) == 0;
    if (opened && status.st_ino == file->inode)
        return AM_OK;
    int error = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    if (!there || opened || error == ENOENT || ami_shm_file_vanished(file))
        return ami_fail(AM_ERR_PEER, "shm: rank %d (process %d) has ended, or /proc hides it", rank,
                        file->pid);
    errno = error;
    if (errno == EACCES || errno == EPERM)
        return ami_fail(AM_ERR_CONFIG, "shm: cannot open %s: %m; a security module may forbid it",
                        path);
    return ami_fail_errno("shm: opening a peer's memory");
}

int ami_shm_file_reserve(int fd, uint64_t offset, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
        errno = EFBIG; /* the kernel would raise SIGXFSZ */
        return ami_fail_errno("shm: reserving memory");
    }
    for (size_t done = 0; done < size;) {
        size_t step = smaller(size - done, RESERVE_STEP);
        if (fallocate(fd, 0, (off_t)(offset + done), (off_t)step) == 0)
            done += step;
        else if (errno != EINTR)
            return ami_fail_errno("shm: reserving memory");
    }
    return AM_OK;
}

/*
 * Distributions turn off huge pages for shared memory, except on this request. It gathers the pages
 * that exist, so each huge page starts with just one.
 */
int ami_shm_file_populate(int fd, uint64_t offset, size_t size, char *base)
{
    for (size_t at = -offset % HUGE_PAGE_SIZE; at + HUGE_PAGE_SIZE <= size; at += HUGE_PAGE_SIZE)
        if (ami_shm_file_reserve(fd, offset + at, 1) != AM_OK ||
            madvise(base + at, HUGE_PAGE_SIZE, MADV_COLLAPSE) != 0)
            break;
    return ami_shm_file_reserve(fd, offset, size);
}
