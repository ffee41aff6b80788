/* am_arm, for programs that sleep in an event loop of their own. */
#include "am/progress/progress.h"

#include "am/msg/batch.h"
#include "am/msg/receive.h"

int am_arm(am_t *am, int *fd)
{
    ENTER_TO_WAIT(am);
    if (!fd)
        return ami_fail(AM_ERR_ARG, "am_arm: fd is NULL");
    if (am->settings.threads == THREADS_PROGRESS)
        return ami_fail(AM_ERR_STATE, "am_arm: the progress thread is the one that sleeps here");
    *fd = am->sleep.epoll_fd;
    if (am->lock.threaded)
        ami_threads_begin_arming(am);
    /* A poll that moved anything may have made the next step possible. */
    uint64_t before = activity(am);
    ami_batches_flush(am);
    ami_progress_without_handlers(am);
    bool busy = activity(am) != before || am->events != am->reported || ami_deferred_is_due(am) ||
                am->attention & (ATTEND_COUNTERS | ATTEND_DEATHS);
    if (am->lock.threaded)
        ami_threads_delegate_sleep(am);
    int limit_ms = busy ? 0 : ami_arm(am);
    if (limit_ms == 0)
        return ami_fail(AM_AGAIN, "am_arm: there is work; call am_poll, then arm again");
    ami_set_timer(am, limit_ms < 0 ? 0 : limit_ms);
    return AM_OK;
}
