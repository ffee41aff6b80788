/* The table of transports. With settings.h and the build, only it names them. */
#ifndef TRANSPORT_TABLE_H
#define TRANSPORT_TABLE_H

#include "transport/transport.h"

/* In order of preference, and ended by NULL. AM_TRANSPORT has a bit for each; 0 allows them all. */
extern const struct transport_ops *const ami_transports[];
extern const char *const ami_transport_names[];
#define TRANSPORT_NAMES_TEXT "shm, ucx, verbs and ofi"

/* Every rank has this one too, for its link to itself. */
extern const struct transport_ops ami_self_transport;

#endif
