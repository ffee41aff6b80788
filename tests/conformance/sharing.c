/* What ranks share: through libam (segments), and behind its back (boards and marks). */
#include "tests/conformance/check.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static void map_board(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    int fd = open(msg->data, O_RDWR);
    CHECK(fd >= 0);
    void *board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(board != MAP_FAILED);
    close(fd);
    *(void **)user = board;
}

/* The test hosts are namespaces of one kernel, so every rank can open rank 0's descriptor. */
struct board *board_open(am_t *am)
{
    void *board = NULL;
    am_id_t id = serve(am, "board", map_board, &board);
    int fd = -1;
    if (am_rank(am) == 0) {
        fd = memfd_create("board", MFD_CLOEXEC);
        CHECK(fd >= 0 && ftruncate(fd, sizeof(struct board)) == 0);
        char path[64] = "";
        snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
        for (int rank = 0; rank < am_size(am); rank++)
            OK(am_send(am, rank, id, path, sizeof path, 0));
    }
    OK(am_quiesce(am));
    OK(am_register(am, "board", NULL, NULL, NULL));
    OK(am_flush(am));
    if (fd >= 0)
        close(fd);
    CHECK(board);
    return board;
}

void board_close(struct board *board)
{
    munmap(board, sizeof *board);
}

void board_add(struct board *board, int slot)
{
    board->slot[slot]++;
}

void board_await(struct board *board, int slot, long value, am_t *am)
{
    while (board->slot[slot] < value) {
        if (am)
            OK(am_wait(am, 1));
        else
            usleep(200);
    }
}

void leave_mark(const char *path)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fclose(file) == 0);
}

void await_mark(const char *path, am_t *am)
{
    while (access(path, F_OK) != 0) {
        if (am)
            OK(am_wait(am, 10));
        else
            pause_ms(10);
    }
}

void segment_open(am_t *am, struct segment *segment, size_t size, enum memory_kind kind)
{
    segment->on_heap = kind == REGISTERED || (kind == MIXED && am_rank(am) % 2 == 0);
    void *base;
    if (segment->on_heap) {
        base = allocate(size);
        OK(am_mem_register(am, base, size, &segment->mem));
    } else {
        OK(am_mem_alloc(am, size, &base, &segment->mem));
    }
    segment->base = base;
    OK(am_mem_share(am, segment->mem, segment->of));
}

void segment_close(am_t *am, struct segment *segment)
{
    OK(am_quiesce(am));
    for (int rank = 0; rank < am_size(am); rank++)
        OK(am_remote_release(am, segment->of[rank]));
    OK(am_mem_release(am, segment->mem));
    if (segment->on_heap)
        free(segment->base);
}
