#include "am/boot/launcher.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { LAUNCHER_PATIENCE_S = 5 };

static void *exit_later(void *status)
{
    for (unsigned left = LAUNCHER_PATIENCE_S; left > 0;)
        left = sleep(left);
    _exit(*(int *)status);
}

void am_abort(am_t *am, int status)
{
    (void)am; /* the launcher ends every process, whichever am_t they share */
    if (status != 0)
        status = status & 0xff ? status & 0xff : 1;
    /* Unlike fflush, it does not wait for a thread that is reading standard input. */
    fcloseall();
    const struct launcher *launcher = ami_own_launcher();
    /* Staying until the launcher ends it keeps the other ranks from reporting a death. */
    pthread_t timer;
    bool timed = launcher && pthread_create(&timer, NULL, exit_later, &status) == 0;
    if (launcher && launcher->abort && launcher->abort(status) && timed)
        pthread_join(timer, NULL);
    _exit(status);
}
