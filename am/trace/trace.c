#include "am/trace/trace.h"

#include "am/peer/peers.h"
#include "am/trace/launcher_ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLOCK_TRIES 8
#define CLOCK_TICKS_MAX 1000                 /* a slower reading was interrupted */
#define CLOCK_PERIOD_MAX (UINT64_C(1) << 30) /* in ticks */
/* For one record with text, and six without: an event, its introduction, clocks and the seal. */
#define SPARE_WORDS (RECORD_WORDS_MAX + 6 * 7)
#define RING_BLOCKS_MIN 2

/* Readings grow rarer, but the reader never extrapolates further than they already span. */
static void write_clock(struct trace_file *file)
{
    uint64_t before, ns, after;
    int tries = 0;
    do {
        before = ticks_now();
        ns = now_ns();
        after = ticks_now();
    } while (after - before > CLOCK_TICKS_MAX && ++tries < CLOCK_TRIES);
    uint64_t now = before + (after - before) / 2 - file->first_tick;
    trace_store(file, RECORD_CLOCK, 0, now, ns, 0, NULL);
    file->next_clock = now + smaller(now, CLOCK_PERIOD_MAX);
}

static void seal(struct trace_file *file, enum trace_ending ending)
{
    write_clock(file);
    trace_store(file, RECORD_SEAL, 0, 0,
                trace_checksum(file->block, (size_t)(file->cursor - file->block)),
                record_operand(0, ending, 0), NULL);
    munmap(file->block, TRACE_BLOCK_SIZE);
}

static size_t offset_of(const struct trace_file *file, uint64_t block_number)
{
    return block_number % file->blocks_max * TRACE_BLOCK_SIZE;
}

/*
 * Writing the block first makes a full disk an error here, and not SIGBUS later. In a ring it also
 * erases the oldest records, from their start on, and spares the header.
 */
static uint32_t *map_block(const struct trace_file *file, uint64_t number)
{
    static char zeros[TRACE_BLOCK_SIZE];
    size_t offset = offset_of(file, number),
           done = number && !offset ? sizeof(struct trace_header) : 0;
    for (ssize_t written; done < sizeof zeros; done += (size_t)written)
        if ((written = pwrite(file->fd, zeros, sizeof zeros - done, (off_t)(offset + done))) < 0)
            return NULL;
    void *block =
        mmap(NULL, TRACE_BLOCK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, (off_t)offset);
    return block == MAP_FAILED ? NULL : block;
}

static void use_block(struct trace_file *file, uint32_t *block, uint64_t number)
{
#ifdef MADV_POPULATE_WRITE
    madvise(block, TRACE_BLOCK_SIZE, MADV_POPULATE_WRITE); /* cheaper than a fault a page */
#endif
    file->block = block;
    file->block_number = number;
    file->cursor =
        block + (offset_of(file, number) ? 0 : sizeof(struct trace_header) / sizeof *block);
    file->limit = block + TRACE_BLOCK_WORDS - SPARE_WORDS;
    file->epoch += file->is_ring;
    memset(file->operands, 0, sizeof file->operands);
    trace_store(file, RECORD_BLOCK, 0, file->last_event, number, 0, NULL);
    write_clock(file);
}

static void tell_of_stop(const struct trace_file *file, const char *cause)
{
    fprintf(stderr, "libam: rank %d goes on without tracing: %s\n", file->rank, cause);
}

void ami_trace_close(struct trace_file *file, enum trace_ending ending)
{
    if (!file->cursor)
        return;
    seal(file, ending);
    size_t size = offset_of(file, file->block_number) +
                  (size_t)(file->cursor - file->block) * sizeof *file->block;
    bool wrapped = file->block_number >= file->blocks_max;
    if ((!wrapped && ftruncate(file->fd, (off_t)size) < 0) || close(file->fd) < 0)
        tell_of_stop(file, strerror(errno));
    file->cursor = NULL;
    file->recording = false;
}

void ami_trace_give_up(struct trace_file *file, enum trace_ending ending, const char *cause)
{
    tell_of_stop(file, cause);
    ami_trace_close(file, ending);
}

/* The next block exists before this one says so, which tells a cut file from a crash. */
static void turn_block(struct trace_file *file)
{
    uint64_t number = file->block_number + 1;
    if (number == file->blocks_max && !file->is_ring) {
        ami_trace_give_up(file, TRACE_AT_LIMIT,
                          "its file has reached AM_TRACE_LIMIT or ulimit -f; AM_TRACE_KEEP=latest "
                          "keeps the end instead");
        return;
    }
    uint32_t *block = map_block(file, number);
    if (!block) {
        ami_trace_give_up(file, TRACE_WRITE_FAILED, strerror(errno));
        return;
    }
    seal(file, TRACE_GOES_ON);
    use_block(file, block, number);
}

bool ami_trace_prepare(struct trace_file *file, uint64_t now)
{
    if (file->cursor >= file->limit)
        turn_block(file);
    if (file->cursor && now >= file->next_clock)
        write_clock(file);
    return file->cursor;
}

static int create(const am_t *am, char *path, size_t size)
{
    snprintf(path, size, "%s/job-%016" PRIx64 "-rank-%d" TRACE_SUFFIX, am->settings.trace, am->job,
             am->rank);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) < 0 && errno != EEXIST)
            return -1;
    }
    return open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

int ami_trace_open(const am_t *am, struct trace_file *file)
{
    char path[sizeof am->settings.trace + 64];
    struct rlimit ulimit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &ulimit); /* to pass it would raise SIGXFSZ */
    file->blocks_max = smaller(am->settings.trace_limit, ulimit.rlim_cur) / TRACE_BLOCK_SIZE;
    file->is_ring = am->settings.trace_keep == TRACE_KEEP_LATEST;
    file->rank = am->rank;
    if (file->is_ring && file->blocks_max < RING_BLOCKS_MIN)
        return ami_fail(AM_ERR_CONFIG,
                        "AM_TRACE_KEEP=latest needs %zuK of both AM_TRACE_LIMIT and ulimit -f",
                        RING_BLOCKS_MIN * TRACE_BLOCK_SIZE >> 10);
    file->fd = create(am, path, sizeof path);
    if (file->fd < 0 && errno != ENOSPC && errno != EDQUOT)
        return ami_fail(AM_ERR_CONFIG, "AM_TRACE: cannot create %s: %m", path);
    if (file->fd >= 0)
        errno = EFBIG;
    uint32_t *block = file->fd >= 0 && file->blocks_max ? map_block(file, 0) : NULL;
    if (!block) {
        tell_of_stop(file, strerror(errno));
        if (file->fd >= 0 && close(file->fd) == 0)
            unlink(path);
        return AM_OK;
    }
    int host = host_of(am, am->rank);
    struct trace_header header = {TRACE_MAGIC,
                                  TRACE_VERSION,
                                  am->job,
                                  (uint64_t)am->rank,
                                  (uint64_t)am->size,
                                  (uint64_t)host,
                                  clock_ns(CLOCK_REALTIME),
                                  .monotonic_ns = now_ns(),
                                  .launcher_rank = ami_launcher_rank(),
                                  .ring_blocks = file->is_ring ? file->blocks_max : 0};
    snprintf(header.host_name, sizeof header.host_name, "%s", am->addresses.host_names[host]);
    memcpy(block, &header, sizeof header);
    file->epoch = 1;
    file->recording = true;
    use_block(file, block, 0);
    return AM_OK;
}
