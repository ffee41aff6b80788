/* Words that start a job on several network namespaces. */
#ifndef TESTS_HOSTS_HOSTS_H
#define TESTS_HOSTS_HOSTS_H

#include "tests/conformance/launch.h"

#define HOSTS in_source("tests/hosts/hosts.sh")
#define RANKS built("tests/hosts/ranks")
#define AMRUN(ranks, per_host) built("amrun"), "--keep-going", "-n", ranks, HOSTS, "place", per_host
#define TWO_BY_TWO HOSTS, "up", "2", AMRUN("4", "2")
#define THREE_BY_ONE HOSTS, "up", "3", AMRUN("3", "1")
/* The script finds hosts.sh in $0. */
#define TWO_BY_ONE_AFTER(script)                                                                   \
    HOSTS, "up", "2", "sh", "-ec", text("%s\nexec \"$@\"", script), HOSTS, AMRUN("2", "1")

static inline void need_hosts(void)
{
    heavy();
    need(RUN(.argv = LIST(HOSTS, "up", "1", HOSTS, "cut", "0")).status == 0,
         "network namespaces, iproute2 and nftables");
}

#endif
