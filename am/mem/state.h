/* The part of struct am that am/mem owns. */
#ifndef AM_MEM_STATE_H
#define AM_MEM_STATE_H

#include "base/handles.h"

#include <am/am.h>
#include <sys/queue.h>

struct memory {
    struct handle_table handles;
    void *allocated, *registered; /* trees of regions, by address */
    LIST_HEAD(, am_remote) remotes;
};

#endif
