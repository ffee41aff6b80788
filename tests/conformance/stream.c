#include "tests/conformance/stream.h"

enum { LANDING_SIZE = 96 * 1024, LENDING_SIZE = 4 * 1024 * 1024, SPOILT = 0xdd };

struct loan {
    am_counter_t counter;
    struct stream *stream;
    unsigned char *data, *block;
    size_t size;
};

static uint64_t key_of(int source, int target, uint64_t number)
{
    return mix(mix(options.seed + (uint64_t)source * MAX_RANKS + (uint64_t)target) + number);
}

static size_t size_of(const struct stream *stream, uint64_t number, uint64_t key)
{
    return stream->size_of ? stream->size_of(number, key) : stream->size;
}

/* Runs of one handler, broken now and then by the other. */
static int handler_of(uint64_t key)
{
    return mix(key) % 8 == 0;
}

static void receive(struct stream *stream, const am_msg_t *msg, int handler)
{
    CHECK(!stream->in_handler);
    stream->in_handler = true;
    CHECK(msg->source >= 0 && msg->source < am_size(stream->am));
    uint64_t number = stream->received[msg->source]++;
    uint64_t key = key_of(msg->source, am_rank(stream->am), number);
    size_t size = size_of(stream, number, key);
    if (msg->size != size || handler != handler_of(key) || !is_filled(msg->data, size, key))
        fail(HERE, "message %llu from rank %d is not the one sent: %zu bytes came, %zu were due",
             (unsigned long long)number, msg->source, msg->size, size);
    EQUAL((uintptr_t)msg->data % 8, 0);
    EQUAL(msg->count, 1);
    CHECK(msg->placed == (msg->placed_size ? stream->segment.base : NULL));
    stream->arrived++;
    if (stream->then) {
        stream->then(stream, msg->source);
        CHECK(is_filled(msg->data, size, key));
    }
    stream->in_handler = false;
}

static void receive_usual(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    receive(user, msg, 0);
}

static void receive_rare(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    receive(user, msg, 1);
}

static void receive_tally(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct stream *stream = user;
    EQUAL(stream->received[msg->source], *(const uint64_t *)msg->data);
    stream->tallies++;
}

void stream_open(am_t *am, struct stream *stream)
{
    stream->am = am;
    segment_open(am, &stream->segment, LANDING_SIZE + LENDING_SIZE, MIXED);
    stream->ids[0] = serve(am, "stream.usual", receive_usual, stream);
    stream->ids[1] = serve(am, "stream.rare", receive_rare, stream);
    stream->tally_id = serve(am, "stream.tally", receive_tally, stream);
}

static void end_loan(am_t *am, am_counter_t *counter)
{
    (void)am;
    struct loan *loan = counter->user;
    CHECK(!loan->stream->in_handler);
    EQUAL(counter->status, AM_OK);
    memset(loan->data, SPOILT, loan->size);
    if (--loan->stream->loans == 0)
        loan->stream->lent_bytes = 0;
    free(loan->block);
    free(loan);
}

static int send_lent(struct stream *stream, int rank, uint64_t key, size_t size, bool registered,
                     unsigned flags)
{
    struct loan *loan = allocate(sizeof *loan);
    *loan = (struct loan){{.done = end_loan, .user = loan}, stream, NULL, NULL, size};
    if (registered && stream->lent_bytes + size <= LENDING_SIZE) {
        loan->data = stream->segment.base + LANDING_SIZE + stream->lent_bytes;
        stream->lent_bytes += size;
    } else {
        loan->data = loan->block = allocate(size);
    }
    fill(loan->data, size, key);
    stream->loans++;
    int status = am_send_zc(stream->am, rank, stream->ids[handler_of(key)], loan->data, size, flags,
                            &loan->counter);
    if (status < 0) {
        stream->loans--;
        free(loan->block);
        free(loan);
    }
    return status;
}

static int send_in_place(struct stream *stream, int rank, uint64_t key, size_t size, unsigned flags)
{
    void *buffer;
    size_t spare = key % 3 == 0 ? key % 200 : 0;
    int status =
        am_reserve(stream->am, rank, stream->ids[handler_of(key)], size + spare, flags, &buffer);
    if (status < 0)
        return status;
    fill(buffer, size + spare, ~key);
    fill(buffer, size, key);
    return am_commit(stream->am, size);
}

static int send_in_parts(am_t *am, int rank, am_id_t id, unsigned char *data, size_t size,
                         uint64_t key, unsigned flags)
{
    size_t first = mix(key) % (size + 1);
    struct iovec parts[] = {{data, first}, {NULL, 0}, {data + first, size - first}};
    return am_sendv(am, rank, id, parts, size ? 3 : (int)(key % 2), flags);
}

static int send_copied(struct stream *stream, int rank, uint64_t key, size_t size, enum call call,
                       unsigned flags)
{
    static const char bulk[LANDING_SIZE];
    unsigned char small[256];
    size_t skew = key % 8;
    unsigned char *block = size + skew > sizeof small ? allocate(size + skew) : NULL;
    unsigned char *data = (block ? block : small) + skew;
    fill(data, size, key);
    am_id_t id = stream->ids[handler_of(key)];
    size_t bulk_size = 1 + (key >> 8) % (key % 16 ? 100 : LANDING_SIZE);
    int status;
    if (call == BY_PUT_NOTIFY)
        status = am_put_notify(stream->am, stream->segment.of[rank], 0, bulk, bulk_size, id, data,
                               size, flags, NULL);
    else if (call == BY_SENDV)
        status = send_in_parts(stream->am, rank, id, data, size, key, flags);
    else
        status = am_send(stream->am, rank, id, data, size, flags);
    fill(data, size, ~key);
    free(block);
    return status;
}

int stream_send(struct stream *stream, int rank, enum call call, unsigned flags)
{
    /* Numbered as the call begins: handlers that run inside it send later numbers. */
    uint64_t number = stream->sent[rank]++;
    uint64_t key = key_of(am_rank(stream->am), rank, number);
    size_t size = size_of(stream, number, key);
    long arrived = stream->arrived;
    note_place(HERE);
    int status;
    if (call == BY_RESERVE)
        status = send_in_place(stream, rank, key, size, flags);
    else if (call == BY_SEND_ZC || call == BY_REGISTERED_ZC)
        status = send_lent(stream, rank, key, size, call == BY_REGISTERED_ZC, flags);
    else
        status = send_copied(stream, rank, key, size, call, flags);
    if (flags & AM_TRY)
        EQUAL(stream->arrived, arrived);
    if (status == AM_AGAIN && flags & AM_TRY)
        stream->sent[rank]--;
    else if (status != AM_OK)
        fail(HERE, "call %d of %zu bytes to rank %d returned %d: %s", call, size, rank, status,
             am_last_error());
    return status;
}

void stream_send_many(struct stream *stream, int rank, long count, unsigned flags)
{
    for (long i = 0; i < count; i++)
        stream_send(stream, rank, BY_SEND, flags);
}

void stream_close(struct stream *stream)
{
    am_t *am = stream->am;
    OK(am_quiesce(am));
    EQUAL(stream->loans, 0);
    long arrived = stream->arrived;
    for (int rank = 0; rank < am_size(am); rank++)
        OK(am_send(am, rank, stream->tally_id, &stream->sent[rank], sizeof(uint64_t), 0));
    segment_close(am, &stream->segment);
    EQUAL(stream->tallies, am_size(am));
    EQUAL(stream->arrived, arrived);
    OK(am_register(am, "stream.usual", NULL, NULL, NULL));
    OK(am_register(am, "stream.rare", NULL, NULL, NULL));
    OK(am_register(am, "stream.tally", NULL, NULL, NULL));
}
