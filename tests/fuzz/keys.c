/*
 * Memory keys, between two ranks on shm. The input picks a real key and damages it. Such a key must
 * be refused. If the input also mends its checksum it may pass, and then every access through it
 * must fail or stay inside registered memory.
 */
#include "am/mem/memory.h"
#include "tests/fuzz/fuzz.h"

enum { RANKS = 2, KINDS = 2, REGION_SIZE = 10000, KEY_ROOM = 4096 };

static am_t *ams[RANKS];
static am_mem_t *mems[RANKS][KINDS];

static void start(void)
{
    am_config_t *config;
    REQUIRE(am_config_create(&config, NULL) == AM_OK);
    /* The kernel would copy to any address that a key with a good checksum names. */
    REQUIRE(am_config_set(config, "cma", "no") == AM_OK);
    REQUIRE(am_config_set(config, "transport", "shm") == AM_OK);
    REQUIRE(am_init_endpoints(ams, RANKS, config) == AM_OK);
    am_config_destroy(config);
    for (int rank = 0; rank < RANKS; rank++) {
        void *base;
        REQUIRE(am_mem_alloc(ams[rank], REGION_SIZE, &base, &mems[rank][0]) == AM_OK);
        base = calloc(1, REGION_SIZE);
        REQUIRE(am_mem_register(ams[rank], base, REGION_SIZE, &mems[rank][1]) == AM_OK);
    }
}

/* Returns whether the first and last bytes could be written and read. */
static bool use(am_remote_t *remote)
{
    am_remote_info_t info;
    am_counter_t done = AM_COUNTER_INIT;
    char byte = 1;
    uint32_t old;
    REQUIRE(am_remote_info(remote, &info) == AM_OK && info.rank >= 0 && info.rank < RANKS);
    int status = am_put(ams[0], remote, 0, &byte, 1, 0, &done);
    status |= am_put(ams[0], remote, info.size - 1, &byte, 1, 0, &done);
    status |= am_get(ams[0], &byte, remote, info.size / 2, 1, 0, &done);
    status |= am_atomic(ams[0], remote, (info.size - 4) & ~(size_t)3, 4, AM_ATOMIC_XOR, 1, 0, &old,
                        0, &done);
    while (done.pending)
        REQUIRE(am_poll(ams[1]) >= 0 && am_poll(ams[0]) >= 0);
    REQUIRE(am_remote_release(ams[0], remote) == AM_OK);
    return status == AM_OK && done.status == AM_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!ams[0])
        start();
    struct input input = {data, size};
    uint64_t choice = take(&input, 1);
    bool mend = choice & 4, resize = choice & 8;
    const void *real;
    size_t real_size;
    REQUIRE(am_mem_export(mems[choice & 1][choice >> 1 & 1], &real, &real_size) == AM_OK);

    uint8_t bytes[KEY_ROOM] = {0};
    size_t key_size = resize ? take(&input, 2) % KEY_ROOM : real_size;
    memcpy(bytes, real, real_size);
    while (input.left && key_size) {
        size_t at = take(&input, 1) % key_size;
        bytes[at] ^= (uint8_t)take(&input, 1);
    }
    if (mend && key_size >= sizeof(uint64_t))
        memcpy(bytes, &(uint64_t){key_checksum(bytes, key_size)}, sizeof(uint64_t));
    bool intact = key_size == real_size && memcmp(bytes, real, real_size) == 0;

    void *key = exact_copy(bytes, key_size);
    am_remote_t *remote;
    int status = am_mem_import(ams[0], key, key_size, &remote);
    free(key);
    if (status < 0)
        REQUIRE(!intact && (mend || status == AM_ERR_ARG) && *am_last_error());
    else
        REQUIRE((intact || mend) && (use(remote) || !intact));
    return 0;
}
