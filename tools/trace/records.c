#include "tools/trace/records.h"

#include <inttypes.h>
#include <string.h>

#define NO_BLOCK UINT64_MAX

struct walk {
    const struct trace_bytes *file;
    const struct trace_header *header;
    const uint32_t *words;
    size_t count;
    uint64_t operands[1 << RECORD_ACTIVITY_SHIFT][2]; /* the last of each type */
    take_record_t *take;
    void *taker;
    enum trace_state state; /* TRACE_MISSING until the records end */
    char *error;
};

static bool damaged(const struct walk *walk, size_t word, const char *cause)
{
    return bad_file(walk->error, walk->file->path, "damaged at byte %zu: %s" ADVICE,
                    word * sizeof(uint32_t), cause);
}

static bool cut_short(char *error, const struct trace_bytes *file)
{
    return bad_file(error, file->path, "cut short after %zu bytes" ADVICE, file->size);
}

static size_t header_size(uint64_t version)
{
    return version == 1 ? offsetof(struct trace_header, launcher_rank)
                        : sizeof(struct trace_header);
}

bool read_header(const struct trace_bytes *file, struct trace_header *header, char *error)
{
    *header = (struct trace_header){.launcher_rank = -1};
    if (file->size == 0)
        return bad_file(error, file->path, "the file is empty" ADVICE);
    if (memcmp(file->data, TRACE_MAGIC,
               file->size < sizeof header->magic ? file->size : sizeof header->magic) != 0)
        return bad_file(error, file->path, "not a libam trace, or its start is damaged" ADVICE);
    if (file->size >= offsetof(struct trace_header, job))
        memcpy(header, file->data, offsetof(struct trace_header, job));
    if (header->version > TRACE_VERSION)
        return bad_file(error, file->path,
                        "its format is version %" PRIu64
                        ", from a newer libam; this one reads up to version %d",
                        header->version, TRACE_VERSION);
    if (file->size < header_size(header->version))
        return cut_short(error, file);
    memcpy(header, file->data, header_size(header->version));
    if (file->size / sizeof(uint32_t) > TRACE_NONE / 2 + (size_t)1)
        return bad_file(error, file->path, "larger than any AM_TRACE_LIMIT" ADVICE);
    if (!header->version || header->size > RANKS_MAX || header->rank >= header->size ||
        header->host >= header->size || header->launcher_rank < -1 ||
        header->launcher_rank > INT32_MAX || header->ring_blocks > TRACE_NONE)
        return bad_file(error, file->path, "its header is damaged" ADVICE);
    return true;
}

static uint64_t head_at(const struct walk *walk, size_t at)
{
    uint64_t word = walk->words[at];
    return walk->header->version == 1 ? (word & 15) | word >> 4 << RECORD_ACTIVITY_SHIFT : word;
}

/* Returns false if the record runs past the end. */
static bool decode(struct walk *walk, size_t at, size_t end, struct record *record)
{
    if (at >= end)
        return false;
    uint64_t head = head_at(walk, at);
    enum record_type type = record_type((uint32_t)head);
    uint64_t *operands = walk->operands[type];
    *record = (struct record){type, (head & (RECORD_HAS_TIME - 1)) >> RECORD_ACTIVITY_SHIFT,
                              head >> RECORD_TIME_SHIFT, .words = 1};
    uint64_t *fields[] = {&record->time, &operands[0], &operands[1]};
    for (int i = 0; i < 3; i++) {
        if (!(head & RECORD_HAS_TIME << i))
            continue;
        if (record->words + 2 > end - at)
            return false;
        memcpy(fields[i], walk->words + at + record->words, sizeof(uint64_t));
        record->words += 2;
    }
    record->first = operands[0];
    record->rank = operands[1] & (RANKS_MAX - 1);
    record->flags = (operands[1] & ((1U << RECORD_SIZE_SHIFT) - 1)) >> RECORD_FLAGS_SHIFT;
    record->size = operands[1] >> RECORD_SIZE_SHIFT;
    record->text = walk->words + at + record->words;
    if (record_has_text(type))
        record->words += (record->size + 3) / 4;
    return record->words <= end - at;
}

static bool only_zeros(const struct walk *walk, size_t from, size_t to)
{
    for (; from < to; from++)
        if (walk->words[from])
            return damaged(walk, from, "data after the last record");
    return true;
}

/* Returns where the records of the block in that place start, and readies their operands. */
static size_t enter_block(struct walk *walk, size_t place)
{
    if (walk->header->version > 1)
        memset(walk->operands, 0, sizeof walk->operands);
    return place ? place * TRACE_BLOCK_WORDS
                 : header_size(walk->header->version) / sizeof(uint32_t);
}

static uint64_t number_in_place(struct walk *walk, size_t place)
{
    struct record record;
    bool found = decode(walk, enter_block(walk, place), walk->count, &record);
    return found && record.type == RECORD_BLOCK ? record.first : NO_BLOCK;
}

/* Nothing may follow the last record, up to the word given as blank_to. */
static bool read_block(struct walk *walk, size_t place, size_t blank_to)
{
    static const enum trace_state states[] = {[TRACE_FINALIZED] = TRACE_COMPLETE,
                                              [TRACE_AT_LIMIT] = TRACE_TOO_LONG,
                                              [TRACE_WRITE_FAILED] = TRACE_DISK_FULL};
    size_t start = place * TRACE_BLOCK_WORDS, whole = start + TRACE_BLOCK_WORDS;
    size_t end = walk->count < whole ? walk->count : whole;
    struct record record;
    for (size_t at = enter_block(walk, place);; at += record.words) {
        if (!decode(walk, at, end, &record))
            return end < whole ? cut_short(walk->error, walk->file)
                               : damaged(walk, at, "a record runs past its block");
        if (!walk->words[at]) { /* the writer died, perhaps with the operands of one more in place
                                 */
            walk->state = TRACE_CRASHED;
            return end < whole ? damaged(walk, at, "the records stop without an ending")
                               : only_zeros(walk, at + RECORD_WORDS_MAX, blank_to);
        }
        if (record.type != RECORD_SEAL) {
            const char *fault = walk->take(walk->taker, &record);
            if (fault)
                return damaged(walk, at, fault);
        } else if (record.first != trace_checksum(walk->words + start, at - start) ||
                   record.flags > TRACE_WRITE_FAILED || record.activity || record.time ||
                   record.rank || record.size) {
            return damaged(walk, start, "the block that starts there fails its checksum");
        } else {
            walk->state = states[record.flags];
            return only_zeros(walk, at + record.words, walk->state ? blank_to : end);
        }
    }
}

/* A writer that dies as it erases the oldest block leaves a place with no number. */
static bool read_ring(struct walk *walk, uint64_t oldest)
{
    size_t places = walk->header->ring_blocks, seen = 0;
    if (walk->count < places * TRACE_BLOCK_WORDS)
        return cut_short(walk->error, walk->file);
    for (; !walk->state; seen++) {
        size_t place = (oldest + seen) % places, start = enter_block(walk, place);
        if (!walk->words[start])
            walk->state = TRACE_CRASHED;
        else if (number_in_place(walk, place) != oldest + seen)
            return damaged(walk, start, "a block is out of order");
        else if (!read_block(walk, place, (place + 1) * TRACE_BLOCK_WORDS))
            return false;
    }
    size_t next = enter_block(walk, (oldest + seen) % places);
    if (seen < places && (walk->state == TRACE_COMPLETE || seen + 1 < places || walk->words[next]))
        return damaged(walk, next, "a block is out of order");
    return only_zeros(walk, places * TRACE_BLOCK_WORDS, walk->count);
}

bool read_records(const struct trace_bytes *file, const struct trace_header *header,
                  take_record_t *take, void *taker, enum trace_state *state, char *error)
{
    struct walk walk = {file,         header,         file->data,    file->size / sizeof(uint32_t),
                        .take = take, .taker = taker, .error = error};
    uint64_t oldest = NO_BLOCK;
    for (size_t place = 0; place < header->ring_blocks && place * TRACE_BLOCK_WORDS < walk.count;
         place++) {
        uint64_t number = number_in_place(&walk, place);
        oldest = number < oldest ? number : oldest;
    }
    bool wrapped = oldest != 0 && oldest != NO_BLOCK, sound = !wrapped || read_ring(&walk, oldest);
    for (size_t place = 0; sound && !walk.state; place++)
        sound = read_block(&walk, place, walk.count);
    *state = walk.state;
    return sound;
}
