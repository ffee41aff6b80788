#include "am/msg/stage.h"

#include "am/msg/post.h"
#include "am/msg/receive.h"
#include "am/peer/grid.h"

static int host_of_stage(const am_t *am, const struct stage *stage)
{
    return (int)(stage - am->relay.stages);
}

static size_t places_of(const am_t *am, const struct stage *stage)
{
    return (size_t)places_on(am, host_of_stage(am, stage));
}

static uint16_t *first_place(const struct stage *stage)
{
    return (uint16_t *)(void *)(stage->start + stage->capacity);
}

static size_t staged_count(const struct stage *stage)
{
    return (size_t)(stage->next_place - first_place(stage));
}

static void empty(struct stage *stage)
{
    stage->cursor = stage->start;
    stage->next_place = first_place(stage);
    stage->seen = stage->limit = NULL;
    stage->run = NULL;
    stage->packed = 0;
}

int ami_stage_open(am_t *am, struct stage *stage)
{
    if (likely(stage->relay))
        return AM_OK;
    int rank = ami_relay_on(am, host_of_stage(am, stage), am->relay.destinations[am->rank].place);
    struct peer *relay = peer_of(am, rank);
    if (!stage->start) {
        size_t capacity = batch_capacity(am, relay) - PACKET_HEADER_SIZE;
        if (!(stage->start = malloc(capacity + capacity / run_stride(0) * sizeof(uint16_t))))
            return ami_fail_errno("allocating a buffer for relayed messages");
        stage->capacity = capacity;
        empty(stage);
    }
    stage->relay = relay;
    relay->stage = stage;
    return AM_OK;
}

/* At most: each destination of a run needs a header of its own. */
static size_t packed_runs(const am_t *am, const struct stage *stage)
{
    if (!stage->run)
        return stage->packed;
    size_t count = run_length(stage->run, stage->cursor);
    return stage->packed + count * run_stride(stage->run->size) +
           smaller(count, places_of(am, stage)) * sizeof(struct run);
}

static void end_run(const am_t *am, struct stage *stage)
{
    stage->packed = packed_runs(am, stage);
    if (stage->run)
        stage->run->count = run_length(stage->run, stage->cursor);
    stage->run = NULL;
    stage->limit = NULL;
}

/* How many messages a new run can take and still fit the packet, wherever they go. */
static size_t room_for(const am_t *am, const struct stage *stage, size_t size)
{
    size_t places = places_of(am, stage), heads = smaller(staged_count(stage), places);
    size_t room = stage->capacity - packed_runs(am, stage) - heads * sizeof(struct relay_head);
    size_t fronts = places * sizeof(struct run) + (places - heads) * sizeof(struct relay_head);
    if (room >= fronts + places * run_stride(size))
        return (room - fronts) / run_stride(size);
    return room / (sizeof(struct relay_head) + sizeof(struct run) + run_stride(size));
}

bool ami_stage_has_room(const am_t *am, const struct stage *stage, size_t size)
{
    return is_staged(stage, size) && room_for(am, stage, size) > 0;
}

void ami_stage_begin_run(am_t *am, struct stage *stage, am_id_t id, size_t size)
{
    if (!room_for(am, stage, size))
        ami_stage_flush(am, stage);
    end_run(am, stage);
    size_t count = room_for(am, stage, size);
    stage->run = (struct run *)(void *)stage->cursor;
    *stage->run = (struct run){id, (uint32_t)header_origin(am->origin), (uint16_t)size, 0};
    stage->cursor += sizeof(struct run);
    stage->limit = stage->cursor + count * run_stride(size);
    stage->id = id;
    stage->key = am->origin | size;
    note_progress(am);
    enlist(am, WITH_BATCH, stage->relay);
}

struct relay_head ami_stage_head_for(am_t *am, int rank, unsigned flags)
{
    struct destination *destination = &am->relay.destinations[rank];
    destination->sent_at = ++am->relay.clock;
    destination->awaited = AWAITS_REQUEST;
    destination->is_excused = false;
    /* The job's phases hold on each hop. A team's need not include the relay. */
    const uint64_t *phases = am->phases.diverged ? am->phases.team_tags : am->phases.of_teams;
    return (struct relay_head){(uint32_t)rank, 0,
                               (uint16_t)(flags | (am->phases.diverged ? RELAY_NAMES_PHASE : 0)),
                               phases ? phases[rank] : 0};
}

#define FOR_EACH_RUN(stage, each)                                                                  \
    for (const struct run *(each) = (const void *)(stage)->start;                                  \
         (const char *)(each) < (stage)->cursor;                                                   \
         (each) = (const void *)((const char *)((each) + 1) +                                      \
                                 (each)->count * run_stride((each)->size)))

/* Fills in the parts' sizes. Returns the packet's. */
static size_t measure(const am_t *am, const struct stage *stage, struct stage_part *parts)
{
    size_t places = places_of(am, stage), size = 0;
    memset(parts, 0, places * sizeof *parts);
    const uint16_t *place = first_place(stage);
    FOR_EACH_RUN (stage, run) {
        for (size_t left = run->count, stride = run_stride(run->size); left; left--) {
            struct stage_part *part = &parts[*place++];
            part->size += stride + (part->from == run ? 0 : sizeof *run);
            part->from = run;
        }
    }
    for (size_t i = 0; i < places; i++)
        size += parts[i].size ? sizeof(struct relay_head) + parts[i].size : 0;
    return size;
}

/* With to as NULL, the messages only count as sent. */
static void write_heads(am_t *am, const struct stage *stage, struct stage_part *parts, char *to)
{
    for (size_t i = 0; i < places_of(am, stage); i++) {
        if (!parts[i].size)
            continue;
        struct relay_head head =
            ami_stage_head_for(am, rank_on(am, host_of_stage(am, stage), (int)i), RELAY_RUNS);
        head.size = (uint16_t)parts[i].size;
        if (to) {
            parts[i] = (struct stage_part){.cursor = mempcpy(to, &head, sizeof head)};
            to = parts[i].cursor + head.size;
        }
    }
}

static void pack(am_t *am, const struct stage *stage, struct stage_part *parts, char *to)
{
    write_heads(am, stage, parts, to);
    const uint16_t *place = first_place(stage);
    FOR_EACH_RUN (stage, run) {
        const char *from = (const char *)(run + 1);
        for (size_t left = run->count, stride = run_stride(run->size); left; left--) {
            struct stage_part *part = &parts[*place++];
            if (part->from != run) {
                part->from = run;
                part->run = (struct run *)(void *)part->cursor;
                *part->run = (struct run){run->id, run->origin, run->size, 0};
                part->cursor += sizeof *run;
            }
            part->run->count++;
            copy_bytes(part->cursor, from, stride);
            part->cursor += stride;
            from += stride;
        }
    }
}

static int send_packed(am_t *am, const struct stage *stage, struct stage_part *parts)
{
    struct peer *relay = stage->relay;
    size_t size = measure(am, stage, parts), room;
    int status = ami_prepare(am, relay);
    if (status < 0)
        return status;
    struct packet *packet;
    if (acquire_in_turn(relay, PACKET_HEADER_SIZE + size, &packet, &room) == AM_OK) {
        packet->id = 0;
        pack(am, stage, parts, packet->body);
        publish(am, relay, next_header(am, relay, KIND_RELAY_BATCH), size);
        return AM_OK;
    }
    struct pending_send *pending =
        ami_pending_create(relay, &(struct send_desc){KIND_RELAY_BATCH, .size = size}, 0);
    if (!pending)
        return AM_ERR_NOMEM;
    pack(am, stage, parts, pending_data(pending));
    ami_backlog_add(am, pending);
    return AM_OK;
}

void ami_stage_flush(am_t *am, struct stage *stage)
{
    if (stage->cursor == stage->start)
        return;
    end_run(am, stage);
    /* The packet may mix origins. Its first one stands for them all. */
    const struct run *first = (const struct run *)(const void *)stage->start;
    uint64_t origin = exchange_origin(am, (uint64_t)first->origin << PACKET_ORIGIN_SHIFT);
    int status = send_packed(am, stage, am->relay.parts);
    exchange_origin(am, origin);
    if (status < 0)
        write_heads(am, stage, am->relay.parts, NULL);
    if (status < 0 && status != AM_ERR_PEER)
        ami_leave_job(am, status);
    empty(stage);
}
