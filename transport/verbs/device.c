/* The queues and pinned buffers that all of a rank's peers share. */
#include "transport/verbs/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#define WORK_LIMIT 2048
#define WORD_SPACE 64 /* the anchor and the sink each have a cache line */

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

/* These two cannot fail on a working device, as each queue has a place for every buffer. */
void ami_verbs_post_receive(struct verbs *verbs, char *buffer)
{
    struct ibv_sge span = pool_span(verbs, buffer, BUFFER_SIZE);
    struct ibv_recv_wr request = {(uintptr_t)buffer + ID_RECEIVE, .sg_list = &span, .num_sge = 1};
    struct ibv_recv_wr *refused;
    if (ibv_post_srq_recv(verbs->srq, &request, &refused))
        verbs->broken = "a receive buffer was refused";
}

void ami_verbs_post_datagram_receive(struct verbs *verbs, char *buffer)
{
    struct ibv_sge span = pool_span(verbs, buffer, DATAGRAM_SIZE);
    struct ibv_recv_wr request = {(uintptr_t)buffer + ID_DATAGRAM_RECEIVE, .sg_list = &span,
                                  .num_sge = 1};
    struct ibv_recv_wr *refused;
    if (ibv_post_recv(verbs->datagram_qp, &request, &refused))
        verbs->broken = "a datagram buffer was refused";
}

static void choose_sizes(struct verbs *verbs)
{
    /* An eighth of the limit leaves room for the program's memory, and for other endpoints. */
    size_t affordable = clamped(memlock_limit() / 8 / BUFFER_SIZE, 128, 512);
    verbs->receive_buffer_count = smaller(affordable, verbs->port.limits.max_srq_wr);
    verbs->send_buffer_count = affordable / 2;
    verbs->work_limit = smaller((size_t)verbs->env->size * SEND_DEPTH, WORK_LIMIT);
}

static int create_queues(struct verbs *verbs)
{
    struct ibv_context *context = verbs->port.context;
    verbs->domain = ami_ibv.alloc_pd(context);
    if (!verbs->domain)
        return ami_fail_errno("verbs: allocating a protection domain");
    verbs->channel = ami_ibv.create_comp_channel(context);
    if (!verbs->channel)
        return ami_fail_errno("verbs: creating a completion channel");
    /* Twice the work: a failed peer's share is reused while its flushed requests still wait. */
    unsigned entries =
        2 * verbs->work_limit + verbs->receive_buffer_count + DATAGRAM_SENDS + DATAGRAM_RECEIVES;
    int vector = context->num_comp_vectors ? verbs->env->rank % context->num_comp_vectors : 0;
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
        .cap = {DATAGRAM_SENDS, DATAGRAM_RECEIVES, .max_send_sge = 1, .max_recv_sge = 1},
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

static int create_pool(struct verbs *verbs)
{
    size_t size = (size_t)(verbs->send_buffer_count + verbs->receive_buffer_count) * BUFFER_SIZE +
                  (DATAGRAM_SENDS + DATAGRAM_RECEIVES) * DATAGRAM_SIZE + 2 * WORD_SPACE;
    verbs->free_buffers = calloc(verbs->send_buffer_count, sizeof *verbs->free_buffers);
    if (!verbs->free_buffers)
        return ami_fail_errno("verbs: allocating buffers");
    char *next = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (next == MAP_FAILED)
        return ami_fail_errno("verbs: allocating buffers");
    verbs->pool = next;
    verbs->pool_size = size;
    verbs->pool_mr = ami_ibv.reg_mr(verbs->domain, verbs->pool, size, IBV_ACCESS_LOCAL_WRITE);
    if (!verbs->pool_mr)
        return ami_verbs_pinning_error("verbs: pinning message buffers");

    for (unsigned i = 0; i < verbs->send_buffer_count; i++, next += BUFFER_SIZE)
        give_buffer(verbs, next);
    for (unsigned i = 0; i < verbs->receive_buffer_count; i++, next += BUFFER_SIZE)
        ami_verbs_post_receive(verbs, next);
    for (unsigned i = 0; i < DATAGRAM_RECEIVES; i++, next += DATAGRAM_SIZE)
        ami_verbs_post_datagram_receive(verbs, next);
    if (verbs->broken)
        return ami_fail(AM_ERR_SYSTEM, "verbs: %s", verbs->broken);
    verbs->datagrams = next;
    verbs->sink = verbs->datagrams + DATAGRAM_SENDS * DATAGRAM_SIZE;
    /* The one word of the pool that peers may read. */
    verbs->anchor_mr = ami_ibv.reg_mr(verbs->domain, verbs->sink + WORD_SPACE, sizeof(uint64_t),
                                      IBV_ACCESS_REMOTE_READ);
    return verbs->anchor_mr ? AM_OK : ami_verbs_pinning_error("verbs: pinning message buffers");
}

static int create_descriptor(struct verbs *verbs)
{
    verbs->transport.fd = epoll_create1(EPOLL_CLOEXEC);
    if (verbs->transport.fd < 0)
        return ami_fail_errno("verbs: creating an epoll descriptor");
    int sources[] = {verbs->channel->fd, verbs->port.context->async_fd};
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        struct epoll_event event = {.events = EPOLLIN};
        if (fcntl(sources[i], F_SETFL, O_NONBLOCK) != 0 ||
            epoll_ctl(verbs->transport.fd, EPOLL_CTL_ADD, sources[i], &event) != 0)
            return ami_fail_errno("verbs: watching for events");
    }
    return AM_OK;
}

static int make_address(struct verbs *verbs)
{
    verbs->address = (struct address){
        .gid = verbs->port.gid.gid,
        .datagram_qpn = verbs->datagram_qp->qp_num,
        .lid = verbs->port.attributes.lid,
        .is_roce = port_is_roce(&verbs->port),
        .mtu = verbs->port.attributes.active_mtu,
    };
    if (getentropy(&verbs->address.nonce, sizeof verbs->address.nonce) != 0)
        return ami_fail_errno("verbs: getentropy");
    return AM_OK;
}

int ami_verbs_open_device(struct verbs *verbs)
{
    int status = ami_verbs_open_port(verbs->env->settings, &verbs->port);
    if (status != AM_OK)
        return status;
    choose_sizes(verbs);
    if ((status = create_queues(verbs)) || (status = create_datagram_qp(verbs)) ||
        (status = create_pool(verbs)) || (status = create_descriptor(verbs)))
        return status;
    return make_address(verbs);
}

/* Every event was acknowledged as it was read, so none of these calls waits. */
void ami_verbs_close_device(struct verbs *verbs)
{
    if (verbs->transport.fd >= 0)
        close(verbs->transport.fd);
    if (verbs->datagram_qp)
        ami_ibv.destroy_qp(verbs->datagram_qp);
    if (verbs->srq)
        ami_ibv.destroy_srq(verbs->srq);
    if (verbs->cq)
        ami_ibv.destroy_cq(verbs->cq);
    if (verbs->channel)
        ami_ibv.destroy_comp_channel(verbs->channel);
    if (verbs->anchor_mr)
        ami_ibv.dereg_mr(verbs->anchor_mr);
    if (verbs->pool_mr)
        ami_ibv.dereg_mr(verbs->pool_mr);
    if (verbs->pool)
        munmap(verbs->pool, verbs->pool_size);
    free(verbs->free_buffers);
    if (verbs->domain)
        ami_ibv.dealloc_pd(verbs->domain);
    if (verbs->port.context)
        ami_ibv.close_device(verbs->port.context);
}
