/*
 * Records from a peer. The input is a program: it makes two ranks call the library, so that real
 * packets of every kind are on the wire, and it damages, forges, repeats and drops them. No access
 * may leave its buffer, nothing may leak, and both ranks must finalize. If nothing was tampered
 * with, everything must also arrive.
 */
#include "am/packet.h"
#include "tests/fuzz/pair.h"

enum { STEPS_MAX = 48, UNREGISTERED_LOAN_SIZE = 128 << 10 };

static struct {
    struct input input;
    enum wire_way way;
    bool tampered;
    /* Whichever rank comes first chooses each collective, and the other follows. */
    struct collective {
        unsigned call;
        size_t size;
    } collectives[STEPS_MAX];
    size_t started[WIRE_RANKS];
} run;

static size_t below(size_t bound)
{
    return take(&run.input, bound > 256 ? 2 : 1) % bound;
}

/* Mostly small, and otherwise up to a few packets. */
static size_t any_size(void)
{
    size_t size = below(256);
    return size < 128 ? size : (size - 128) * (REGION_SIZE / 128) + below(8);
}

static size_t any_offset(size_t size)
{
    return below(2) ? REGION_SIZE - size : below(REGION_SIZE - size + 1);
}

static void count_sent(int status)
{
    pair.sent += known(status) == AM_OK;
}

static void send_message(struct side *side, int rank)
{
    am_id_t id = pair.ids[below(NAMES)];
    size_t size = any_size(), how = below(32);
    if (how == 31)
        size = UNREGISTERED_LOAN_SIZE;
    if (how % 4 == 3)
        count_sent(am_send_zc(side->am, !rank, id, how < 16 ? side->region : pair_buffer(size),
                              size, AM_TRY, &side->done));
    else
        for (size_t i = 0; i <= how / 16; i++)
            count_sent(am_send(side->am, !rank, id, side->region, size,
                               AM_TRY | (how % 4 == 2 ? AM_BATCH : 0)));
}

static void transfer(struct side *side, int rank)
{
    (void)rank;
    size_t how = below(4), size = any_size(), offset = any_offset(size);
    void *local = pair_buffer(size);
    if (how == 0) {
        known(am_put(side->am, side->remote, offset, local, size, AM_TRY, &side->done));
    } else if (how == 1) {
        known(am_get(side->am, local, side->remote, offset, size, AM_TRY, &side->done));
    } else if (how == 2) {
        am_id_t id = pair.ids[below(NAMES)];
        count_sent(am_put_notify(side->am, side->remote, offset, local, size, id, side->region,
                                 any_size(), AM_TRY, &side->done));
    } else {
        size_t width = size % 2 ? 4 : 8;
        known(am_atomic(side->am, side->remote, any_offset(width) / width * width, width,
                        (am_atomic_op_t)(size % (AM_ATOMIC_FADD + 1)), size, 0, pair_buffer(width),
                        AM_TRY, &side->done));
    }
}

static void transfer_strided(struct side *side, int rank)
{
    (void)rank;
    am_shape_t shape = {.block_size = 1 + below(100)};
    size_t span = shape.block_size, total = shape.block_size;
    for (size_t dims = 1 + below(3); shape.dims < dims; shape.dims++) {
        size_t count = 2 + below(3);
        shape.count[shape.dims] = count;
        shape.local_stride[shape.dims] = total;
        shape.remote_stride[shape.dims] = span + 8;
        total *= count;
        span += (count - 1) * (span + 8);
    }
    size_t offset = any_offset(span), how = below(3);
    void *local = pair_buffer(total);
    int status =
        how == 0
            ? am_get_strided(side->am, local, side->remote, offset, &shape, AM_TRY, &side->done)
            : am_put_strided(side->am, side->remote, offset, local, &shape,
                             how == 2 ? pair.ids[PLAIN] : 0, NULL, 0, AM_TRY, &side->done);
    pair.sent += known(status) == AM_OK && how == 2;
}

/* Its elements are a size that pieces split. */
enum { TRIPLE = 3 * sizeof(uint64_t) };

static void combine_triples(void *out, const void *a, const void *b, size_t count, void *user)
{
    (void)user;
    for (size_t i = 0; i < 3 * count; i++)
        ((uint64_t *)out)[i] = ((const uint64_t *)a)[i] ^ ((const uint64_t *)b)[i];
}

static int call_collective(am_t *am, struct collective what, am_counter_t *done)
{
    size_t size = what.size;
    void *in = pair_buffer(WIRE_RANKS * size), *out = pair_buffer(WIRE_RANKS * size);
    am_op_t op;
    switch (what.call) {
    case 0:
        return am_team_barrier(am, NULL, done);
    case 1:
        return am_broadcast(am, NULL, out, WIRE_RANKS * size, size % 2 == 1, done);
    case 2:
        return am_reduce(am, NULL, in, out, size / 2, AM_INT32, AM_PROD, size % 2 == 1, done);
    case 3:
        return am_allreduce(am, NULL, in, out, size / 4, AM_DOUBLE, AM_SUM, done);
    case 4:
        REQUIRE(am_op_define(am, combine_triples, TRIPLE, NULL, &op) == AM_OK);
        return am_allreduce(am, NULL, in, out, WIRE_RANKS * size / TRIPLE, AM_UINT64, op, done);
    case 5:
        return am_allgather(am, NULL, in, out, size, done);
    default:
        return am_alltoall(am, NULL, in, out, size, done);
    }
}

static void start_collective(struct side *side, int rank)
{
    struct collective *what = &run.collectives[run.started[rank]++];
    if (run.started[rank] > run.started[!rank]) {
        what->call = (unsigned)below(7);
        what->size = 3 * any_size(); /* the larger ones wait until their receiver is ready */
    }
    known(call_collective(side->am, *what, &side->done));
}

static void pass_on(struct side *side, int rank)
{
    for (size_t count = below(4); count && wire_release(rank, run.way); count--)
        continue;
    known(am_poll(side->am));
}

static void settle(struct side *side, int rank)
{
    (void)side, (void)rank;
    pair_settle(run.way);
}

/* What a program may do that makes good packets miss their target. */
static void change_course(struct side *side, int rank)
{
    (void)rank;
    size_t how = below(3);
    run.tampered |= how > 0;
    if (how == 0)
        pair_serve_late(side);
    else if (how == 1)
        known(am_quiesce_start(side->am, NULL, &side->done));
    else if (side->mem && known(am_mem_release(side->am, side->mem)) == AM_OK)
        side->mem = NULL;
}

static void damage(struct side *side, int rank)
{
    (void)side;
    struct wire_queue *queue = wire_queue_to(rank);
    if (!queue->count)
        return;
    run.tampered = true;
    size_t index = below(queue->count), how = below(8);
    struct wire_packet *packet = &queue->packets[index];
    uint64_t *word = &packet->words[below(32)];
    if (how == 0) {
        wire_remove(queue, index);
    } else if (how == 1 && queue->count < WIRE_QUEUE_MAX) {
        queue->packets[queue->count++] = *packet;
    } else if (how == 2) {
        packet->size = below(packet->size + 1);
    } else if (how == 3) {
        *word = take(&run.input, sizeof *word);
    } else if (how == 4) {
        *word += (uint64_t)(int8_t)take(&run.input, 1);
    } else if (how == 5) {
        *word ^= UINT64_C(1) << below(64);
    } else {
        uint8_t *byte = (uint8_t *)(how == 6 ? word : packet->words) + below(sizeof *word);
        *byte = (uint8_t)below(256);
    }
}

/* Of any kind, with a sound header. */
static void forge(struct side *side, int rank)
{
    (void)side;
    struct wire_queue *queue = wire_queue_to(rank);
    if (queue->count == WIRE_QUEUE_MAX)
        return;
    run.tampered = true;
    struct wire_packet *packet = &queue->packets[queue->count++];
    memset(packet, 0, sizeof *packet);
    size_t words = below(32);
    packet->size = PACKET_HEADER_SIZE + words * sizeof(uint64_t);
    packet->words[0] = (uint64_t)below(KIND_COUNT + 1) << PACKET_KIND_SHIFT |
                       (below(4) == 3 ? PACKET_FRAGMENT : 0) |
                       (uint64_t)(words * sizeof(uint64_t)) << PACKET_SIZE_SHIFT;
    for (size_t i = 1, count = below(32); i <= count; i++)
        packet->words[i] = take(&run.input, below(sizeof(uint64_t) + 1));
}

static void require_all_arrived(void)
{
    for (int rank = 0; rank < WIRE_RANKS; rank++) {
        struct side *side = &pair.sides[rank];
        pair_serve_late(side);
        while (run.started[rank] < run.started[!rank])
            start_collective(side, rank);
    }
    REQUIRE(pair_settle(run.way) == AM_OK && pair.handled == pair.sent);
    for (int rank = 0; rank < WIRE_RANKS; rank++)
        REQUIRE(!pair.sides[rank].done.pending && pair.sides[rank].done.status == AM_OK);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const steps[])(struct side * side, int rank) = {
        send_message, transfer, transfer_strided, start_collective, pass_on,
        settle,       damage,   damage,           change_course,    forge};
    memset(&run, 0, sizeof run);
    run.input = (struct input){data, size};
    run.way = below(2) ? THROUGH_RING : AS_DATAGRAM;
    pair_open();
    for (int i = 0; i < STEPS_MAX && run.input.left; i++) {
        size_t choice = below(WIRE_RANKS * (sizeof steps / sizeof *steps));
        int rank = (int)(choice % WIRE_RANKS);
        steps[choice / WIRE_RANKS](&pair.sides[rank], rank);
    }
    if (run.tampered)
        pair_settle(run.way);
    else
        require_all_arrived();
    pair_close();
    return 0;
}
