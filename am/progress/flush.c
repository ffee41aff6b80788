/* am_flush. */
#include "am/progress/progress.h"

#include "am/msg/flow.h"
#include "am/msg/post.h"

bool ami_is_flushed(am_t *am)
{
    if (am->attention & (ATTEND_BATCHES | ATTEND_BACKLOG | ATTEND_ELSEWHERE) ||
        am->operations.needing_calls)
        return false;
    FOR_EACH_TRANSPORT (am, transport)
        if (transport->ops.sending(transport))
            return false;
    return true;
}

void ami_flush(am_t *am)
{
    struct wait wait = {.for_what = "what it has sent to leave"};
    ami_batches_flush(am);
    ami_backlogs_mark(am);
    while (!ami_is_flushed(am)) {
        /* Handlers can keep the backlog going for ever, so the last stretch runs none. */
        wait.without_handlers = !am->operations.needing_calls && !ami_marked_sends_wait(am);
        ami_wait_step(am, &wait);
    }
    if (am->flow.resumes_owed) {
        ami_suspend_pausing(am);
        wait.without_handlers = true;
        for (ami_pump(am); !ami_is_flushed(am);)
            ami_wait_step(am, &wait);
        ami_restore_pausing(am);
    }
    ami_wait_end(am, &wait);
}

int am_flush(am_t *am)
{
    ENTER_TO_WAIT(am);

    ami_flush(am);
    return am->send.dropped_for ? ami_fail_gone(am, am->send.dropped_for) : AM_OK;
}
