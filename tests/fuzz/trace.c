/*
 * Trace files. The input lists the records of two ranks, which get sound headers and seals, and
 * then damages the files. A trace that is accepted must be in order, and must make both reports.
 */
#include "am/trace/format.h"
#include "tests/fuzz/fuzz.h"
#include "tools/trace/page.h"
#include "tools/trace/timeline.h"

enum { RANKS = 2, RECORDS_MAX = 64, TEXT_MAX = 24 };

struct file {
    uint32_t words[TRACE_BLOCK_WORDS];
    size_t count;
};

/* Of any magnitude, and mostly small, so that numbers in different records meet. */
static uint64_t any_number(struct input *input)
{
    uint64_t first = take(input, 1);
    return first < 0xf0 ? first % 8 : take(input, 1 + first % 8);
}

static void append(struct file *file, const void *bytes, size_t size)
{
    memcpy(file->words + file->count, bytes, size);
    file->count += size / sizeof *file->words;
}

static void add_record(struct file *file, uint32_t type, uint32_t activity, uint64_t time,
                       uint64_t first, uint64_t second)
{
    file->words[file->count++] = type | activity << RECORD_ACTIVITY_SHIFT | RECORD_HAS_TIME |
                                 RECORD_HAS_FIRST | RECORD_HAS_SECOND;
    append(file, (uint64_t[]){time, first, second}, 3 * sizeof(uint64_t));
}

static void add_any_record(struct file *file, struct input *input)
{
    uint32_t choice = (uint32_t)take(input, 1), type = 1 + choice % (RECORD_TYPES - 1);
    bool is_handler = type == RECORD_HANDLER || type == RECORD_RUN;
    bool has_text = type == RECORD_NAME || type == RECORD_COLLECTIVE;
    uint32_t activity = is_handler ? AM_IN_HANDLERS : choice / 16 % (AM_IN_COLLECTIVES + 1);
    uint64_t time = any_number(input), first = any_number(input);
    uint64_t size = any_number(input), where = take(input, 1);
    size = has_text ? size % TEXT_MAX : size;
    add_record(file, type == RECORD_SEAL ? RECORD_TURN : type, activity, time, first,
               where % RANKS | where >> 4 << RECORD_FLAGS_SHIFT | size << RECORD_SIZE_SHIFT);
    for (size_t at = 0; has_text && at < size; at += sizeof(uint32_t))
        file->words[file->count++] = (uint32_t)take(input, sizeof(uint32_t));
}

static struct trace_bytes make_file(struct input *input, uint64_t rank)
{
    static struct file file;
    struct trace_header header = {TRACE_MAGIC, TRACE_VERSION, 1, rank, RANKS, .host_name = "host"};
    header.host = take(input, 1) % RANKS;
    header.real_ns = any_number(input);
    header.monotonic_ns = any_number(input);
    file.count = 0;
    append(&file, &header, sizeof header);
    add_record(&file, RECORD_CLOCK, AM_IN_PROGRAM, 0, any_number(input), 0);
    for (uint64_t count = take(input, 1) % RECORDS_MAX; count && input->left; count--)
        add_any_record(&file, input);

    uint64_t ending = take(input, 1);
    size_t size = file.count * sizeof *file.words;
    bool crashed = ending % 16 == 1, cut = ending % 16 == 2, damaged = ending >= 0xc0;
    if (damaged) {
        size_t at = take(input, 2) % size;
        /* A header may claim a million ranks, which is allowed and only slow. */
        size_t in_size = at - offsetof(struct trace_header, size);
        if (in_size != 1 && in_size != 2)
            ((uint8_t *)file.words)[at] = (uint8_t)take(input, 1);
    }
    if (crashed)
        memset(file.words + file.count, 0, TRACE_BLOCK_SIZE - size);
    else
        add_record(&file, RECORD_SEAL, AM_IN_PROGRAM, 0, trace_checksum(file.words, file.count),
                   (TRACE_FINALIZED + ending / 16) % 4 << RECORD_FLAGS_SHIFT);
    size = crashed ? TRACE_BLOCK_SIZE : file.count * sizeof *file.words;
    size = cut ? take(input, 2) % size : size;
    return (struct trace_bytes){"rank.amtrace", exact_copy(file.words, size), size};
}

static void require_order(const struct trace *trace, const struct trace_rank *rank)
{
    for (size_t i = 0; i < rank->event_count; i++) {
        const struct trace_event *event = &rank->events[i];
        REQUIRE(event->start >= 0 && event->start <= event->end && event->end <= trace->duration);
        REQUIRE(i == 0 || event[-1].start <= event->start);
        if (event->kind == TRACE_MESSAGE && event->match != TRACE_NONE)
            REQUIRE(trace->ranks[event->peer].events[event->match].start >= event->start);
    }
}

static void make_reports(const struct trace *trace)
{
    static FILE *nowhere;
    REQUIRE(nowhere || (nowhere = fopen("/dev/null", "w")));
    struct findings findings = findings_of(trace);
    write_timeline(nowhere, trace, 0, INT64_MAX);
    write_page(nowhere, trace, &findings);
    findings_free(&findings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct trace_bytes files[RANKS];
    size_t count = take(&input, 1) % 8 == 7 ? 1 : RANKS;
    for (size_t i = 0; i < count; i++)
        files[i] = make_file(&input, i);
    char error[PROBLEM_SIZE] = "";
    struct trace *trace = trace_parse(files, count, error);
    REQUIRE(trace || *error);
    if (trace) {
        for (int rank = 0; rank < trace->size; rank++)
            require_order(trace, &trace->ranks[rank]);
        make_reports(trace);
    }
    trace_free(trace);
    for (size_t i = 0; i < count; i++)
        free((void *)files[i].data);
    return 0;
}
