/* Registrations and keys. */
#include "transport/verbs/state.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define LARGEST_PAGE (UINT64_C(1) << 30)

struct packed_key {
    uint64_t shift, rkey;
};

/*
 * Adapters use a key's number again, some after 256 registrations. So each region gets addresses
 * that no earlier one had, and an old key never fits. The low bits stay, for the page tables' sake.
 */
static uint64_t choose_iova(struct verbs *verbs, const struct region *region)
{
    uint64_t iova = verbs->next_iova + (uintptr_t)region->base % LARGEST_PAGE;
    verbs->next_iova = ((iova + region->size) / LARGEST_PAGE + 1) * LARGEST_PAGE;
    return iova;
}

int ami_verbs_register_memory(struct transport *transport, const struct region *region,
                              void **result, void *key)
{
    struct verbs *verbs = as_verbs(transport);
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return ami_fail_errno("verbs: registering memory");
    uint64_t iova = choose_iova(verbs, region);
    /* No relaxed ordering: fences and notifications rely on writes that keep their order. */
    int access =
        region->writable ? IBV_ACCESS_LOCAL_WRITE | remote_access(verbs) : IBV_ACCESS_REMOTE_READ;
    registration->mr = ami_ibv.reg_mr_iova(verbs->domain, region->base, region->size, iova, access);
    if (!registration->mr) {
        int error = errno;
        char what[80];
        snprintf(what, sizeof what, "verbs: pinning %zu bytes", region->size);
        free(registration);
        errno = error;
        /* It is partly read-only, or of a kind that cannot be pinned, so the owner has to serve. */
        return error == EFAULT ? 0 : ami_verbs_pinning_error(what);
    }
    registration->shift = iova - (uintptr_t)region->base;
    *result = registration;
    struct packed_key packed = {registration->shift, registration->mr->rkey};
    memcpy(key, &packed, sizeof packed);
    return sizeof packed;
}

void ami_verbs_deregister_memory(struct transport *transport, void *registration)
{
    (void)transport;
    ami_ibv.dereg_mr(((struct registration *)registration)->mr);
    free(registration);
}

int ami_verbs_import_key(struct transport *transport, struct link *link, struct span key,
                         struct imported *imported)
{
    (void)transport, (void)link;
    struct packed_key packed;
    if (!key.size)
        return AM_OK;
    if (key.size != sizeof packed)
        return ami_fail(AM_ERR_ARG, "the key's verbs section is damaged");
    memcpy(&packed, key.data, sizeof packed);
    struct remote_key *remote = malloc(sizeof *remote);
    if (!remote)
        return ami_fail_errno("verbs: importing a key");
    *remote = (struct remote_key){packed.shift, (uint32_t)packed.rkey, imported->number};
    imported->key = remote;
    imported->guard = &remote->guard;
    imported->usable = true;
    return AM_OK;
}

void ami_verbs_drop_key(const struct imported *imported)
{
    free(imported->key);
}
