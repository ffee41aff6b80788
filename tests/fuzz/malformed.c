/* Records that are certainly malformed. Each must give an error, by either way, and do nothing. */
#include "am/packet.h"
#include "tests/fuzz/pair.h"

enum call { SEND, SEND_BATCH, SEND_PIECES, PUT, GET, NOTIFY, ATOMIC, PUT_STRIDED };
enum { HEADER, ID, NUMBER, OFFSET, SIZE, STRIDE = 2 + 4 + 2 + AM_MAX_DIMS };

static const struct fault {
    const char *name;
    enum call call;
    int word; /* of the first packet */
    uint64_t bits;
} faults[] = {
    {"a size past the ring's end", SEND, HEADER, (uint64_t)20000 << PACKET_SIZE_SHIFT},
    {"an unknown kind", SEND, HEADER, (uint64_t)PACKET_KIND_MASK << PACKET_KIND_SHIFT},
    {"an origin outside the job", PUT, HEADER, PACKET_ORIGIN_BITS},
    {"a run longer than its batch", SEND_BATCH, 3, UINT64_C(1) << 56},
    {"a piece past its message's end", SEND_PIECES, 2, 1 << 20},
    {"a put past the region's end", PUT, OFFSET, 1 << 14},
    {"a put whose end wraps", PUT, OFFSET, UINT64_MAX},
    {"a put to a region that never was", PUT, NUMBER, 1 << 10},
    {"a get past the region's end", GET, SIZE, 1 << 14},
    {"a notice that carries too little", NOTIFY, SIZE, 1 << 10},
    {"a misaligned atomic", ATOMIC, OFFSET, 1},
    {"an unknown atomic", ATOMIC, ID, 1 << 8},
    {"a stride past the region's end", PUT_STRIDED, STRIDE, 1 << 14},
};

static int make_call(struct side *side, enum call call)
{
    enum { LONG = WIRE_PACKET_MAX + 1 };
    char *data = memset(pair_buffer(LONG), 1, LONG);
    am_t *am = side->am;
    am_id_t id = pair.ids[PLAIN];
    switch (call) {
    case PUT:
        return am_put(am, side->remote, 0, data, 8, 0, &side->done);
    case GET:
        return am_get(am, data, side->remote, 0, 8, 0, &side->done);
    case NOTIFY:
        return am_put_notify(am, side->remote, 0, data, 8, id, NULL, 0, 0, &side->done);
    case ATOMIC:
        return am_atomic(am, side->remote, 0, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, &side->done);
    case PUT_STRIDED:
        return am_put_strided(am, side->remote, 0, data, &(am_shape_t){8, 1, {2}, {8}, {16}}, 0,
                              NULL, 0, 0, &side->done);
    default:
        return am_send(am, 1, id, data, call == SEND_PIECES ? LONG : 8,
                       call == SEND_BATCH ? AM_BATCH : 0);
    }
}

static bool is_refused(const struct fault *fault, uint64_t bits, enum wire_way way)
{
    struct side *sender = &pair.sides[0], *receiver = &pair.sides[1];
    pair_open();
    /* A name's first message never takes the fast path. */
    REQUIRE(make_call(sender, SEND) == AM_OK && pair_settle(way) == AM_OK && pair.handled == 1);
    REQUIRE(make_call(sender, fault->call) == AM_OK);
    while (!wire_queue_to(1)->count)
        REQUIRE(am_poll(sender->am) >= 0);
    wire_queue_to(1)->packets[0].words[fault->word] |= bits;
    am_counter_t quiet = AM_COUNTER_INIT, also_quiet = AM_COUNTER_INIT;
    bool failed = pair_settle(way) < 0 || sender->done.status < 0;
    if (!failed && !sender->done.pending) {
        REQUIRE(am_quiesce_start(sender->am, NULL, &also_quiet) == AM_OK);
        REQUIRE(am_quiesce_start(receiver->am, NULL, &quiet) == AM_OK);
        failed = pair_settle(way) < 0 || quiet.status < 0;
    }
    bool untouched = pair.handled == 1 && !memchr(receiver->region, 1, REGION_SIZE);
    pair_close();
    return failed && untouched;
}

/* Returns the first failure of a poll, once rank 0 has had a packet that is only a head. */
static int outcome_of_forged(uint64_t kind, am_id_t id, const void *head, size_t size)
{
    struct wire_queue *queue = wire_queue_to(0);
    struct wire_packet *packet = &queue->packets[queue->count++];
    packet->size = PACKET_HEADER_SIZE + size;
    packet->words[HEADER] = kind << PACKET_KIND_SHIFT | size << PACKET_SIZE_SHIFT;
    packet->words[ID] = id;
    memcpy((char *)packet->words + PACKET_HEADER_SIZE, head, size);
    return pair_settle(AS_DATAGRAM);
}

/* No call can tell that this one is false, but am_finalize must return all the same. */
static void finalize_after_a_report_of_round(uint64_t round)
{
    struct ring_report report = {round, 1, true};
    pair_open();
    REQUIRE(outcome_of_forged(KIND_SURVIVORS, 0, &report, sizeof report) == AM_OK);
    pair_close();
}

static bool runs_if_relayed_from(uint32_t source)
{
    struct relay_head head = {source, .flags = RELAY_LAST_HOP};
    pair_open();
    int status = outcome_of_forged(KIND_RELAY, pair.ids[PLAIN], &head, sizeof head);
    bool ran = pair.handled;
    REQUIRE(ran == (status == AM_OK));
    pair_close();
    return ran;
}

int main(void)
{
    finalize_after_a_report_of_round(UINT64_C(1) << 60);
    finalize_after_a_report_of_round(UINT64_MAX);
    REQUIRE(runs_if_relayed_from(1) && !runs_if_relayed_from(0) && !runs_if_relayed_from(2));
    int status = 0;
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) {
        for (enum wire_way way = AS_DATAGRAM; way <= THROUGH_RING; way++) {
            REQUIRE(!is_refused(&faults[i], 0, way));
            bool refused = is_refused(&faults[i], faults[i].bits, way);
            printf("%s: %s, %s\n", refused ? "refused" : "NOT REFUSED", faults[i].name,
                   way == THROUGH_RING ? "in a ring" : "as a datagram");
            status |= !refused;
        }
    }
    return status;
}
