/*
 * A rank that was taken for dead may come back and connect. It could not tell a peer that ignores
 * it from one that computes, so it is told.
 */
#include "transport/ucx/ucx.h"

struct refusal {
    struct refusal *next;
    int rank;
};

static void ignore_failure(void *user, ucp_ep_h ep, ucs_status_t status)
{
    (void)user, (void)ep, (void)status;
}

void ami_ucx_refuse_on(struct ucx *ucx, ucp_ep_h ep)
{
    const ucp_request_param_t how = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                     .flags = UCP_AM_SEND_FLAG_EAGER};
    ucs_status_ptr_t request =
        ami_ucp.am_send_nbx(ep, MESSAGE_REFUSAL, NULL, 0, &ucx->hello, sizeof ucx->hello, &how);
    if (UCS_PTR_IS_PTR(request))
        ami_ucp.request_free(request);
}

void ami_ucx_owe_refusal(struct ucx *ucx, int rank)
{
    struct refusal *refusal = malloc(sizeof *refusal);
    if (!refusal)
        return;
    *refusal = (struct refusal){ucx->refusals, rank};
    ucx->refusals = refusal;
}

/* The endpoint is left for the worker's end, like any whose handshake may still come. */
static void refuse(struct ucx *ucx, int rank)
{
    struct span address;
    if (ucx->base.env->locate(ucx->base.env->core, rank, &address) != AM_OK ||
        address.size <= sizeof(struct ucx_address))
        return;
    const ucp_ep_params_t endpoint = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const void *)((const struct ucx_address *)address.data)->worker,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {ignore_failure, NULL},
    };
    ucp_ep_h ep;
    if (ami_ucp.ep_create(ucx->engine.worker, &endpoint, &ep) == UCS_OK)
        ami_ucx_refuse_on(ucx, ep);
}

void ami_ucx_send_refusals(struct ucx *ucx)
{
    for (struct refusal *refusal; (refusal = ucx->refusals); free(refusal)) {
        ucx->refusals = refusal->next;
        refuse(ucx, refusal->rank);
    }
}
