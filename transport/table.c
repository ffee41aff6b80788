#include "transport/table.h"

#define EACH_TRANSPORT(row) row(shm) row(ucx) row(verbs) row(ofi)

#define DECLARE(name) extern const struct transport_ops ami_##name##_transport;
#define OPS(name) &ami_##name##_transport,
#define NAME(name) #name,

EACH_TRANSPORT(DECLARE)
const struct transport_ops *const ami_transports[] = {EACH_TRANSPORT(OPS) NULL};
const char *const ami_transport_names[] = {EACH_TRANSPORT(NAME) NULL};

#ifndef HAVE_UCX
const struct transport_ops ami_ucx_transport = {"ucx", .reach = REACH_ANY};
#endif
#ifndef HAVE_VERBS
const struct transport_ops ami_verbs_transport = {"verbs", .reach = REACH_ANY};
#endif
#ifndef HAVE_OFI
const struct transport_ops ami_ofi_transport = {"ofi", .reach = REACH_ANY};
#endif
