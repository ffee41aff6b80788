/*
 * amrun's PMI-1 server. The input is what two ranks say, and a form feed passes the turn from one
 * to the other. Whatever they say, the server comes to rest, and lets go of both when they leave.
 */
#include "tests/fuzz/fuzz.h"
#include "tools/amrun/server.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RANKS = 2 };

static void note_abort(int rank, int status)
{
    (void)status;
    REQUIRE(rank >= 0 && rank < RANKS);
}

static void serve_until_idle(int server, const int *ranks)
{
    char reply[4096];
    while (poll(&(struct pollfd){.fd = server, .events = POLLIN}, 1, 0) > 0) {
        server_serve();
        for (int rank = 0; rank < RANKS; rank++)
            while (ranks[rank] >= 0 && recv(ranks[rank], reply, sizeof reply, MSG_DONTWAIT) > 0)
                continue;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int server = server_prepare(RANKS, note_abort);
    int ranks[RANKS] = {server_connect(0), server_connect(1)};
    for (size_t at = 0, turn = 0; at < size; turn++) {
        const uint8_t *end = memchr(data + at, '\f', size - at);
        size_t length = end ? (size_t)(end - data) - at : size - at;
        /* This fails if the server has hung up on the rank. */
        send(ranks[turn % RANKS], data + at, length, MSG_DONTWAIT | MSG_NOSIGNAL);
        serve_until_idle(server, ranks);
        at += length + 1;
    }
    for (int rank = 0; rank < RANKS; rank++) {
        close(ranks[rank]);
        ranks[rank] = -1;
        serve_until_idle(server, ranks);
    }
    server_close();
    return 0;
}
