/* The calls by which a program shapes its trace. */
#include "am/trace/observe.h"

#include "am/call.h"

static bool is_recording(const am_t *am)
{
    return am->observer && am->observer->trace.recording;
}

int am_trace_stop(am_t *am)
{
    ENTER(am);
    if (is_recording(am)) {
        ami_observer_catch_up(am);
        ami_observe_mark(am, RECORD_STOP, NULL);
        am->observer->trace.recording = false;
    }
    return AM_OK;
}

int am_trace_start(am_t *am)
{
    ENTER(am);
    if (am->observer && am->observer->trace.cursor && !is_recording(am))
        ami_observe_resumption(am);
    return AM_OK;
}

static int mark_region(am_t *am, const char *call, enum record_type type, const char *name)
{
    ENTER_AS(am, call, ATTEND_RESERVED);
    if (!name || !*name || strnlen(name, RECORD_TEXT_MAX + 1) > RECORD_TEXT_MAX)
        return ami_fail(AM_ERR_ARG, "%s: a region's name has from 1 to %d bytes", call,
                        RECORD_TEXT_MAX);
    if (is_recording(am))
        ami_observe_mark(am, type, name);
    return AM_OK;
}

int am_trace_begin(am_t *am, const char *name)
{
    return mark_region(am, __func__, RECORD_BEGIN, name);
}

int am_trace_end(am_t *am, const char *name)
{
    return mark_region(am, __func__, RECORD_END, name);
}
