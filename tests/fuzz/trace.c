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
    uint32_t words[2 * TRACE_BLOCK_WORDS];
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
    bool is_handler = record_starts_handler(type);
    bool has_text = record_has_text(type);
    uint32_t activity =
        is_handler ? AM_IN_HANDLERS : (uint32_t)take(input, 1) % (AM_IN_COLLECTIVES + 1);
    uint64_t time = any_number(input), first = any_number(input);
    uint64_t size = any_number(input), where = take(input, 1);
    size = has_text ? size % TEXT_MAX : size;
    add_record(file, type == RECORD_SEAL ? RECORD_TURN : type, activity, time, first,
               where % RANKS | where >> 4 << RECORD_FLAGS_SHIFT | size << RECORD_SIZE_SHIFT);
    for (size_t at = 0; has_text && at < size; at += sizeof(uint32_t))
        file->words[file->count++] = (uint32_t)take(input, sizeof(uint32_t));
}

static void add_seal(struct file *file, size_t block, uint64_t ending)
{
    add_record(file, RECORD_SEAL, AM_IN_PROGRAM, 0,
               trace_checksum(file->words + block, file->count - block),
               ending << RECORD_FLAGS_SHIFT);
}

static void start_block(struct file *file, struct input *input, uint64_t number)
{
    add_record(file, RECORD_BLOCK, AM_IN_PROGRAM, any_number(input), number, 0);
    add_record(file, RECORD_CLOCK, AM_IN_PROGRAM, 0, any_number(input), 0);
    for (uint64_t count = take(input, 1) % RECORDS_MAX; count && input->left; count--)
        add_any_record(file, input);
}

static void fill_block(struct file *file)
{
    size_t left = TRACE_BLOCK_WORDS - file->count % TRACE_BLOCK_WORDS;
    memset(file->words + file->count, 0, left * sizeof *file->words);
    file->count += left;
}

/* Now and then it is a ring of two blocks, with the later one in front. */
static struct trace_bytes make_file(struct input *input, uint64_t rank)
{
    static struct file file;
    struct trace_header header = {TRACE_MAGIC, TRACE_VERSION, 1, rank, RANKS, .host_name = "host"};
    uint64_t choice = take(input, 1);
    bool is_ring = choice >= 0xf0;
    header.host = choice % RANKS;
    header.real_ns = any_number(input);
    header.monotonic_ns = any_number(input);
    header.launcher_rank = (int64_t)(any_number(input) - 1);
    header.ring_blocks = is_ring ? 2 : 0;
    file.count = 0;
    append(&file, &header, sizeof header);
    start_block(&file, input, is_ring ? 2 + choice / 4 % 2 : 0);

    uint64_t ending = take(input, 1);
    bool crashed = ending % 16 == 1, cut = ending % 16 == 2, damaged = ending >= 0xc0;
    if (damaged) {
        size_t at = take(input, 2) % (file.count * sizeof *file.words);
        /* A header may claim a million ranks, which is allowed and only slow. */
        size_t in_size = at - offsetof(struct trace_header, size);
        if (in_size != 1 && in_size != 2)
            ((uint8_t *)file.words)[at] = (uint8_t)take(input, 1);
    }
    if (!crashed)
        add_seal(&file, 0, (TRACE_FINALIZED + ending / 16) % 4);
    if (crashed || is_ring)
        fill_block(&file);
    if (is_ring) {
        start_block(&file, input, 1);
        add_seal(&file, TRACE_BLOCK_WORDS, TRACE_GOES_ON);
        fill_block(&file);
    }
    size_t size = file.count * sizeof *file.words;
    size = cut ? take(input, 3) % size : size;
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
    for (size_t i = 0; i < rank->region_count; i++) {
        const struct trace_region *region = &rank->regions[i];
        REQUIRE(region->start >= 0 && region->start <= region->end &&
                region->end <= trace->duration);
    }
}

static void make_reports(const struct trace *trace)
{
    static FILE *nowhere;
    REQUIRE(nowhere || (nowhere = fopen("/dev/null", "w")));
    struct findings findings = findings_of(trace);
    REQUIRE(findings.unmatched <= findings.messages);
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
