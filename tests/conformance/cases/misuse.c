/* Misuse gets a status, and harms nothing. */
#include "tests/conformance/cases/cases.h"

#include <limits.h>

static void bad_sends_are_refused(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    int next = next_rank(am);
    void *buffer;
    OK(am_send(am, next, id, &id, 8, AM_BATCH)); /* so that the fast path is open */
    const int ranks[] = {-1, am_size(am), INT_MAX, INT_MIN};
    for (size_t i = 0; i < LENGTH(ranks); i++) {
        FAILS(am_send(am, ranks[i], id, &id, 8, 0), AM_ERR_ARG);
        ERROR_SAYS("%d", ranks[i]);
        FAILS(am_send_zc(am, ranks[i], id, &id, 8, 0, NULL), AM_ERR_ARG);
        FAILS(am_reserve(am, ranks[i], id, 8, 0, &buffer), AM_ERR_ARG);
        EQUAL(am_rank_status(am, ranks[i]), AM_ERR_ARG);
    }
    for (unsigned flag = 4; flag; flag <<= 1) {
        if ((flag | AM_BATCH) != AM_RELAY)
            FAILS(am_send(am, next, id, &id, 8, flag | AM_BATCH), AM_ERR_ARG);
        FAILS(am_send(am, next, id, &id, 8, flag | AM_RELAY | AM_RUNS), AM_ERR_ARG);
        FAILS(am_send_zc(am, next, id, &id, 8, flag, NULL), AM_ERR_ARG);
        FAILS(am_reserve(am, next, id, 8, flag, &buffer), AM_ERR_ARG);
    }
    for (unsigned flags = 0; flags <= AM_BATCH; flags += AM_BATCH) {
        FAILS(am_send(am, next, 0, &id, 8, flags), AM_ERR_ARG);
        FAILS(am_send(am, next, id, NULL, 8, flags), AM_ERR_ARG);
        CHECK(am_send(am, next, id, &id, SIZE_MAX - 3, flags) < AM_AGAIN);
        CHECK(am_reserve(am, next, id, SIZE_MAX - 3, flags, &buffer) < AM_AGAIN);
    }
    OK(am_quiesce(am));
    EQUAL(arrived, 1);
}

static void bad_commits_are_refused(am_t *am)
{
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    void *buffer;
    FAILS(am_commit(am, 0), AM_ERR_STATE);
    OK(am_reserve(am, next_rank(am), id, 8, 0, &buffer));
    FAILS(am_commit(am, 9), AM_ERR_ARG);
    OK(am_commit(am, AM_CANCEL)); /* the reservation stands */
    FAILS(am_commit(am, 0), AM_ERR_STATE);
    OK(am_quiesce(am));
    EQUAL(arrived, 0);
}

static void bad_names_and_counts_are_refused(am_t *am)
{
    am_id_t id;
    am_counter_t counter = AM_COUNTER_INIT;
    FAILS(am_register(am, NULL, count_message, NULL, &id), AM_ERR_ARG);
    FAILS(am_lookup(am, NULL, &id), AM_ERR_ARG);
    FAILS(am_register_with(am, "name", count_message, NULL, NULL, 64, &id), AM_ERR_ARG);
    FAILS(am_counter_add(am, &counter, -1), AM_ERR_ARG);
    EQUAL(counter.pending, 0);
    for (int status = AM_ERR_SYSTEM; status <= AM_OK; status++)
        CHECK(strcmp(am_strerror(status), am_strerror(status - 1)) != 0);
}

static void bad_memory_and_keys_are_refused(am_t *am)
{
    void *base;
    am_mem_t *mem;
    am_remote_t *remote;
    CHECK(am_mem_alloc(am, SIZE_MAX - 3, &base, &mem) < AM_AGAIN);
    CHECK(am_mem_alloc(am, (size_t)1 << 60, &base, &mem) < AM_AGAIN);
    FAILS(am_mem_register(am, NULL, 8, &mem), AM_ERR_ARG);
    FAILS(am_put(am, NULL, 0, &base, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_get(am, &base, NULL, 0, 8, 0, NULL), AM_ERR_ARG);

    const void *key;
    size_t key_size;
    OK(am_mem_alloc(am, 64, &base, &mem));
    OK(am_mem_export(mem, &key, &key_size));
    for (size_t size = 0; size < key_size; size++) {
        void *cut = allocate(size);
        memcpy(cut, key, size);
        FAILS(am_mem_import(am, cut, size, &remote), AM_ERR_ARG);
        fill(cut, size, size);
        FAILS(am_mem_import(am, cut, size, &remote), AM_ERR_ARG);
        free(cut);
    }
    OK(am_mem_import(am, key, key_size, &remote));
    FAILS(am_put(am, remote, 0, NULL, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_put(am, remote, 0, &base, 8, 64, NULL), AM_ERR_ARG);
    FAILS(am_get(am, &base, remote, 0, 8, 64, NULL), AM_ERR_ARG);
}

struct attempt {
    am_counter_t done;
    long sent;
};

static void release_too_soon(am_t *am, const am_msg_t *msg, void *user)
{
    struct segment *segment = user;
    struct attempt *attempt = *(struct attempt *const *)msg->data;
    am_counter_t *done = &attempt->done;
    am_id_t id;
    OK(am_lookup(am, "count", &id));
    for (; !done->pending; attempt->sent++) /* a link that streams may take the first few at once */
        OK(am_send_zc(am, last_rank(am), id, segment->base, 2 * MIB, 0, done));
    FAILS(am_mem_release(am, segment->mem), AM_ERR_STATE);
}

static void memory_in_use_cannot_be_released(am_t *am)
{
    long arrived = 0;
    serve(am, "count", count_message, &arrived);
    struct segment segment;
    segment_open(am, &segment, 2 * MIB, MIXED);
    struct attempt attempt = {AM_COUNTER_INIT, 0}, *pointer = &attempt;
    if (am_rank(am) == 0)
        OK(am_send(am, 0, serve(am, "release", release_too_soon, &segment), &pointer,
                   sizeof(void *), 0));
    segment_close(am, &segment);
    OK(am_broadcast(am, NULL, &attempt.sent, sizeof attempt.sent, 0, NULL));
    CHECK(attempt.sent > 0);
    EQUAL(arrived, am_rank(am) == last_rank(am) ? attempt.sent : 0);
}

enum use { BY_GET, BY_STRIDED_GET, BY_PUT, BY_ATOMIC, BY_SEND, BY_COLLECTIVE, USES };

static int start_use(am_t *am, enum use use, char *buffer, am_remote_t *remote, am_counter_t *done)
{
    const am_shape_t shape = {8, 1, {4}, {16}, {32}};
    am_id_t id;
    OK(am_lookup(am, "count", &id));
    switch (use) {
    case BY_GET:
        return am_get(am, buffer, remote, 0, 64 * KIB, 0, done);
    case BY_STRIDED_GET:
        return am_get_strided(am, buffer, remote, 0, &shape, 0, done);
    case BY_PUT:
        return am_put(am, remote, 0, buffer, 64 * KIB, 0, done);
    case BY_ATOMIC:
        return am_atomic(am, remote, 0, 4, AM_ATOMIC_ADD, 1, 0, buffer, 0, done);
    case BY_SEND:
        return am_send_zc(am, next_rank(am), id, buffer, 256 * KIB, AM_TRY, done);
    default:
        return am_allreduce(am, NULL, buffer, buffer, 8, AM_INT64, AM_SUM, done);
    }
}

/* A second, smaller registration inside the memory must not hide the use. */
static void every_kind_of_use_keeps_memory(am_t *am)
{
    long arrived = 0;
    serve(am, "count", count_message, &arrived);
    struct segment segment;
    segment_open(am, &segment, 64 * KIB, REGISTERED);
    for (enum use use = 0; use < USES; use++) {
        char *base;
        am_mem_t *mem, *inner;
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_mem_alloc(am, MIB, (void **)&base, &mem));
        OK(am_mem_register(am, base + 8, 8, &inner));
        OK(start_use(am, use, base + 64, segment.of[next_rank(am)], &done));
        if (done.pending)
            FAILS(am_mem_release(am, mem), AM_ERR_STATE);
        OK(am_mem_release(am, inner));
        OK(am_counter_wait(am, &done));
        OK(am_quiesce(am));
        OK(am_mem_release(am, mem));
    }
    segment_close(am, &segment);
}

static void a_strided_get_keeps_the_memory_of_its_last_block(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 64, REGISTERED);
    char *bases[2];
    am_mem_t *mems[2];
    for (int i = 0; i < 2; i++)
        OK(am_mem_alloc(am, 8, (void **)&bases[i], &mems[i]));
    int last = (uintptr_t)bases[1] > (uintptr_t)bases[0];
    const am_shape_t shape = {8, 1, {2}, {(uintptr_t)bases[last] - (uintptr_t)bases[!last]}, {16}};
    am_counter_t done = AM_COUNTER_INIT;
    OK(am_get_strided(am, bases[!last], segment.of[next_rank(am)], 0, &shape, 0, &done));
    if (done.pending)
        FAILS(am_mem_release(am, mems[last]), AM_ERR_STATE);
    OK(am_counter_wait(am, &done));
    for (int i = 0; i < 2; i++)
        OK(am_mem_release(am, mems[i]));
    segment_close(am, &segment);
}

static void each_import_of_ones_own_key_lasts_until_its_release(am_t *am)
{
    uint64_t *word;
    am_mem_t *mem;
    am_remote_t *first, *second;
    const void *key;
    size_t size;
    OK(am_mem_alloc(am, sizeof *word, (void **)&word, &mem));
    OK(am_mem_export(mem, &key, &size));
    for (uint64_t round = 1; round <= 2; round++) {
        OK(am_mem_import(am, key, size, &first));
        OK(am_mem_import(am, key, size, &second));
        OK(am_remote_release(am, first));
        OK(am_atomic(am, second, 0, sizeof *word, AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL));
        OK(am_remote_release(am, second));
        OK(am_quiesce(am));
        EQUAL(*word, round);
    }
    OK(am_mem_release(am, mem));
}

static void ones_own_stale_key_is_refused(am_t *am)
{
    void *base;
    am_mem_t *mem;
    am_remote_t *remote;
    const void *key;
    size_t size;
    OK(am_mem_alloc(am, 64, &base, &mem));
    OK(am_mem_export(mem, &key, &size));
    void *kept = memcpy(allocate(size), key, size);
    OK(am_mem_import(am, kept, size, &remote));
    OK(am_mem_release(am, mem));
    OK(am_mem_alloc(am, 64, &base, &mem)); /* probably at the same address */
    FAILS(am_put(am, remote, 0, &size, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_get(am, &size, remote, 0, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_atomic(am, remote, 0, 8, AM_ATOMIC_ADD, 1, 0, NULL, 0, NULL), AM_ERR_ARG);
    ERROR_SAYS("stale");
    OK(am_remote_release(am, remote));
    FAILS(am_mem_import(am, kept, size, &remote), AM_ERR_ARG);
    ERROR_SAYS("stale");
    CHECK(all_bytes_are(base, 64, 0));
    free(kept);
}

static void bad_settings_are_refused(am_t *am)
{
    (void)am;
    static const char *const bad[][3] = {
        {"windw", "64K", "AM_WINDOW"},    {"AM_WINDOW", "lots", "lots"},
        {"window", "-1", "AM_WINDOW"},    {"window", "99999999999999999999G", "AM_WINDOW"},
        {"threads", "sharde", "shared"},  {"ring_size", "1K", "AM_RING_SIZE"},
        {"spin_us", "5ms", "AM_SPIN_US"}, {"", "1", "is not a setting"},
        {"transport", "smh", "shm"},      {"cma", "perhaps", "AM_CMA"},
    };
    am_config_t *config = make_config("AM_WINDOW=64k am_threads=shared Batch_Size=2K");
    for (size_t i = 0; i < LENGTH(bad); i++) {
        FAILS(am_config_set(config, bad[i][0], bad[i][1]), AM_ERR_CONFIG);
        ERROR_SAYS("%s", bad[i][2]);
    }
    am_config_destroy(config);
}

/* Each name, with two letters swapped, or one left out. */
static void every_misspelt_setting_gets_its_nearest(am_t *am)
{
    (void)am;
    am_setting_info_t info;
    for (int i = 0; OK(am_setting_info(NULL, i, &info)); i++) {
        for (int mistake = 0; mistake < 2; mistake++) {
            am_config_t *config;
            char typed[64];
            size_t last = (size_t)snprintf(typed, sizeof typed, "%s", info.name) - 1;
            typed[last - 1] = info.name[last];
            typed[last] = (char)(mistake ? '\0' : info.name[last - 1]);
            if (strcmp(typed, info.name) == 0)
                continue;
            CHECK(setenv(typed, "1", 1) == 0);
            FAILS(am_config_create(&config, NULL), AM_ERR_CONFIG);
            ERROR_SAYS("did you mean %s?", info.name);
            CHECK(unsetenv(typed) == 0);
        }
    }
}

static void a_misspelt_variable_fails_init(am_t *am)
{
    CHECK(setenv("AM_TRANSPROT", "shm", 1) == 0);
    FAILS(am_init(&am, NULL), AM_ERR_CONFIG);
    ERROR_SAYS("AM_TRANSPORT");
    CHECK(unsetenv("AM_TRANSPROT") == 0);
}

const struct test_case misuse_cases[] = {
    CASE(bad_sends_are_refused),
    CASE(bad_commits_are_refused),
    CASE(bad_names_and_counts_are_refused),
    CASE(bad_memory_and_keys_are_refused),
    CASE(memory_in_use_cannot_be_released, .min_ranks = 2),
    CASE(every_kind_of_use_keeps_memory, .min_ranks = 2),
    CASE(a_strided_get_keeps_the_memory_of_its_last_block, .min_ranks = 2),
    CASE(each_import_of_ones_own_key_lasts_until_its_release),
    CASE(ones_own_stale_key_is_refused),
    CASE(bad_settings_are_refused, .traits = OWN_INIT),
    CASE(every_misspelt_setting_gets_its_nearest, .traits = OWN_INIT),
    CASE(a_misspelt_variable_fails_init, .traits = OWN_INIT),
    END_OF_CASES,
};
