/* The PMI-1 client: amrun, MPICH's Hydra, Flux and 'srun --mpi=pmi2'. */
#include "am/boot/launcher.h"
#include "am/boot/pmi_wire.h"
#include "base/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum {
    /* Slurm reads a request in one piece of 1,024 bytes, which must also hold the name and key. */
    CHUNK_MAX = 640,
    HANDSHAKE_TIMEOUT_S = 60,
    FINALIZE_TIMEOUT_S = 5
};

/*
 * A value goes in chunks. Each is a mark, then bytes in hexadecimal, in which BLANK stands for
 * BLANK_SIZE zero bytes. Zeros at the end are left out.
 */
enum { MORE_CHUNKS = 'm', LAST_CHUNK = 'z', BLANK = '.', BLANK_SIZE = 8 };

static struct {
    int fd;
    ino_t inode; /* MPI_Finalize closes the descriptor, and its number may then be used again */
    size_t timeout_s; /* for each answer; 0 is for ever */
    uint64_t deadline_ns;
    int rank;
    bool takes_needed, takes_outlived;
    size_t chunk_size;
    char store[PMI_NAME_MAX + 1];
    char reply[PMI_LINE_MAX];
    size_t used, received; /* of reply: by the last line, and in all */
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

/*
 * Requests and replies are out of step after this, so the connection is not used again. Hanging up
 * lets the launcher tell the others.
 */
static int lose_connection(const char *why)
{
    shutdown(pmi.fd, SHUT_RDWR);
    pmi.fd = -1;
    return ami_fail(AM_ERR_PEER, "lost the connection to the launcher: %s", why);
}

static bool is_late(void)
{
    return pmi.timeout_s && now_ns() >= pmi.deadline_ns;
}

/* After a transfer that moved nothing: AM_OK if it is worth repeating. */
static int await_socket(ssize_t result, short events)
{
    if (result == 0)
        return lose_connection("it was closed");
    if (errno != EAGAIN && errno != EINTR)
        return lose_connection(strerror(errno));
    if (is_late()) {
        pmi.fd = -1; /* Hydra would answer a hang-up by killing the ranks before they explain */
        return ami_fail(AM_ERR_PEER, "the launcher has not answered for %zu s", pmi.timeout_s);
    }
    if (poll(&(struct pollfd){.fd = pmi.fd, .events = events}, 1, 1000) < 0 && errno != EINTR)
        return lose_connection(strerror(errno));
    return AM_OK;
}

static int send_line(const char *line)
{
    int status = AM_OK;
    while (*line && status == AM_OK) {
        ssize_t moved = send(pmi.fd, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT);
        if (moved > 0)
            line += moved;
        else
            status = await_socket(moved, POLLOUT);
    }
    return status;
}

static int receive_line(void)
{
    memmove(pmi.reply, pmi.reply + pmi.used, pmi.received -= pmi.used);
    char *end;
    while (!(end = memchr(pmi.reply, '\n', pmi.received))) {
        size_t room = sizeof pmi.reply - pmi.received;
        if (room == 0)
            return lose_connection("it sent a line that is too long for PMI-1");
        ssize_t moved = recv(pmi.fd, pmi.reply + pmi.received, room, MSG_DONTWAIT);
        int status = moved > 0 ? AM_OK : await_socket(moved, POLLIN);
        if (status < 0)
            return status;
        pmi.received += moved > 0 ? (size_t)moved : 0;
    }
    *end = '\0';
    pmi.used = (size_t)(end + 1 - pmi.reply);
    return AM_OK;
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
    return AM_OK;
}

/* Sends one line, whole. Waits for the command reply in answer, which may be a refusal. */
static int ask(const char *reply, const char *line)
{
    pmi.deadline_ns = now_ns() + pmi.timeout_s * NS_PER_S;
    if (socket_inode(pmi.fd) != pmi.inode)
        pmi.fd = -1;
    if (pmi.fd < 0)
        return ami_fail(AM_ERR_CONFIG,
                        "the launcher's connection (PMI_FD) was lost or closed earlier; "
                        "MPI_Finalize closes it, so beside MPI use am_init_mpi");
    int status = send_line(line);
    return status < 0 ? status : receive_reply(reply);
}

static bool was_granted(void)
{
    return pmi_int_field(pmi.reply, "rc", 0) == 0;
}

/* As ask, but a refusal is a failure. */
__attribute__((format(printf, 2, 3))) static int request(const char *reply, const char *format, ...)
{
    char line[PMI_LINE_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    int status = ask(reply, line);
    if (status < 0 || was_granted())
        return status;
    int gone = pmi_int_field(pmi.reply, "gone", -1);
    if (gone >= 0)
        return ami_fail(AM_ERR_PEER, "rank %d exited before the job had started", gone);
    return ami_fail(AM_ERR_PEER, "the launcher refused a request: \"%.200s\"", pmi.reply);
}

/* If this is lost, the "finalize" at exit makes up for it. */
static void pmi1_set_needed(bool needed)
{
    const char *line = needed ? "cmd=needed value=1\n" : "cmd=needed value=0\n";
    if (pmi.takes_needed && socket_inode(pmi.fd) == pmi.inode)
        send(pmi.fd, line, strlen(line), MSG_NOSIGNAL);
}

static void pmi1_set_outlived(int rank)
{
    char line[64];
    int length = snprintf(line, sizeof line, "cmd=outlived rank=%d\n", rank);
    if (pmi.takes_outlived && socket_inode(pmi.fd) == pmi.inode)
        send(pmi.fd, line, (size_t)length, MSG_NOSIGNAL);
}

static int handshake(void)
{
    int status = request("response_to_init", "cmd=init pmi_version=1 pmi_subversion=1\n");
    if (status == AM_OK)
        status = request("maxes", "cmd=get_maxes\n");
    if (status < 0)
        return status;
    int room = pmi_int_field(pmi.reply, "vallen_max", PMI_VALUE_MAX);
    if (room < 4)
        return lose_connection("its values are too short to carry anything");
    pmi.chunk_size = room - 2 < CHUNK_MAX ? (size_t)room - 2 : CHUNK_MAX;

    status = request("my_kvsname", "cmd=get_my_kvsname\n");
    if (status == AM_OK && !pmi_field(pmi.reply, "kvsname", pmi.store, sizeof pmi.store))
        return lose_connection("it gave no usable kvsname");
    pmi.takes_needed = status == AM_OK && pmi_int_field(pmi.reply, "needed", 0);
    pmi.takes_outlived = status == AM_OK && pmi_int_field(pmi.reply, "outlived", 0);
    pmi1_set_needed(false);
    return status;
}

/* A process that joins keeps the descriptor from the programs that it starts. */
static bool pmi1_is_taken(void)
{
    return !ami_pmi1_is_offered();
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
    *rank = pmi.rank = pmi_parse_int(getenv("PMI_RANK"), -1);
    *size = pmi_parse_int(getenv("PMI_SIZE"), -1);
    if (*rank < 0 || *rank >= *size)
        return ami_fail(AM_ERR_CONFIG, "PMI_FD is set without a valid PMI_RANK and PMI_SIZE; %s",
                        advice);
    fcntl(pmi.fd, F_SETFD, FD_CLOEXEC); /* cannot fail on an open descriptor */
    pmi.used = pmi.received = 0;
    pmi.timeout_s = HANDSHAKE_TIMEOUT_S;
    if (handshake() < 0)
        return ami_fail(AM_ERR_CONFIG, "cannot join through PMI_FD: %s; %s", am_last_error(),
                        advice);
    return AM_OK;
}

static int pmi1_put(unsigned key, const void *value, size_t size)
{
    static const unsigned char zeros[BLANK_SIZE];
    const unsigned char *bytes = value, *end = bytes + size;
    while (end > bytes && end[-1] == 0)
        end--;
    for (unsigned chunk = 0;; chunk++) {
        char digits[CHUNK_MAX + 1] = "";
        for (size_t length = 0; bytes < end && length + 2 <= pmi.chunk_size;) {
            bool blank = end - bytes >= BLANK_SIZE && memcmp(bytes, zeros, BLANK_SIZE) == 0;
            length +=
                (size_t)snprintf(digits + length, 3, blank ? "%c" : "%02x", blank ? BLANK : *bytes);
            bytes += blank ? BLANK_SIZE : 1;
        }
        int status =
            request("put_result", "cmd=put kvsname=%s key=am-%u-%d-%u value=%c%s\n", pmi.store, key,
                    pmi.rank, chunk, bytes < end ? MORE_CHUNKS : LAST_CHUNK, digits);
        if (status < 0 || bytes == end)
            return status;
    }
}

static int pmi1_fence(size_t timeout_s)
{
    pmi.timeout_s = timeout_s;
    int status = request("barrier_out", "cmd=barrier_in\n");
    return status < 0 && is_late() ? fail_late(timeout_s) : status;
}

/* Appends to the zeroed bytes. False if the digits are malformed or too many. */
static bool decode(const char *digits, unsigned char *bytes, size_t size, size_t *filled)
{
    while (*digits && *filled < size) {
        if (*digits == BLANK) {
            *filled += BLANK_SIZE;
            digits++;
            continue;
        }
        char pair[] = {digits[0], digits[1], '\0'};
        if (strspn(pair, "0123456789abcdef") < 2)
            return false;
        bytes[(*filled)++] = (unsigned char)strtoul(pair, NULL, 16);
        digits += 2;
    }
    return !*digits;
}

static int pmi1_get(int rank, unsigned key, void *value, size_t size)
{
    size_t filled = 0;
    char text[PMI_VALUE_MAX] = {MORE_CHUNKS};
    memset(value, 0, size);
    for (unsigned chunk = 0; text[0] == MORE_CHUNKS; chunk++) {
        int status = request("get_result", "cmd=get kvsname=%s key=am-%u-%d-%u\n", pmi.store, key,
                             rank, chunk);
        if (status < 0)
            return ami_fail(status, "no start-up data from rank %d: %s", rank, am_last_error());
        bool marked = pmi_field(pmi.reply, "value", text, sizeof text) &&
                      (text[0] == LAST_CHUNK || (text[0] == MORE_CHUNKS && text[1]));
        if (!marked || !decode(text + 1, value, size, &filled))
            return fail_malformed(rank);
    }
    return AM_OK;
}

/* A launcher that refuses to put a key twice has it already. */
static int pmi1_raise_flag(unsigned key)
{
    char line[PMI_LINE_MAX];
    snprintf(line, sizeof line, "cmd=put kvsname=%s key=am-%u value=1\n", pmi.store, key);
    return ask("put_result", line);
}

static int pmi1_has_flag(unsigned key)
{
    char line[PMI_LINE_MAX];
    snprintf(line, sizeof line, "cmd=get kvsname=%s key=am-%u\n", pmi.store, key);
    int status = ask("get_result", line);
    return status < 0 ? status : was_granted() && pmi_int_field(pmi.reply, "value", 0);
}

static void pmi1_finalize(void)
{
    pmi.timeout_s = FINALIZE_TIMEOUT_S;
    request("finalize_ack", "cmd=finalize\n");
}

/* It has no answer. Another thread may be in a request, so this touches none of that state. */
static bool pmi1_abort(int status)
{
    int fd = pmi_parse_int(getenv("PMI_FD"), -1);
    ino_t inode = socket_inode(fd);
    char line[64];
    int length = snprintf(line, sizeof line, "cmd=abort exitcode=%d\n", status);
    return inode && (!pmi.inode || inode == pmi.inode) &&
           send(fd, line, (size_t)length, MSG_NOSIGNAL) == length;
}

const struct launcher ami_pmi1 = {
    .is_taken = pmi1_is_taken,
    .connect = pmi1_connect,
    .put = pmi1_put,
    .fence = pmi1_fence,
    .get = pmi1_get,
    .raise_flag = pmi1_raise_flag,
    .has_flag = pmi1_has_flag,
    .set_needed = pmi1_set_needed,
    .set_outlived = pmi1_set_outlived,
    .finalize = pmi1_finalize,
    .abort = pmi1_abort,
};
