#include "tools/amrun/server.h"

#include "am/boot/pmi_wire.h"
#include "tools/amrun/must.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 64, NOBODY = -1 };

struct client {
    int fd;
    uint32_t watched;
    char request[PMI_LINE_MAX];
    size_t request_length;
    bool in_barrier;
    bool needed;
    bool is_outlived;
    bool is_plain; /* it never sent "needed", so it is needed from a barrier to "finalize" */
    char reply[PMI_LINE_MAX];
    const char *unsent; /* the rest of reply, or NULL */
};

static struct {
    int epoll;
    int ranks, waiting;
    int gone; /* the first rank to leave */
    struct client *clients;
    json_t *store;
    server_abort_t *on_abort;
} server;

static int rank_of(const struct client *client)
{
    return (int)(client - server.clients);
}

/* A client is in lock-step: it is not read while it waits or is being answered. */
static void watch(struct client *client)
{
    uint32_t wanted = client->unsent ? EPOLLOUT : client->in_barrier ? 0 : EPOLLIN;
    if (client->fd < 0 || wanted == client->watched)
        return;
    struct epoll_event event = {.events = wanted, .data.ptr = client};
    must(epoll_ctl(server.epoll, EPOLL_CTL_MOD, client->fd, &event), "watch a rank");
    client->watched = wanted;
}

__attribute__((format(printf, 2, 3))) static void reply(struct client *client, const char *format,
                                                        ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(client->reply, sizeof client->reply, format, arguments);
    va_end(arguments);
    client->unsent = client->reply;
}

/* Ends the barrier if all have come, or if one never will. */
static void check_barrier(void)
{
    if (server.waiting == 0 || (server.gone == NOBODY && server.waiting < server.ranks))
        return;
    for (struct client *client = server.clients; client < server.clients + server.ranks; client++) {
        if (!client->in_barrier)
            continue;
        if (server.gone == NOBODY)
            reply(client, "cmd=barrier_out rc=0\n");
        else
            reply(client, "cmd=barrier_out rc=-1 gone=%d\n", server.gone);
        client->in_barrier = false;
        watch(client);
    }
    server.waiting = 0;
}

static void disconnect(struct client *client)
{
    if (client->fd < 0)
        return;
    epoll_ctl(server.epoll, EPOLL_CTL_DEL, client->fd, NULL);
    close(client->fd);
    client->fd = -1;
    if (server.gone == NOBODY)
        server.gone = rank_of(client);
    check_barrier();
}

static void refuse(struct client *client, const char *line)
{
    warnx("rank %d sent a request that amrun does not serve: %.80s", rank_of(client), line);
    disconnect(client);
}

static void serve_put(struct client *client, const char *line)
{
    char key[PMI_KEY_MAX + 1];
    char value[PMI_VALUE_MAX + 1];
    bool stored = pmi_field(line, "key", key, sizeof key) &&
                  pmi_field(line, "value", value, sizeof value) &&
                  json_object_set_new_nocheck(server.store, key, json_string_nocheck(value)) == 0;
    reply(client, "cmd=put_result %s\n", stored ? "rc=0" : "rc=-1 msg=bad_key_or_value");
}

static void serve_get(struct client *client, const char *line)
{
    char key[PMI_KEY_MAX + 1];
    const char *value = NULL;
    if (pmi_field(line, "key", key, sizeof key))
        value = json_string_value(json_object_get(server.store, key));
    if (value)
        reply(client, "cmd=get_result rc=0 value=%s\n", value);
    else
        reply(client, "cmd=get_result rc=-1 msg=no_such_key\n");
}

static void serve_outlived(struct client *client, const char *line)
{
    int rank = pmi_int_field(line, "rank", NOBODY);
    if (rank < 0 || rank >= server.ranks)
        refuse(client, line);
    else if (rank != rank_of(client)) /* one of its endpoints, while the others go on */
        server.clients[rank].is_outlived = true;
}

static void serve_request(struct client *client, const char *line)
{
    if (pmi_is_command(line, "get")) {
        serve_get(client, line);
    } else if (pmi_is_command(line, "put")) {
        serve_put(client, line);
    } else if (pmi_is_command(line, "barrier_in")) {
        client->needed |= client->is_plain;
        client->in_barrier = true;
        server.waiting++;
        check_barrier();
    } else if (pmi_is_command(line, "needed")) {
        client->is_plain = false;
        client->needed = pmi_int_field(line, "value", 0);
    } else if (pmi_is_command(line, "outlived")) {
        serve_outlived(client, line);
    } else if (pmi_is_command(line, "init")) {
        client->is_plain = true;
        reply(client, "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=%d\n",
              pmi_int_field(line, "pmi_version", 1) == 1 ? 0 : -1);
    } else if (pmi_is_command(line, "get_maxes")) {
        reply(client, "cmd=maxes kvsname_max=%d keylen_max=%d vallen_max=%d\n", PMI_NAME_MAX,
              PMI_KEY_MAX, PMI_VALUE_MAX);
    } else if (pmi_is_command(line, "get_my_kvsname")) {
        reply(client, "cmd=my_kvsname kvsname=amrun-%d needed=1 outlived=1\n", (int)getpid());
    } else if (pmi_is_command(line, "get_appnum")) {
        reply(client, "cmd=appnum appnum=0\n");
    } else if (pmi_is_command(line, "get_universe_size")) {
        reply(client, "cmd=universe_size size=%d\n", server.ranks);
    } else if (pmi_is_command(line, "finalize")) {
        /* The rank has not gone: a script may run another program on the same connection. */
        client->needed = false;
        reply(client, "cmd=finalize_ack\n");
    } else if (pmi_is_command(line, "abort")) {
        server.on_abort(rank_of(client), pmi_int_field(line, "exitcode", EXIT_RUN_FAILED));
    } else {
        refuse(client, line);
    }
}

/* Whether a transfer moved anything. A closed or broken connection is dropped. */
static bool moved_some(struct client *client, ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR))
        disconnect(client);
    return result > 0;
}

static void read_request(struct client *client)
{
    char *next = client->request + client->request_length;
    size_t room = sizeof client->request - 1 - client->request_length;
    /* Takes no more than the line, so that the next request waits for this one's answer. */
    ssize_t length = recv(client->fd, next, room, MSG_PEEK | MSG_DONTWAIT);
    if (!moved_some(client, length))
        return;
    const char *end = memchr(next, '\n', (size_t)length);
    length = recv(client->fd, next, (size_t)(end ? end + 1 - next : length), MSG_DONTWAIT);
    if (!moved_some(client, length))
        return;
    client->request_length += (size_t)length;
    if (end) {
        next[length - 1] = '\0';
        client->request_length = 0;
        serve_request(client, client->request);
    } else if ((size_t)length == room) {
        next[length] = '\0';
        refuse(client, client->request);
    }
}

static void write_reply(struct client *client)
{
    size_t left = strlen(client->unsent);
    ssize_t sent = send(client->fd, client->unsent, left, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (moved_some(client, sent))
        client->unsent = (size_t)sent < left ? client->unsent + sent : NULL;
}

void server_serve(void)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int ready = epoll_wait(server.epoll, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < ready; i++) {
        struct client *client = events[i].data.ptr;
        if (events[i].events & EPOLLIN)
            read_request(client);
        else if (events[i].events & (EPOLLHUP | EPOLLERR))
            disconnect(client);
        if (client->fd >= 0 && client->unsent)
            write_reply(client);
        watch(client);
    }
}

void server_rank_gone(int rank)
{
    struct client *client = &server.clients[rank];
    /* Its last words may still be on their way. */
    while (client->fd >= 0 && !client->unsent && !client->in_barrier &&
           poll(&(struct pollfd){.fd = client->fd, .events = POLLIN}, 1, 0) > 0)
        read_request(client);
    disconnect(client);
}

bool server_awaits_finalize(int rank)
{
    return server.clients[rank].needed;
}

bool server_is_outlived(int rank)
{
    return server.clients[rank].is_outlived;
}

int server_connect(int rank)
{
    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "open a socket for a rank");
    struct client *client = &server.clients[rank];
    client->fd = ends[0];
    client->watched = EPOLLIN;
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = client};
    must(epoll_ctl(server.epoll, EPOLL_CTL_ADD, client->fd, &event), "watch a rank");
    return ends[1];
}

int server_prepare(int ranks, server_abort_t *on_abort)
{
    server.ranks = ranks;
    server.gone = NOBODY;
    server.on_abort = on_abort;
    server.clients = must_allocate((size_t)ranks, sizeof *server.clients);
    /* Tells MPICH programs that all ranks share one host. */
    server.store =
        json_pack("{so}", "PMI_process_mapping", json_sprintf("(vector,(0,1,%d))", ranks));
    server.epoll = must(epoll_create1(EPOLL_CLOEXEC), "watch the ranks");
    return server.epoll;
}

void server_close(void)
{
    for (int rank = 0; rank < server.ranks; rank++)
        disconnect(&server.clients[rank]);
    free(server.clients);
    json_decref(server.store);
    close(server.epoll);
    memset(&server, 0, sizeof server);
}
