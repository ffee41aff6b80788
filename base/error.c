#include "base/error.h"

#include <am/am.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_MAX] = "no error";

void ami_set_error(const char *format, ...)
{
    char text[ERROR_TEXT_MAX]; /* an argument may point into last_error */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, strlen(text) + 1);
}

void ami_append(char *list, size_t size, const char *separator, const char *format, ...)
{
    size_t used = strlen(list);
    snprintf(list + used, size - used, "%s", used ? separator : "");
    used = strlen(list);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(list + used, size - used, format, arguments);
    va_end(arguments);
}

int ami_errno_status(const char *what)
{
    switch (errno) {
    case ENOMEM:
    case ENOSPC:
        return ami_fail(AM_ERR_NOMEM, "%s: %m", what);
    case EMFILE:
        return ami_fail(AM_ERR_LIMIT, "%s: %m; raise the limit with 'ulimit -n'", what);
    case EFBIG:
        return ami_fail(AM_ERR_LIMIT, "%s: %m; raise the limit with 'ulimit -f'", what);
    default:
        return ami_fail(AM_ERR_SYSTEM, "%s: %m", what);
    }
}

void ami_keep_failure(struct failure *failure, int status)
{
    failure->status = status;
    if (status < 0)
        snprintf(failure->text, sizeof failure->text, "%s", am_last_error());
}

int ami_claim_failure(struct failure *failure)
{
    int status = failure->status;
    failure->status = AM_OK;
    return status < 0 ? ami_fail(status, "%s", failure->text) : AM_OK;
}

const char *am_last_error(void)
{
    return last_error;
}

const char *am_strerror(int status)
{
    static const char *const texts[] = {
        [-AM_AGAIN] = "no room now; try again",
        [-AM_ERR_ARG] = "invalid argument",
        [-AM_ERR_STATE] = "call not allowed in this state",
        [-AM_ERR_NOMEM] = "out of memory",
        [-AM_ERR_LIMIT] = "limit reached",
        [-AM_ERR_HANDLER] = "handler missing or name taken",
        [-AM_ERR_PEER] = "another rank died or cannot be reached",
        [-AM_ERR_CONFIG] = "bad configuration",
        [-AM_ERR_SYSTEM] = "system failure",
    };
    if (status >= 0)
        return "success";
    return status >= AM_ERR_SYSTEM ? texts[-status] : "unknown status";
}
