/* The objects of libfabric's that all peers share. */
#include "transport/ofi/state.h"

#include <rdma/fi_cm.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#define COMPLETIONS_MAX 4096

static int open_queue(struct ofi *ofi)
{
    struct fi_cq_attr attributes = {COMPLETIONS_MAX, .format = FI_CQ_FORMAT_MSG,
                                    .wait_obj = FI_WAIT_FD};
    if (fi_cq_open(ofi->domain, &attributes, &ofi->cq, NULL) != 0) {
        attributes.wait_obj = FI_WAIT_NONE;
        ofi->cq = NULL;
        return fi_cq_open(ofi->domain, &attributes, &ofi->cq, NULL);
    }
    int fd = -1;
    ofi->can_wait =
        fi_control(&ofi->cq->fid, FI_GETWAIT, &fd) == 0 &&
        epoll_ctl(ofi->base.fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}) == 0;
    return 0;
}

static int open_lane(struct ofi *ofi, enum lane lane)
{
    struct address *address = &ofi->address;
    char name[NAME_MAX_SIZE];
    size_t size = sizeof name;
    int error;
    if ((error = fi_endpoint(ofi->domain, ofi->provider.info, &ofi->ep[lane], NULL)) ||
        (error = fi_ep_bind(ofi->ep[lane], &ofi->av->fid, 0)) ||
        (error = fi_ep_bind(ofi->ep[lane], &ofi->cq->fid, FI_TRANSMIT | FI_RECV)) ||
        (error = fi_enable(ofi->ep[lane])) ||
        (error = fi_getname(&ofi->ep[lane]->fid, name, &size)))
        return error;
    /* Names that are text may differ in length. */
    size_t stride = address->name_size ? address->name_size : smaller(size + 8, sizeof name);
    if (size > stride)
        return -FI_ETOOSMALL;
    memcpy(address->names + lane * stride, name, size);
    address->name_size = (uint32_t)stride;
    address->lanes++;
    return 0;
}

int ami_ofi_open_endpoints(struct ofi *ofi)
{
    struct fi_info *info = ofi->provider.info;
    struct address *address = &ofi->address;
    int error;
    if ((error = ami_fi.fabric(info->fabric_attr, &ofi->fabric, NULL)) ||
        (error = fi_domain(ofi->fabric, info, &ofi->domain, NULL)))
        return ami_ofi_fail("open the device", error);
    if ((error = open_queue(ofi)) ||
        (error = fi_av_open(ofi->domain, &(struct fi_av_attr){.type = info->domain_attr->av_type},
                            &ofi->av, NULL)))
        return ami_ofi_fail("make its queue or its table of addresses", error);
    if ((error = open_lane(ofi, LANE_PACKETS)) ||
        (info->caps & FI_RMA && (error = open_lane(ofi, LANE_TRANSFERS))))
        return ami_ofi_fail("make an endpoint", error);
    address->listener = ofi->listener.address;
    snprintf(address->provider, sizeof address->provider, "%s", info->fabric_attr->prov_name);
    ofi->base.address = (struct span){address, offsetof(struct address, names) +
                                                   (size_t)address->lanes * address->name_size};
    return AM_OK;
}

void ami_ofi_close_endpoints(struct ofi *ofi)
{
    if (ofi->domain && demands(ofi, FI_MR_ENDPOINT))
        ami_ofi_deregister_pools(ofi);
    for (int lane = 0; lane < LANES; lane++)
        close_object(ofi->ep[lane]);
    ami_ofi_deregister_pools(ofi);
    close_object(ofi->av);
    close_object(ofi->cq);
    close_object(ofi->domain);
    close_object(ofi->fabric);
    ami_ofi_free_pools(ofi);
}
