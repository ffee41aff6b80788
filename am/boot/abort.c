#include "am/boot/launcher.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LAUNCHER_PATIENCE_S = 5, READER_PATIENCE_MS = 1000 };

static void *exit_later(void *status)
{
    for (unsigned left = LAUNCHER_PATIENCE_S; left > 0;)
        left = sleep(left);
    _exit(*(int *)status);
}

/* Hydra drops what is still in a rank's pipes when it hears of the abort. */
static void await_reader(int fd)
{
    struct stat about;
    if (fstat(fd, &about) != 0 || !S_ISFIFO(about.st_mode))
        return;
    for (int ms = 0, unread;
         ms < READER_PATIENCE_MS && ioctl(fd, FIONREAD, &unread) == 0 && unread > 0; ms++)
        usleep(1000);
}

void am_abort(am_t *am, int status)
{
    (void)am; /* the launcher ends every process, whichever am_t they share */
    if (status != 0)
        status = status & 0xff ? status & 0xff : 1;
    /* Unlike fflush, it does not wait for a thread that is reading standard input. */
    fcloseall();
    const struct launcher *launcher = ami_own_launcher();
    if (!launcher || !launcher->abort)
        _exit(status);
    await_reader(STDOUT_FILENO);
    await_reader(STDERR_FILENO);
    /* Staying until the launcher ends it keeps the other ranks from reporting a death. */
    pthread_t timer;
    bool timed = pthread_create(&timer, NULL, exit_later, &status) == 0;
    if (launcher->abort(status) && timed)
        pthread_join(timer, NULL);
    _exit(status);
}
