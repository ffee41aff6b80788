/* What the launch tests share. */
#ifndef TESTS_LAUNCH_LAUNCH_H
#define TESTS_LAUNCH_LAUNCH_H

#include "tests/support/support.h"

/* Words that run what follows beside so many hosts; cluster.sh says how to reach them. */
#define ON_CLUSTER(hosts) in_source("tests/launch/cluster.sh"), in_temp("cluster"), #hosts
#define HYDRA "mpiexec.hydra"
#define MPIRUN "mpirun.openmpi --allow-run-as-root --oversubscribe"

/* The rank program, tests/launch/joiner.c. */
const char *joiner(void);
/* That the command succeeded, and that ranks 0 to size - 1 each reported this many times. */
void assert_joined(struct outcome outcome, int size, int times);
/* That a joiner failed with this status and an explanation that holds the text. */
void assert_not_joined(struct outcome outcome, int am_status, const char *explanation);
void need_pmix(void);

#endif
