#include "tools/amrun/output.h"

#include "base/clock.h"
#include "tools/amrun/must.h"
#include "tools/amrun/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LINE_MAX_BYTES = 1 << 20, /* a longer line is passed on in pieces */
    STDIO_BLOCK = 1024,       /* for a terminal; other sizes are multiples of it */
    TERMINALS_MAX = 1024,     /* a quarter of what a host has by default, for all of its users */
    PROMPT_DELAY_MS = 250,
    EVENTS_AT_ONCE = 64
};

struct source {
    int fd, destination, rank;
    bool is_terminal;
    bool unheard; /* its destination has been abandoned */
    size_t total; /* bytes read */
    char *text;   /* an unfinished line */
    size_t length;
    uint64_t due_ns; /* when to pass that on as it is; 0 for never */
};

static struct {
    bool piped[2];
    bool terminals;
    _Atomic pid_t *writers; /* bare numbers; they order nothing */
    bool merged;            /* both go to one place, so one pipe keeps a rank's lines in order */
    struct source *sources;
    int count, open;
    int epoll;
    pthread_t thread;
    bool lost;
    atomic_bool writers_gone; /* a bare flag; it orders nothing */
} output;

int output_prepare(int ranks, bool may_use_terminals)
{
    struct stat out;
    struct stat error;
    must(fstat(STDOUT_FILENO, &out), "examine standard output");
    must(fstat(STDERR_FILENO, &error), "examine standard error");
    /* A device is a terminal already, or keeps nothing. */
    output.terminals = may_use_terminals && !S_ISCHR(out.st_mode);
    output.piped[0] = output.terminals || (ranks > 1 && !isatty(STDOUT_FILENO));
    output.merged = output.piped[0] && out.st_dev == error.st_dev && out.st_ino == error.st_ino;
    output.piped[1] = ranks > 1 && !isatty(STDERR_FILENO) && !output.merged;
    output.sources = must_allocate(2 * (size_t)ranks, sizeof *output.sources);
    output.writers = must_allocate((size_t)ranks, sizeof *output.writers);
    output.epoll = must(epoll_create1(EPOLL_CLOEXEC), "watch the ranks' output");
    return output.piped[0] + output.piped[1];
}

static int open_source(int rank, int destination)
{
    int ends[2];
    bool is_terminal = destination == STDOUT_FILENO && output.terminals && rank < TERMINALS_MAX &&
                       terminal_open(ends);
    if (!is_terminal)
        must(pipe2(ends, O_CLOEXEC), "open a pipe for a rank's output");
    struct source *source = &output.sources[output.count++];
    *source = (struct source){
        .fd = ends[0], .destination = destination, .rank = rank, .is_terminal = is_terminal};
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = source};
    must(epoll_ctl(output.epoll, EPOLL_CTL_ADD, source->fd, &event), "watch a rank's output");
    output.open++;
    return ends[1];
}

static int duplicate(int fd)
{
    return must(fcntl(fd, F_DUPFD_CLOEXEC, 0), "duplicate a descriptor");
}

bool output_open(int rank, int streams[2])
{
    streams[0] = output.piped[0] ? open_source(rank, STDOUT_FILENO) : duplicate(STDOUT_FILENO);
    streams[1] = output.piped[1] ? open_source(rank, STDERR_FILENO)
                                 : duplicate(output.merged ? streams[0] : STDERR_FILENO);
    return output.terminals && isatty(streams[0]);
}

void output_set_writer(int rank, pid_t process)
{
    atomic_store_explicit(&output.writers[rank], process, memory_order_relaxed);
}

static void close_source(struct source *source)
{
    if (source->fd < 0)
        return;
    epoll_ctl(output.epoll, EPOLL_CTL_DEL, source->fd, NULL);
    close(source->fd);
    source->fd = -1;
    output.open--;
}

/*
 * Closing a pipe gives its rank the SIGPIPE that it would have had without us. A closed terminal
 * gives only an error, which most programs ignore, so there we send the signal at the next write.
 */
static void abandon(int destination)
{
    if (errno != EPIPE) {
        warn("cannot write the ranks' output");
        output.lost = true;
    }
    for (struct source *source = output.sources; source < output.sources + output.count; source++) {
        source->unheard |= source->destination == destination;
        if (source->unheard && !source->is_terminal)
            close_source(source);
    }
}

static void break_pipe(struct source *source)
{
    pid_t writer = atomic_load_explicit(&output.writers[source->rank], memory_order_relaxed);
    if (writer)
        kill(writer, SIGPIPE);
    close_source(source);
}

static void pass_on(struct source *source, size_t length)
{
    for (size_t written = 0; written < length && !source->unheard;) {
        ssize_t moved = write(source->destination, source->text + written, length - written);
        if (moved >= 0)
            written += (size_t)moved;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = source->destination, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            abandon(source->destination);
    }
    source->length -= length;
    if (source->length > 0)
        memmove(source->text, source->text + length, source->length);
    source->due_ns = 0;
}

static void end_source(struct source *source)
{
    pass_on(source, source->length);
    close_source(source);
}

static void read_source(struct source *source)
{
    if (!source->text)
        source->text = must_allocate(1, LINE_MAX_BYTES);
    char *fresh = source->text + source->length;
    ssize_t moved = read(source->fd, fresh, LINE_MAX_BYTES - source->length);
    if (moved <= 0) {
        end_source(source);
        return;
    }
    if (source->unheard) {
        break_pipe(source);
        return;
    }
    source->length += (size_t)moved;
    source->total += (size_t)moved;
    const char *newline = memrchr(fresh, '\n', (size_t)moved);
    if (newline)
        pass_on(source, (size_t)(newline + 1 - source->text));
    else if (source->length == LINE_MAX_BYTES)
        pass_on(source, source->length);
    /* stdio cuts a line where a block fills. Any other loose end was flushed to be seen. */
    if ((size_t)moved % STDIO_BLOCK == 0 || source->length % STDIO_BLOCK == 0 ||
        source->total % STDIO_BLOCK == 0)
        source->due_ns = 0;
    else if (!source->due_ns)
        source->due_ns = now_ns() + PROMPT_DELAY_MS * NS_PER_MS;
}

static bool has_more(const struct source *source)
{
    return poll(&(struct pollfd){.fd = source->fd, .events = POLLIN}, 1, 0) > 0;
}

/* Shows prompts, and gives up on pipes that a process outside the job still holds. */
static void tend_idle_sources(void)
{
    bool ending = atomic_load_explicit(&output.writers_gone, memory_order_relaxed);
    uint64_t now = now_ns();
    for (struct source *source = output.sources; source < output.sources + output.count; source++) {
        bool due = source->due_ns && source->due_ns <= now;
        if (source->fd < 0 || !(due || ending) || has_more(source))
            continue;
        if (ending)
            end_source(source);
        else
            pass_on(source, source->length);
    }
}

static void *copy_output(void *unused)
{
    uint64_t tended = now_ns();
    while (output.open > 0) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int ready = epoll_wait(output.epoll, events, EVENTS_AT_ONCE, PROMPT_DELAY_MS);
        for (int i = 0; i < ready; i++) {
            struct source *source = events[i].data.ptr;
            if (source->fd >= 0)
                read_source(source);
        }
        if (now_ns() - tended >= PROMPT_DELAY_MS * NS_PER_MS) {
            tend_idle_sources();
            tended = now_ns();
        }
    }
    return unused;
}

void output_start(void)
{
    errno = pthread_create(&output.thread, NULL, copy_output, NULL);
    must(-errno, "start a thread for the ranks' output");
}

bool output_finish(int timeout_ms)
{
    atomic_store_explicit(&output.writers_gone, true, memory_order_relaxed);
    uint64_t deadline = clock_ns(CLOCK_REALTIME) + (uint64_t)timeout_ms * NS_PER_MS;
    struct timespec until = {(time_t)(deadline / NS_PER_S), (long)(deadline % NS_PER_S)};
    return pthread_timedjoin_np(output.thread, NULL, &until) == 0;
}

bool output_was_lost(void)
{
    return output.lost;
}
