/* Chooses the provider and the device. */
#ifndef TRANSPORT_OFI_PROVIDER_H
#define TRANSPORT_OFI_PROVIDER_H

#include "transport/ofi/library.h"
#include "transport/transport.h"

/* What fi_getinfo does not tell about a provider. */
enum trait {
    ON_SOCKETS = 1 << 0,
    SERVES_RMA = 1 << 1,      /* its adapter answers puts and gets without the target's calls */
    SERVES_ATOMICS = 1 << 2,  /* and atomics */
    COMPLETES_EARLY = 1 << 3, /* it completes a write at the target's adapter, whatever is asked */
};

struct provider {
    struct fi_info *info;
    unsigned traits;
    size_t message_max; /* that it sends with no handshake */
    char reason[96];    /* why it was chosen */
};

bool ami_ofi_claims_host(void);
/* info has FI_RMA and FI_ATOMIC among its caps only if they are to be used. */
int ami_ofi_choose(const struct transport_env *env, struct provider *provider);

#endif
