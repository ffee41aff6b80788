/*
 * How the segment gets from the host's first rank to the others. They open it through /proc. The
 * kernel refuses that between user namespaces, and for a process that is not dumpable, so
 * then the first rank sends its descriptor to the socket that the launcher has given for the other.
 */
#include "transport/shm/shm.h"

#include "base/clock.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define RETRY_MS 10

struct datagram {
    char byte;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static struct msghdr *blank(struct datagram *datagram)
{
    *datagram = (struct datagram){.part = {&datagram->byte, 1},
                                  .message = {.msg_iov = &datagram->part,
                                              .msg_iovlen = 1,
                                              .msg_control = datagram->control,
                                              .msg_controllen = sizeof datagram->control}};
    return &datagram->message;
}

void ami_shm_find_credentials(struct shm_address *address)
{
    struct stat users = {0}; /* a kernel may lack them */
    stat("/proc/self/ns/user", &users);
    address->user_namespace = users.st_ino;
    address->user = geteuid();
    address->dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0) == 1;
}

bool ami_shm_is_open_to(const struct shm_address *one, const struct shm_address *other)
{
    return one->segment.pid == other->segment.pid ||
           (one->dumpable && other->dumpable && one->user == other->user &&
            one->user_namespace == other->user_namespace);
}

/* Ranks in user namespaces of their own cannot tell, and trust the launcher that joined them. */
static bool are_strangers(const struct shm_address *one, const struct shm_address *other)
{
    return one->user_namespace == other->user_namespace && one->user != other->user;
}

int ami_shm_locate(const struct neighbour *neighbour, const struct shm_address **address)
{
    const struct transport_env *env = neighbour->shm->transport.env;
    struct span found = {0};
    int status = env->locate(env->core, neighbour->link->rank, &found);
    if (status == AM_OK && found.size != sizeof **address)
        return ami_fail(AM_ERR_CONFIG, "shm: rank %d sent a malformed address",
                        neighbour->link->rank);
    *address = found.data;
    return status;
}

static uint64_t deadline_for(const struct shm *shm)
{
    return now_ns() + shm->transport.env->settings->timeout_s * NS_PER_S;
}

static int send_segment(const struct shm *shm, const struct shm_address *to)
{
    struct datagram datagram;
    struct sockaddr_un name;
    struct msghdr *message = blank(&datagram);
    message->msg_name = &name;
    message->msg_namelen = socket_address(to->socket_name, &name);
    struct cmsghdr *rights = (struct cmsghdr *)(void *)datagram.control;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &shm->segment_fd, sizeof(int));
    /* Only so many descriptors may be in flight, until their receivers get to join. */
    for (uint64_t end = deadline_for(shm); sendmsg(shm->socket_fd, message, MSG_NOSIGNAL) < 0;) {
        if ((errno != EAGAIN && errno != ETOOMANYREFS) || now_ns() > end)
            return ami_fail_errno("shm: sending the rings to a rank");
        poll(NULL, 0, RETRY_MS);
    }
    return AM_OK;
}

int ami_shm_hand_out_segment(struct shm *shm)
{
    int status = AM_OK;
    for (size_t i = 1; i < shm->count && status == AM_OK; i++) {
        const struct shm_address *other;
        status = ami_shm_locate(&shm->neighbours[i], &other);
        if (status == AM_OK && !ami_shm_is_open_to(&shm->address, other) &&
            !are_strangers(&shm->address, other)) {
            shm->has_hidden_ranks = true;
            status = send_segment(shm, other);
        }
    }
    return status;
}

/* Anyone may write to the socket, so whatever is not the segment is dropped. */
static int take_datagram(struct shm *shm, uint64_t inode, dev_t device)
{
    struct datagram datagram;
    struct msghdr *message = blank(&datagram);
    message->msg_controllen = CMSG_LEN(sizeof(int)); /* the kernel closes any more than one */
    if (recvmsg(shm->socket_fd, message, MSG_CMSG_CLOEXEC) < 0)
        return errno == EAGAIN ? AM_OK : ami_fail_errno("shm: receiving the rings");
    const struct cmsghdr *rights = CMSG_FIRSTHDR(message);
    if (!rights && message->msg_flags & MSG_CTRUNC) {
        errno = EMFILE;
        return ami_fail_errno("shm: receiving the rings");
    }
    if (!rights || rights->cmsg_type != SCM_RIGHTS)
        return AM_OK;
    struct stat about;
    memcpy(&shm->segment_fd, CMSG_DATA(rights), sizeof(int));
    if (fstat(shm->segment_fd, &about) != 0 || about.st_ino != inode || about.st_dev != device)
        close_if_open(&shm->segment_fd);
    return AM_OK;
}

int ami_shm_fetch_segment(struct shm *shm)
{
    const struct shm_address *first;
    int rank = shm->neighbours[0].link->rank;
    struct stat own; /* all memfds are on one device */
    int status = ami_shm_locate(&shm->neighbours[0], &first);
    if (status != AM_OK)
        return status;
    if (are_strangers(first, &shm->address))
        return ami_fail(AM_ERR_CONFIG, "shm: rank %d is another user's; ranks must run as one user",
                        rank);
    if (fstat(shm->segment_fd, &own) != 0)
        return ami_fail_errno("shm: measuring a memfd");
    close_if_open(&shm->segment_fd);
    if (ami_shm_is_open_to(first, &shm->address))
        return ami_shm_file_open(&first->segment, rank, &shm->segment_fd);
    for (uint64_t end = deadline_for(shm); status == AM_OK && shm->segment_fd < 0;) {
        bool readable = poll(&(struct pollfd){shm->socket_fd, POLLIN, 0}, 1, RETRY_MS) > 0;
        if (now_ns() > end || (!readable && ami_shm_file_vanished(&first->segment)))
            return ami_fail(AM_ERR_PEER,
                            "shm: rank %d has ended, or sent no rings within AM_TIMEOUT", rank);
        status = take_datagram(shm, first->segment.inode, own.st_dev);
    }
    return status;
}
