/* Words that put a command in namespaces of its own, which vanish with it. */
#ifndef TESTS_SUPPORT_NAMESPACES_H
#define TESTS_SUPPORT_NAMESPACES_H

#include "tests/support/support.h"

#include <string.h>

/* Mounts and System V segments of its own, and no privilege over the host. */
#define CONTAINER "unshare", "--user", "--map-root-user", "--mount", "--ipc"

/* Starts a rank for each letter of the layout, on a host of that name. They share one network. */
#define ON_LETTERED_HOSTS(layout)                                                                  \
    CONTAINER, built("amrun"), "-n", text("%zu", strlen(layout)), "unshare", "--uts", "sh", "-ec", \
        "hostname $(echo $0 | cut -c $((PMI_RANK + 1))); exec \"$@\"", layout

/* For both of those. */
static inline void need_containers(void)
{
    need(RUN(.argv = LIST(CONTAINER, "mount", "-t", "tmpfs", "none", "/dev/shm")).status == 0,
         "user namespaces");
}

#endif
