/* The PMI-1 client: amrun, MPICH's Hydra, Flux and 'srun --mpi=pmi2'. */
#include "am/boot/launcher.h"
#include "am/boot/pmi_wire.h"
#include "transport/base/error.h"

#include <am/am.h>
#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    /* Slurm reads a request in one piece of 1,024 bytes, which must also hold the name and key. */
    CHUNK_MAX = 320,
    GREETING_TIMEOUT_MS = 60000,
    FAREWELL_TIMEOUT_MS = 5000,
    NO_TIMEOUT = -1
};

/* A value is one of these marks, then bytes in hexadecimal. Trailing zero bytes are left out. */
enum { MORE_CHUNKS = 'm', LAST_CHUNK = 'z' };

static struct {
    int fd;
    ino_t inode; /* MPI_Finalize closes the descriptor, and its number may then be used again */
    int timeout_ms;
    int rank, size;
    bool has_allgather;
    size_t chunk_size;
    char store[PMI_NAME_MAX + 1];
    char reply[PMI_LINE_MAX];
} pmi;

static ino_t socket_inode(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

bool ami_pmi1_is_offered(void)
{
    return socket_inode(pmi_parse_int(getenv("PMI_FD"), -1)) != 0;
}

/* Requests and replies are out of step after this, so the connection is not used again. */
static int lose_connection(const char *why)
{
    pmi.fd = -1;
    return ami_fail(AM_ERR_PEER, "lost the connection to the launcher: %s", why);
}

/* After a transfer that moved nothing: AM_OK if it is worth repeating. */
static int await_socket(ssize_t result, short events)
{
    if (result == 0)
        return lose_connection("it was closed");
    if (errno != EAGAIN && errno != EINTR)
        return lose_connection(strerror(errno));
    int ready = poll(&(struct pollfd){.fd = pmi.fd, .events = events}, 1, pmi.timeout_ms);
    if (ready < 0 && errno != EINTR)
        return lose_connection(strerror(errno));
    return ready == 0 ? lose_connection("it does not answer") : AM_OK;
}

static int send_all(const char *bytes, size_t size)
{
    int status = AM_OK;
    for (size_t sent = 0; sent < size && status == AM_OK;) {
        ssize_t moved = send(pmi.fd, bytes + sent, size - sent, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (moved > 0)
            sent += (size_t)moved;
        else
            status = await_socket(moved, POLLOUT);
    }
    return status;
}

/* Returns how many bytes came, at least one, or a status. */
static ssize_t receive_some(char *bytes, size_t size, int flags)
{
    for (;;) {
        ssize_t moved = recv(pmi.fd, bytes, size, flags | MSG_DONTWAIT);
        if (moved > 0)
            return moved;
        int status = await_socket(moved, POLLIN);
        if (status < 0)
            return status;
    }
}

static int receive_all(char *bytes, size_t size)
{
    for (size_t received = 0; received < size;) {
        ssize_t moved = receive_some(bytes + received, size - received, 0);
        if (moved < 0)
            return (int)moved;
        received += (size_t)moved;
    }
    return AM_OK;
}

/* Looks before it takes, because what follows the line is not ours to buffer. */
static int receive_line(void)
{
    for (size_t length = 0; length < sizeof pmi.reply;) {
        char *next = pmi.reply + length;
        ssize_t seen = receive_some(next, sizeof pmi.reply - length, MSG_PEEK);
        if (seen < 0)
            return (int)seen;
        char *end = memchr(next, '\n', (size_t)seen);
        size_t wanted = end ? (size_t)(end - next) + 1 : (size_t)seen;
        int status = receive_all(next, wanted);
        if (status < 0)
            return status;
        if (end) {
            *end = '\0';
            return AM_OK;
        }
        length += wanted;
    }
    return lose_connection("it sent a line that is too long for PMI-1");
}

static int receive_reply(const char *command)
{
    int status = receive_line();
    if (status < 0)
        return status;
    if (!pmi_is_command(pmi.reply, command)) {
        pmi.fd = -1;
        return ami_fail(AM_ERR_PEER, "the launcher answered \"%.200s\" where %s was due", pmi.reply,
                        command);
    }
    if (pmi_int_field(pmi.reply, "rc", 0) == 0)
        return AM_OK;
    int gone = pmi_int_field(pmi.reply, "gone", -1);
    if (gone >= 0)
        return ami_fail(AM_ERR_PEER, "rank %d exited before the job had started", gone);
    return ami_fail(AM_ERR_PEER, "the launcher refused a request: \"%.200s\"", pmi.reply);
}

/* Sends one line, whole. Unless reply is NULL, waits for that command in answer. */
__attribute__((format(printf, 2, 3))) static int request(const char *reply, const char *format, ...)
{
    if (socket_inode(pmi.fd) != pmi.inode)
        return ami_fail(AM_ERR_CONFIG,
                        "the launcher's connection (PMI_FD) was lost or closed earlier; "
                        "MPI_Finalize closes it, so beside MPI use am_init_mpi");
    char line[PMI_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int status = send_all(line, strlen(line));
    return status < 0 || !reply ? status : receive_reply(reply);
}

static int greet(void)
{
    int status = request("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
    if (status < 0)
        return status;
    pmi.has_allgather = pmi_int_field(pmi.reply, "am_allgather", 0) == 1;
    if (pmi.has_allgather)
        return AM_OK;

    status = request("maxes", "cmd=get_maxes\n");
    if (status < 0)
        return status;
    int room = pmi_int_field(pmi.reply, "vallen_max", PMI_VALUE_MAX);
    if (room < 4)
        return lose_connection("its values are too short to carry anything");
    pmi.chunk_size = room / 2 - 1 < CHUNK_MAX ? (size_t)room / 2 - 1 : CHUNK_MAX;

    status = request("my_kvsname", "cmd=get_my_kvsname\n");
    if (status == AM_OK && !pmi_field(pmi.reply, "kvsname", pmi.store, sizeof pmi.store))
        return lose_connection("it gave no usable kvsname");
    return status;
}

static int pmi1_connect(int *rank, int *size)
{
    static const char advice[] =
        "start the program with amrun, mpiexec, 'srun --mpi=pmi2' or 'srun --mpi=pmix' and no "
        "wrapper that closes descriptors, or unset PMI_FD and PMI_SIZE to run it alone";
    const char *fd_text = getenv("PMI_FD");
    pmi.fd = pmi_parse_int(fd_text, -1);
    pmi.inode = socket_inode(pmi.fd);
    if (!pmi.inode)
        return ami_fail(AM_ERR_CONFIG, "PMI_FD=%.20s is not an open socket; %s",
                        fd_text ? fd_text : "", advice);
    pmi.rank = pmi_parse_int(getenv("PMI_RANK"), -1);
    pmi.size = pmi_parse_int(getenv("PMI_SIZE"), -1);
    if (pmi.rank < 0 || pmi.rank >= pmi.size)
        return ami_fail(AM_ERR_CONFIG, "PMI_FD is set without a valid PMI_RANK and PMI_SIZE; %s",
                        advice);
    if (fcntl(pmi.fd, F_SETFD, FD_CLOEXEC) < 0)
        return ami_fail_errno("marking PMI_FD close-on-exec");

    pmi.timeout_ms = GREETING_TIMEOUT_MS;
    if (greet() < 0)
        return ami_fail(AM_ERR_CONFIG, "cannot join through PMI_FD: %s; %s", am_last_error(),
                        advice);
    pmi.timeout_ms = NO_TIMEOUT; /* another rank may compute for hours before it calls am_init */
    *rank = pmi.rank;
    *size = pmi.size;
    return AM_OK;
}

static int put_bytes(unsigned round, const unsigned char *bytes, size_t size)
{
    while (size > 0 && bytes[size - 1] == 0)
        size--;
    for (unsigned chunk = 0;; chunk++) {
        size_t length = size < pmi.chunk_size ? size : pmi.chunk_size;
        char digits[2 * CHUNK_MAX + 1] = "";
        for (size_t i = 0; i < length; i++)
            snprintf(digits + 2 * i, 3, "%02x", bytes[i]);
        bytes += length;
        size -= length;
        int status =
            request("put_result", "cmd=put kvsname=%s key=am-%u-%d-%u value=%c%s\n", pmi.store,
                    round, pmi.rank, chunk, size ? MORE_CHUNKS : LAST_CHUNK, digits);
        if (status < 0 || size == 0)
            return status;
    }
}

static int get_bytes(unsigned round, int rank, unsigned char *bytes, size_t size)
{
    size_t filled = 0;
    char value[PMI_VALUE_MAX] = {MORE_CHUNKS};
    for (unsigned chunk = 0; value[0] == MORE_CHUNKS; chunk++) {
        int status = request("get_result", "cmd=get kvsname=%s key=am-%u-%d-%u\n", pmi.store, round,
                             rank, chunk);
        if (status < 0)
            return ami_fail(status, "no start-up data from rank %d: %s", rank, am_last_error());
        bool marked = pmi_field(pmi.reply, "value", value, sizeof value) &&
                      (value[0] == LAST_CHUNK || (value[0] == MORE_CHUNKS && value[1]));
        const char *digits = value + 1;
        size_t length = marked ? strspn(digits, "0123456789abcdef") / 2 : 0;
        if (!marked || digits[2 * length] || length > size - filled)
            return ami_fail(
                AM_ERR_CONFIG,
                "rank %d's start-up data is malformed; run one libam version throughout", rank);
        for (size_t i = 0; i < length; i++, digits += 2)
            bytes[filled++] = (unsigned char)strtoul((char[]){digits[0], digits[1], 0}, NULL, 16);
    }
    memset(bytes + filled, 0, size - filled);
    return AM_OK;
}

static int allgather_in_one_request(const void *mine, void *all, size_t size)
{
    if (size > PMI_ALLGATHER_MAX)
        return ami_fail(AM_ERR_LIMIT, "%zu bytes of start-up data; amrun takes %d from a process",
                        size, PMI_ALLGATHER_MAX);
    int status = request(NULL, "cmd=am_allgather size=%zu\n", size);
    if (status == AM_OK)
        status = send_all(mine, size);
    if (status == AM_OK)
        status = receive_reply("am_allgather_result");
    return status < 0 ? status : receive_all(all, size * (size_t)pmi.size);
}

static int pmi1_allgather(unsigned round, const void *mine, void *all, size_t size)
{
    if (pmi.has_allgather)
        return allgather_in_one_request(mine, all, size);
    int status = put_bytes(round, mine, size);
    if (status == AM_OK)
        status = request("barrier_out", "cmd=barrier_in\n");
    for (int rank = 0; rank < pmi.size && status == AM_OK; rank++)
        status = get_bytes(round, rank, (unsigned char *)all + size * (size_t)rank, size);
    return status;
}

static void pmi1_finalize(void)
{
    pmi.timeout_ms = FAREWELL_TIMEOUT_MS;
    request("finalize_ack", "cmd=finalize\n");
}

const struct launcher ami_pmi1 = {pmi1_connect, pmi1_allgather, pmi1_finalize};
