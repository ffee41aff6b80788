/* The queues and pinned buffers that all of a rank's peers share. */
#include "transport/verbs/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define WORK_LIMIT 2048
#define READS_IN_FLIGHT 16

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

/* It cannot fail on a working device, as the queue has a place for every buffer. */
void ami_verbs_post_receive(struct verbs *verbs, char *buffer)
{
    struct ibv_sge span = pool_span(verbs, buffer, BUFFER_SIZE);
    struct ibv_recv_wr request = {(uintptr_t)buffer + ID_RECEIVE, .sg_list = &span, .num_sge = 1};
    struct ibv_recv_wr *refused;
    if (ibv_post_srq_recv(verbs->srq, &request, &refused))
        verbs->broken = "a receive buffer was refused";
}

static void choose_sizes(struct verbs *verbs)
{
    /* An eighth of the limit leaves room for the program's memory, and for other endpoints. */
    size_t affordable = clamped(memlock_limit() / 8 / BUFFER_SIZE, 128, 2 * SEND_BUFFERS_MAX);
    verbs->receive_buffer_count = smaller(affordable, verbs->port.limits.max_srq_wr);
    verbs->send_buffer_count = affordable / 2;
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
    /* Twice the work: a failed peer's share is reused while its flushed requests still wait. */
    unsigned entries =
        2 * verbs->work_limit + verbs->receive_buffer_count + verbs->send_buffer_count;
    int vector =
        context->num_comp_vectors ? verbs->transport.env->rank % context->num_comp_vectors : 0;
    verbs->cq = ami_ibv.create_cq(context, (int)entries, NULL, verbs->channel, vector);
    if (!verbs->cq)
        return ami_verbs_pinning_error("verbs: creating a completion queue");
    struct ibv_srq_init_attr shared = {.attr = {verbs->receive_buffer_count, .max_sge = 1}};
    verbs->srq = ami_ibv.create_srq(verbs->domain, &shared);
    if (!verbs->srq)
        return ami_verbs_pinning_error("verbs: creating a shared receive queue");
    return AM_OK;
}

static int create_datagram_qp(struct verbs *verbs)
{
    struct ibv_qp_init_attr shape = {
        .send_cq = verbs->cq,
        .recv_cq = verbs->cq,
        .srq = verbs->srq,
        .cap = {verbs->send_buffer_count, .max_send_sge = 1},
        .qp_type = IBV_QPT_UD,
        .sq_sig_all = 1,
    };
    struct ibv_qp *qp = verbs->datagram_qp = ami_ibv.create_qp(verbs->domain, &shape);
    if (!qp)
        return ami_verbs_pinning_error("verbs: creating a datagram queue pair");
    struct ibv_qp_attr init = {IBV_QPS_INIT, .port_num = verbs->port.number, .qkey = DATAGRAM_KEY};
    struct ibv_qp_attr receive = {.qp_state = IBV_QPS_RTR}, send = {.qp_state = IBV_QPS_RTS};
    errno =
        ami_ibv.modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    if (!errno)
        errno = ami_ibv.modify_qp(qp, &receive, IBV_QP_STATE);
    if (!errno)
        errno = ami_ibv.modify_qp(qp, &send, IBV_QP_STATE | IBV_QP_SQ_PSN);
    return errno ? ami_fail_errno("verbs: starting a datagram queue pair") : AM_OK;
}

static size_t pool_size(const struct verbs *verbs)
{
    return (size_t)(1 + verbs->send_buffer_count + verbs->receive_buffer_count) * BUFFER_SIZE;
}

static int create_pool(struct verbs *verbs)
{
    size_t size = pool_size(verbs);
    char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return ami_fail_errno("verbs: allocating buffers");
    verbs->pool = buffer;
    verbs->pool_mr = ami_ibv.reg_mr(verbs->domain, verbs->pool, size, IBV_ACCESS_LOCAL_WRITE);
    if (!verbs->pool_mr)
        return ami_verbs_pinning_error("verbs: pinning message buffers");
    for (unsigned i = 0; i < verbs->send_buffer_count; i++)
        give_buffer(verbs, buffer += BUFFER_SIZE);
    for (unsigned i = 0; i < verbs->receive_buffer_count; i++)
        ami_verbs_post_receive(verbs, buffer += BUFFER_SIZE);
    return verbs->broken ? ami_fail(AM_ERR_SYSTEM, "verbs: %s", verbs->broken) : AM_OK;
}

int ami_verbs_open_device(struct verbs *verbs)
{
    const struct port *port = &verbs->port;
    int status = ami_verbs_open_port(verbs->transport.env->settings, &verbs->port);
    if (status != AM_OK)
        return status;
    choose_sizes(verbs);
    if ((status = create_queues(verbs)) || (status = create_datagram_qp(verbs)))
        return status;
    verbs->address = (struct address){
        .gid = port->gid.gid,
        .datagram_qpn = verbs->datagram_qp->qp_num,
        .lid = port->attributes.lid,
        .is_roce = port_is_roce(port),
        .mtu = port->attributes.active_mtu,
        .reads_accepted = (uint8_t)smaller(port->limits.max_qp_rd_atom, READS_IN_FLIGHT),
    };
    return create_pool(verbs);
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
    if (verbs->pool_mr)
        ami_ibv.dereg_mr(verbs->pool_mr);
    if (verbs->pool)
        munmap(verbs->pool, pool_size(verbs));
    if (verbs->domain)
        ami_ibv.dealloc_pd(verbs->domain);
    if (verbs->port.context)
        ami_ibv.close_device(verbs->port.context);
}
