#include "tests/fuzz/pair.h"

enum { PLACED_MAX = 1 << 16, IDLE_POLLS = 4 /* an open batch leaves within these */ };

struct pair pair;
static void **buffers;
static size_t buffer_count;

void *pair_buffer(size_t size)
{
    buffers = reallocarray(buffers, buffer_count + 1, sizeof *buffers);
    REQUIRE(buffers && (buffers[buffer_count] = calloc(1, size ? size : 1)));
    return buffers[buffer_count++];
}

static void on_message(am_t *am, const am_msg_t *msg, void *user)
{
    const struct side *side = user;
    size_t padded = (msg->size + 7) / 8 * 8;
    REQUIRE(msg->source == !am_rank(am) && (uintptr_t)msg->data % 8 == 0);
    free(exact_copy(msg->data, msg->count ? (msg->count - 1) * padded + msg->size : 0));
    size_t offset = (uintptr_t)msg->placed - (uintptr_t)side->region;
    REQUIRE(!msg->placed || (offset <= REGION_SIZE && msg->placed_size <= REGION_SIZE - offset));
    pair.handled += msg->count;
}

static void *place(am_t *am, int source, size_t size, void *user)
{
    (void)am, (void)source, (void)user;
    return size <= PLACED_MAX ? pair_buffer(size) : NULL;
}

static void on_kept(am_t *am, const am_msg_t *msg, void *user)
{
    void *data;
    on_message(am, msg, user);
    REQUIRE(am_msg_keep(am, msg, &data) == AM_OK);
    free(data);
}

static void on_echo(am_t *am, const am_msg_t *msg, void *user)
{
    on_message(am, msg, user);
    pair.sent += known(am_send(am, msg->source, pair.ids[PLAIN], msg->data, msg->size, 0)) == AM_OK;
}

static void serve(struct side *side)
{
    am_t *am = side->am;
    am_id_t *ids = pair.ids;
    REQUIRE(am_register(am, "plain", on_message, side, &ids[PLAIN]) == AM_OK);
    REQUIRE(am_register_with(am, "runs", on_message, NULL, side, AM_RUNS, &ids[RUNS]) == AM_OK);
    REQUIRE(am_register_with(am, "placed", on_message, place, side, 0, &ids[PLACED]) == AM_OK);
    REQUIRE(am_register(am, "kept", on_kept, side, &ids[KEPT]) == AM_OK);
    REQUIRE(am_register(am, "echo", on_echo, side, &ids[ECHO]) == AM_OK);
    REQUIRE(am_lookup(am, "late", &ids[LATE]) == AM_OK);
}

void pair_serve_late(struct side *side)
{
    known(am_register(side->am, "late", on_message, side, NULL));
}

void pair_open(void)
{
    static am_config_t *config;
    if (!config) {
        REQUIRE(am_config_create(&config, NULL) == AM_OK);
        REQUIRE(am_config_set(config, "window", "4K") == AM_OK);
        REQUIRE(am_config_set(config, "zcopy_size", "1K") == AM_OK);
    }
    am_t *ams[WIRE_RANKS];
    REQUIRE(am_init_endpoints(ams, WIRE_RANKS, config) == AM_OK);
    pair = (struct pair){0};
    for (int rank = 0; rank < WIRE_RANKS; rank++) {
        struct side *side = &pair.sides[rank];
        const void *key;
        size_t key_size;
        side->am = ams[rank];
        side->region = pair_buffer(REGION_SIZE);
        serve(side);
        REQUIRE(am_mem_register(side->am, side->region, REGION_SIZE, &side->mem) == AM_OK);
        REQUIRE(am_mem_export(side->mem, &key, &key_size) == AM_OK);
        REQUIRE(am_mem_import(ams[!rank], key, key_size, &pair.sides[!rank].remote) == AM_OK);
    }
}

int pair_settle(enum wire_way way)
{
    /* Forged counts keep the waves of quiescence going for ever. */
    enum { ROUNDS_MAX = 2000 };
    int failure = AM_OK;
    for (int idle = 0, round = 0; idle < IDLE_POLLS && round < ROUNDS_MAX; idle++, round++) {
        for (int rank = 0; rank < WIRE_RANKS; rank++) {
            bool released = wire_release(rank, way);
            int events = known(am_poll(pair.sides[rank].am));
            idle = released || events ? 0 : idle;
            failure = failure == AM_OK && events < 0 ? events : failure;
        }
    }
    return failure;
}

void pair_close(void)
{
    wire_cut();
    for (int rank = 0; rank < WIRE_RANKS; rank++) {
        known(am_poll(pair.sides[rank].am));
        known(am_finalize(pair.sides[rank].am));
    }
    while (buffer_count)
        free(buffers[--buffer_count]);
}
