/* The queues and pinned buffers that all of a rank's peers share. */
#include "base/pages.h"
#include "transport/verbs/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define WORK_LIMIT 2048
#define READS_IN_FLIGHT 16
#define RECEIVES_MAX 32768
#define POOL_FRONT (BUFFER_SIZE + DATAGRAM_BUFFERS * DATAGRAM_SIZE)

static size_t memlock_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    return limit.rlim_cur;
}

int ami_verbs_pinning_error(const char *what)
{
    /* The kernel says EPERM when the limit is zero. */
    if ((errno != ENOMEM && errno != EPERM) || memlock_limit() == SIZE_MAX)
        return ami_fail_errno(what);
    return ami_fail(AM_ERR_LIMIT,
                    "%s: %m; locked memory (RLIMIT_MEMLOCK) is limited to %zu KiB; raise the "
                    "limit with 'ulimit -l'",
                    what, memlock_limit() / 1024);
}

int ami_verbs_pin_buffers(struct verbs *verbs, size_t size, struct ibv_mr **mr)
{
    void *base;
    int status = ami_map_pages(-1, 0, size, &base);
    if (status < 0)
        return status;
    *mr = ami_ibv.reg_mr(verbs->domain, base, size, IBV_ACCESS_LOCAL_WRITE);
    if (*mr)
        return AM_OK;
    status = ami_verbs_pinning_error("verbs: pinning message buffers");
    munmap(base, size);
    return status;
}

static void free_buffers(struct ibv_mr *mr)
{
    void *base = mr->addr;
    size_t size = mr->length;
    ami_ibv.dereg_mr(mr);
    munmap(base, size);
}

/* Datagrams have a queue of their own, so that those which pile up take no packet's buffer. */
void ami_verbs_post_datagram_receive(struct verbs *verbs, unsigned number)
{
    struct ibv_sge span = pool_span(verbs, datagram_buffer(verbs, number), DATAGRAM_SIZE);
    struct ibv_recv_wr request = {pack_id((struct work_id){ID_DATAGRAM_IN, .number = number}),
                                  .sg_list = &span, .num_sge = 1};
    struct ibv_recv_wr *refused;
    if (!verbs->broken && ibv_post_recv(verbs->datagram_qp, &request, &refused))
        verbs->broken = "a receive buffer was refused";
}

/* Small shares of the limit leave room for the program's memory, and for other endpoints. */
static void choose_sizes(struct verbs *verbs)
{
    size_t allowed = memlock_limit() / BUFFER_SIZE;
    verbs->send_buffer_count = clamped(allowed / 16, SLAB_BUFFERS, SEND_BUFFERS_MAX);
    size_t receives = clamped(allowed / 4, (size_t)2 * SLAB_BUFFERS, RECEIVES_MAX);
    verbs->receives.slab_limit = smaller(receives, verbs->port.limits.max_srq_wr) / SLAB_BUFFERS;
    verbs->work_limit = smaller((size_t)verbs->transport.env->size * SEND_DEPTH, WORK_LIMIT);
}

static int create_queues(struct verbs *verbs)
{
    struct ibv_context *context = verbs->port.context;
    verbs->domain = ami_ibv.alloc_pd(context);
    if (!verbs->domain)
        return ami_fail_errno("verbs: allocating a protection domain");
    verbs->channel = ami_ibv.create_comp_channel(context);
    if (!verbs->channel || fcntl(verbs->channel->fd, F_SETFL, O_NONBLOCK) != 0 ||
        fcntl(context->async_fd, F_SETFL, O_NONBLOCK) != 0)
        return ami_fail_errno("verbs: creating a completion channel");
    verbs->transport.fd = verbs->channel->fd;
    int status = ami_verbs_open_receives(verbs, 2 * verbs->send_buffer_count);
    if (status < 0)
        return status;
    /* Twice the work: a failed peer's share is reused while its flushed requests still wait. */
    unsigned entries = 2 * verbs->work_limit + verbs->receives.slab_limit * SLAB_BUFFERS +
                       DATAGRAM_BUFFERS + verbs->send_buffer_count;
    int vector =
        context->num_comp_vectors ? verbs->transport.env->rank % context->num_comp_vectors : 0;
    verbs->cq = ami_ibv.create_cq(context, (int)entries, NULL, verbs->channel, vector);
    return verbs->cq ? AM_OK : ami_verbs_pinning_error("verbs: creating a completion queue");
}

static int create_datagram_qp(struct verbs *verbs)
{
    struct ibv_qp_init_attr shape = {
        .send_cq = verbs->cq,
        .recv_cq = verbs->cq,
        .cap = {verbs->send_buffer_count, DATAGRAM_BUFFERS, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = 1,
    };
    struct ibv_qp *qp = verbs->datagram_qp = ami_ibv.create_qp(verbs->domain, &shape);
    if (!qp)
        return ami_verbs_pinning_error("verbs: creating a datagram queue pair");
    struct ibv_qp_attr init = {IBV_QPS_INIT, .port_num = verbs->port.number,
                               .pkey_index = verbs->port.pkey_index, .qkey = DATAGRAM_KEY};
    struct ibv_qp_attr receive = {.qp_state = IBV_QPS_RTR}, send = {.qp_state = IBV_QPS_RTS};
    errno =
        ami_ibv.modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    if (!errno)
        errno = ami_ibv.modify_qp(qp, &receive, IBV_QP_STATE);
    if (!errno)
        errno = ami_ibv.modify_qp(qp, &send, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return errno ? ami_fail_errno("verbs: starting a datagram queue pair") : AM_OK;
}

static int create_pool(struct verbs *verbs)
{
    size_t size = POOL_FRONT + (size_t)verbs->send_buffer_count * BUFFER_SIZE;
    int status = ami_verbs_pin_buffers(verbs, size, &verbs->pool);
    if (status < 0)
        return status;
    verbs->fence_mr =
        ami_ibv.reg_mr_iova(verbs->domain, pool_at(verbs, 0), 1, 0, IBV_ACCESS_REMOTE_READ);
    if (!verbs->fence_mr)
        return ami_verbs_pinning_error("verbs: pinning message buffers");
    for (size_t offset = POOL_FRONT; offset < size; offset += BUFFER_SIZE)
        give_buffer(verbs, pool_at(verbs, offset));
    for (unsigned number = 0; number < DATAGRAM_BUFFERS; number++)
        ami_verbs_post_datagram_receive(verbs, number);
    return verbs->broken ? ami_fail(AM_ERR_SYSTEM, "verbs: %s", verbs->broken) : AM_OK;
}

int ami_verbs_open_device(struct verbs *verbs)
{
    const struct port *port = &verbs->port;
    int status = ami_verbs_open_port(verbs->transport.env, &verbs->port);
    if (status != AM_OK)
        return status;
    ami_verbs_keep_from_children(verbs);
    choose_sizes(verbs);
    if ((status = create_queues(verbs)) || (status = create_datagram_qp(verbs)) ||
        (status = create_pool(verbs)))
        return status;
    verbs->address = (struct address){
        .gid = port->gid.gid,
        .datagram_qpn = verbs->datagram_qp->qp_num,
        .fence_key = verbs->fence_mr->rkey,
        .lid = port->attributes.lid,
        .is_roce = port_is_roce(port),
        .mtu = port->attributes.active_mtu,
        .reads_accepted = (uint8_t)smaller(port->limits.max_qp_rd_atom, READS_IN_FLIGHT),
    };
    return AM_OK;
}

/* Every event was acknowledged as it was read, so none of these calls waits. */
void ami_verbs_close_device(struct verbs *verbs)
{
    if (verbs->datagram_qp)
        ami_ibv.destroy_qp(verbs->datagram_qp);
    if (verbs->srq)
        ami_ibv.destroy_srq(verbs->srq);
    if (verbs->cq)
        ami_ibv.destroy_cq(verbs->cq);
    if (verbs->channel)
        ami_ibv.destroy_comp_channel(verbs->channel);
    if (verbs->fence_mr)
        ami_ibv.dereg_mr(verbs->fence_mr);
    if (verbs->pool)
        free_buffers(verbs->pool);
    for (unsigned i = 0; i < verbs->receives.slab_count; i++)
        free_buffers(verbs->receives.slabs[i]);
    free(verbs->receives.slabs);
    if (verbs->domain)
        ami_ibv.dealloc_pd(verbs->domain);
    if (verbs->port.context) {
        ami_verbs_forget_children(verbs);
        ami_ibv.close_device(verbs->port.context);
    }
}
