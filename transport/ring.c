#include "transport/ring.h"

#include "base/checker.h"

#define REPORTS_PER_LAP 8

const _Atomic uint32_t ami_silent_bell;

static size_t report_interval(size_t capacity)
{
    return ring_span(capacity / REPORTS_PER_LAP);
}

/* Never 0, which is what fresh and scrubbed lines hold. */
static uint8_t next_tag(uint64_t tag)
{
    return (uint8_t)(tag % UINT8_MAX + 1);
}

void ami_ring_init_writer(struct ring_writer *writer, void *memory, size_t size)
{
    writer->control = memory;
    writer->base = writer->cursor = writer->limit = (char *)(writer->control + 1);
    writer->capacity = size - sizeof *writer->control - RING_LOOKAHEAD;
    writer->tag = 1;
}

void ami_ring_init_reader(struct ring_reader *reader, void *memory, size_t size, int rank)
{
    reader->control = memory;
    reader->base = reader->cursor = reader->reported_to = (char *)(reader->control + 1);
    reader->capacity = size - sizeof *reader->control - RING_LOOKAHEAD;
    reader->report_at = reader->base + report_interval(reader->capacity);
    reader->tag = 1;
    reader->rank = rank;
}

size_t ami_ring_packet_max(size_t size)
{
    /* One packet, the tail that it skips, and what the reader has not reported fit together. */
    return size / 4 + 2 * (size_t)RING_LINE;
}

static void wrap(struct ring_writer *writer)
{
    uint64_t tag = next_tag(writer->tag);
    ami_checker_mark_written(writer->base, sizeof(uint64_t)); /* see extend_limit */
    ring_scrub(writer->base, tag);
    /* Release: pairs with the acquire in ring_peek, and publishes the scrub. */
    atomic_store_explicit(ring_word(writer->cursor), RING_WRAP | writer->tag, memory_order_release);
    writer->tag = tag;
    writer->lap_start += writer->capacity;
    writer->cursor = writer->base;
    for (size_t at = 0; at < RING_LOOKAHEAD; at += RING_LINE)
        prefetch_for_write(writer->base + at);
    /* As in ring_publish. A parked reader must pass the marker to free what lies before it. */
    atomic_signal_fence(memory_order_seq_cst);
    if (!atomic_load_explicit(&writer->control->watched, memory_order_relaxed))
        writer->alert(writer);
}

static bool extend_limit(struct ring_writer *writer, size_t size)
{
    /* Acquire: pairs with the store in ami_ring_report, so that the reader's loads are over. */
    uint64_t consumed = atomic_load_explicit(&writer->control->consumed, memory_order_acquire);
    uint64_t free_end = consumed + writer->capacity - writer->lap_start - RING_LOOKAHEAD;
    size_t used = (size_t)(writer->cursor - writer->base);
    if (used + size + RING_LINE > writer->capacity && free_end > writer->capacity) {
        wrap(writer);
        free_end -= writer->capacity;
    }
    writer->limit = writer->base + smaller(free_end, writer->capacity) - RING_LINE;
    /* ring_scrub looks at what earlier messages left, which may be their senders' padding. */
    ami_checker_mark_written(writer->cursor, (size_t)(writer->limit + RING_LINE - writer->cursor));
    return size <= (size_t)(writer->limit - writer->cursor);
}

bool ami_ring_make_room(struct ring_writer *writer, size_t size)
{
    if (extend_limit(writer, size))
        return true;
    /* Relaxed: if it is still set, the reader has yet to answer it. */
    if (atomic_load_explicit(&writer->control->writer_waits, memory_order_relaxed))
        return false;
    /* The fence pairs with ami_ring_report: it sees the flag, or this sees its position. */
    atomic_store_explicit(&writer->control->writer_waits, 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    return extend_limit(writer, size);
}

void ami_ring_report(struct ring_reader *reader, bool writer_looks_ahead)
{
    /* Relaxed: the store of consumed below releases them. */
    for (char *line = reader->reported_to; writer_looks_ahead && line < reader->cursor;
         line += RING_LINE)
        atomic_store_explicit(ring_word(line), 0, memory_order_relaxed);
    reader->reported_to = reader->cursor;
    struct ring_control *control = reader->control;
    size_t interval = report_interval(reader->capacity);
    size_t left = (size_t)(ring_last_line(reader) - reader->cursor);
    reader->report_at = reader->cursor + smaller(interval, left);
    /* Sequentially consistent: pairs with the fence in ami_ring_make_room. */
    atomic_store(&control->consumed, reader->lap_start + (size_t)(reader->cursor - reader->base));
    if (atomic_load(&control->writer_waits) && atomic_exchange(&control->writer_waits, 0))
        reader->wake_writer(reader);
}

void ami_ring_wrap(struct ring_reader *reader)
{
    reader->tag = next_tag(reader->tag);
    reader->lap_start += reader->capacity;
    reader->cursor = reader->reported_to = reader->base;
    ami_ring_report(reader, false);
}

void ami_ring_activate(struct ring_set *set, struct ring_reader *reader)
{
    /* Relaxed: a writer that still sees 0 only alerts once more. */
    atomic_store_explicit(&reader->control->watched, 1, memory_order_relaxed);
    if (reader->active)
        return;
    reader->active = true;
    reader->next = set->active;
    set->active = reader;
}

void ami_ring_deactivate(struct ring_set *set, struct ring_reader *reader)
{
    struct ring_reader **at = &set->active;
    while (*at && *at != reader)
        at = &(*at)->next;
    if (*at)
        *at = reader->next;
    reader->active = false;
}
