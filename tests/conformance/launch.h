/* Launches the conformance suite from a Criterion test. */
#ifndef TESTS_CONFORMANCE_LAUNCH_H
#define TESTS_CONFORMANCE_LAUNCH_H

#include "tests/support/support.h"

#define CONFORMANCE_RANKS built("tests/conformance/ranks")

/* Environments that choose a transport on one host, and their settings for use in longer lists. */
#define SHM_SETTINGS "AM_TRANSPORT=shm"
#define LOOPBACK_TCP_SETTINGS "AM_TRANSPORT=ucx", "AM_UCX_DEVICES=lo", "UCX_TLS=tcp,self"
#define SHM LIST(SHM_SETTINGS)
#define LOOPBACK_TCP LIST(LOOPBACK_TCP_SETTINGS)
void need_ucx_transport(void);

struct launch {
    int ranks;
    const char *const *arguments; /* of the rank program: options, then names */
    const char *const *env;
    /* Words before the program. By default amrun -n ranks, with --keep-going for fatal cases. */
    const char *const *launcher;
    const char *program; /* another build of the rank program */
    double limit;        /* seconds; 300 by default */
};

/* CONFORMS(.ranks = 3, .arguments = LIST("--scale", "10", "portable")) */
#define CONFORMS(...) conformance_passes(&(struct launch){__VA_ARGS__})
void conformance_passes(const struct launch *launch);

/* Launches each case of the group "fatal" in turn, after the arguments. */
void conformance_survives(const struct launch *launch);
void conformance_survives_case(const struct launch *launch, const char *name);
/* The same for the group "recovery", which needs three ranks. */
void conformance_recovers(const struct launch *launch);
void conformance_recovers_case(const struct launch *launch, const char *name);

#endif
