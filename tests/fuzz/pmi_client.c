/* The library's PMI-1 client. The input is all that a launcher says, before it hangs up. */
#include "am/boot/launcher.h"
#include "tests/fuzz/fuzz.h"

#include <am/am.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RANKS = 2, SHARE_SIZE = 24, ROUNDS = 2 };

static bool succeeded(int status)
{
    REQUIRE(status == AM_OK ||
            ((status == AM_ERR_CONFIG || status == AM_ERR_PEER) && *am_last_error()));
    return status == AM_OK;
}

static void join(void)
{
    static const char mine[SHARE_SIZE] = "rank 1's start-up data";
    int rank, size;
    if (!succeeded(ami_pmi1.connect(&rank, &size)))
        return;
    REQUIRE(rank == 1 && size == RANKS);
    char theirs[SHARE_SIZE];
    for (unsigned key = 0; key < ROUNDS; key++)
        if (!succeeded(ami_pmi1.put(key, mine, sizeof mine)) || !succeeded(ami_pmi1.fence(0)) ||
            !succeeded(ami_pmi1.get(0, key, theirs, sizeof theirs)))
            break;
    ami_pmi1.finalize();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* setenv would keep every value. */
    static char fd_variable[32];
    static char *variables[] = {fd_variable, "PMI_RANK=1", "PMI_SIZE=2", NULL};
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    /* The client's requests are few enough to stay unread in the socket. */
    REQUIRE(send(ends[0], data, size, MSG_DONTWAIT) == (ssize_t)size);
    REQUIRE(shutdown(ends[0], SHUT_WR) == 0);
    snprintf(fd_variable, sizeof fd_variable, "PMI_FD=%d", ends[1]);
    char **outer = environ;
    environ = variables;
    join();
    environ = outer;
    close(ends[0]);
    close(ends[1]);
    return 0;
}
