/* UCX's statuses say little and its log says why, so the log is kept for the next error's text. */
#include "transport/ucx/library.h"

#include "base/clock.h"
#include "transport/transport.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* UCX logs from a thread of its own too. */
static struct {
    pthread_mutex_t lock;
    int engines;
    bool wanted; /* the user set UCX_LOG_LEVEL */
    uint64_t when_ns;
    char text[256];
} complaint = {.lock = PTHREAD_MUTEX_INITIALIZER};

static bool complaint_is_fresh(void)
{
    return complaint.text[0] && coarse_now_ns() - complaint.when_ns < NS_PER_S;
}

/* Keeps the first error of a burst, which names the cause; the rest are its consequences. */
ucs_log_func_rc_t ami_ucx_keep_complaint(const char *file, unsigned line, const char *function,
                                         ucs_log_level_t level,
                                         const ucs_log_component_config_t *component,
                                         const char *format, va_list arguments)
{
    (void)file, (void)line, (void)function, (void)component;
    pthread_mutex_lock(&complaint.lock);
    bool ours = complaint.engines > 0 && level != UCS_LOG_LEVEL_FATAL;
    if (ours && level == UCS_LOG_LEVEL_ERROR && !complaint_is_fresh()) {
        vsnprintf(complaint.text, sizeof complaint.text, format, arguments);
        complaint.text[strcspn(complaint.text, "\n")] = '\0';
        complaint.when_ns = coarse_now_ns();
    }
    bool silence = ours && !complaint.wanted;
    pthread_mutex_unlock(&complaint.lock);
    return silence ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

void ami_ucx_count_engines(int change)
{
    pthread_mutex_lock(&complaint.lock);
    complaint.engines += change;
    complaint.wanted = getenv("UCX_LOG_LEVEL") != NULL;
    pthread_mutex_unlock(&complaint.lock);
}

const char *ami_ucx_explain(ucs_status_t status)
{
    static _Thread_local char text[sizeof complaint.text + 64];
    pthread_mutex_lock(&complaint.lock);
    snprintf(text, sizeof text, "%s",
             complaint_is_fresh() ? complaint.text : ami_ucp.status_string(status));
    complaint.text[0] = '\0';
    pthread_mutex_unlock(&complaint.lock);
    return text;
}

int ami_ucx_fail(const char *what, ucs_status_t status)
{
    const char *why = ami_ucx_explain(status);
    if (strstr(why, "ulimit -l") || strstr(why, "locked memory"))
        return ami_fail(AM_ERR_LIMIT, "ucx: %s: %s; raise RLIMIT_MEMLOCK with 'ulimit -l'", what,
                        why);
    if (strstr(why, "Too many open files"))
        return ami_fail(AM_ERR_LIMIT, "ucx: %s: %s; raise the limit with 'ulimit -n'", what, why);
    if (status == UCS_ERR_NO_DEVICE || status == UCS_ERR_INVALID_PARAM)
        return ami_fail(AM_ERR_CONFIG, "ucx: %s: %s; check AM_UCX_DEVICES and the UCX_* variables",
                        what, why);
    return ami_fail(status == UCS_ERR_NO_MEMORY ? AM_ERR_NOMEM : AM_ERR_SYSTEM, "ucx: %s: %s", what,
                    why);
}
