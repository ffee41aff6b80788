/* Goes through am.h function by function, with each argument and each place that is wrong for it.
 */
#include "tests/conformance/cases/cases.h"

#include <limits.h>

/* Arguments that are good, so that each call has just one fault. */
struct good {
    am_t *am;
    am_id_t id;
    long arrived;
    struct segment segment;
    am_remote_t *remote;
    am_team_t *team;
    am_counter_t counter;
    am_shape_t shape;
    size_t sizes[MAX_RANKS];
    uint64_t in[MAX_RANKS], out[MAX_RANKS];
    int visits;
};

static void good_open(am_t *am, struct good *good)
{
    *good = (struct good){.am = am, .shape = {8, 1, {2}, {8}, {16}}};
    good->id = serve(am, "count", count_message, &good->arrived);
    segment_open(am, &good->segment, 64, MIXED);
    good->remote = good->segment.of[next_rank(am)];
    OK(am_team_split(am, NULL, 0, 0, &good->team));
    for (int rank = 0; rank < am_size(am); rank++)
        good->sizes[rank] = sizeof(uint64_t);
}

/* The refused calls sent nothing, wrote nothing, and left the collectives in step. */
static void good_close(struct good *good)
{
    OK(am_team_barrier(good->am, good->team, NULL));
    OK(am_quiesce(good->am));
    CHECK(!good->arrived && !good->counter.pending && all_bytes_are(good->segment.base, 64, 0));
    OK(am_team_release(good->am, good->team));
    segment_close(good->am, &good->segment);
}

static void combine_nothing(void *out, const void *a, const void *b, size_t count, void *user)
{
    (void)out, (void)a, (void)b, (void)count, (void)user;
}

static void collectives_fail(am_t *am, struct good *good, am_team_t *team, am_counter_t *done,
                             int status)
{
    uint64_t *in = good->in, *out = good->out;
    FAILS(am_team_barrier(am, team, done), status);
    FAILS(am_broadcast(am, team, out, 8, 0, done), status);
    FAILS(am_reduce(am, team, in, out, 1, AM_UINT64, AM_SUM, 0, done), status);
    FAILS(am_allreduce(am, team, in, out, 1, AM_UINT64, AM_SUM, done), status);
    FAILS(am_exscan(am, team, in, out, 1, AM_UINT64, AM_SUM, done), status);
    FAILS(am_gather(am, team, in, out, 8, 0, done), status);
    FAILS(am_scatter(am, team, in, out, 8, 0, done), status);
    FAILS(am_allgather(am, team, in, out, 8, done), status);
    FAILS(am_allgatherv(am, team, in, out, good->sizes, done), status);
    FAILS(am_alltoall(am, team, in, out, 8, done), status);
    FAILS(am_alltoallv(am, team, in, good->sizes, NULL, out, good->sizes, NULL, done), status);
}

static void accesses_fail(am_t *am, struct good *good, am_remote_t *remote, size_t offset,
                          unsigned flags, int status)
{
    uint64_t *local = good->in;
    am_counter_t *done = &good->counter;
    FAILS(am_put(am, remote, offset, local, 8, flags, done), status);
    FAILS(am_put_copy(am, remote, offset, local, 8, flags, done), status);
    FAILS(am_get(am, local, remote, offset, 8, flags, done), status);
    FAILS(am_put_notify(am, remote, offset, local, 8, good->id, NULL, 0, flags, done), status);
    FAILS(am_put_strided(am, remote, offset, local, &good->shape, 0, NULL, 0, flags, done), status);
    FAILS(am_get_strided(am, local, remote, offset, &good->shape, flags, done), status);
    FAILS(am_atomic(am, remote, offset, 8, AM_ATOMIC_ADD, 1, 0, local, flags, done), status);
}

static int always(void *unused)
{
    return !unused;
}

static void waiting_calls_fail(am_t *am, struct good *good, int status)
{
    am_remote_t *remotes[MAX_RANKS];
    am_team_t *team;
    int fd;
    FAILS(am_poll(am), status);
    FAILS(am_wait(am, 0), status);
    FAILS(am_flush(am), status);
    FAILS(am_counter_wait(am, &good->counter), status);
    FAILS(am_counter_wait_for(am, &good->counter, 0), status);
    FAILS(am_wait_until(am, always, NULL, 0), status);
    FAILS(am_fence(am), status);
    FAILS(am_barrier(am), status);
    FAILS(am_quiesce(am), status);
    FAILS(am_arm(am, &fd), status);
    FAILS(am_mem_share(am, good->segment.mem, remotes), status);
    FAILS(am_team_split(am, NULL, 0, 0, &team), status);
    collectives_fail(am, good, NULL, NULL, status);
    FAILS(am_finalize(am), status);
}

/* All that change the am_t, but for names, which any thread may register at any time. */
static void acting_calls_fail(am_t *am, struct good *good, int status)
{
    void *pointer;
    const void *key;
    size_t key_size;
    am_mem_t *mem;
    am_remote_t *remote;
    am_op_t op;
    am_counter_t *done = &good->counter;
    OK(am_mem_export(good->segment.mem, &key, &key_size));
    waiting_calls_fail(am, good, status);
    for (unsigned flags = 0; flags <= (AM_BATCH | AM_TRY); flags++) {
        FAILS(am_send(am, 0, good->id, good->in, 8, flags), status);
        FAILS(am_send_zc(am, 0, good->id, good->in, 8, flags, done), status);
        FAILS(am_reserve(am, 0, good->id, 8, flags, &pointer), status);
        FAILS(am_sendv(am, 0, good->id, &(struct iovec){good->in, 8}, 1, flags), status);
    }
    FAILS(am_msg_keep(am, &(am_msg_t){.count = 1}, &pointer), status);
    FAILS(am_counter_add(am, done, 1), status);
    FAILS(am_counter_test(am, done), status);
    FAILS(am_quiesce_start(am, NULL, done), status);
    FAILS(am_set_wait_hook(am, NULL, NULL), status);
    FAILS(am_mem_alloc(am, 8, &pointer, &mem), status);
    FAILS(am_mem_register(am, good->in, 8, &mem), status);
    FAILS(am_mem_release(am, good->segment.mem), status);
    FAILS(am_mem_import(am, key, key_size, &remote), status);
    FAILS(am_remote_release(am, good->remote), status);
    accesses_fail(am, good, good->remote, 0, 0, status);
    FAILS(am_team_release(am, good->team), status);
    FAILS(am_op_define(am, combine_nothing, 8, NULL, &op), status);
    collectives_fail(am, good, good->team, done, status);
}

static void every_call_refuses_a_null_am(am_t *am)
{
    struct good good;
    am_id_t id;
    good_open(am, &good);
    acting_calls_fail(NULL, &good, AM_ERR_ARG);
    FAILS(am_init(NULL, NULL), AM_ERR_ARG);
    FAILS(am_rank(NULL), AM_ERR_ARG);
    FAILS(am_size(NULL), AM_ERR_ARG);
    FAILS(am_rank_status(NULL, 0), AM_ERR_ARG);
    FAILS(am_register(NULL, "name", count_message, NULL, &id), AM_ERR_ARG);
    FAILS(am_register_with(NULL, "name", count_message, NULL, NULL, 0, &id), AM_ERR_ARG);
    FAILS(am_lookup(NULL, "name", &id), AM_ERR_ARG);
    FAILS(am_commit(NULL, 0), AM_ERR_ARG);
    FAILS(am_team_rank(NULL, good.team), AM_ERR_ARG);
    FAILS(am_team_size(NULL, NULL), AM_ERR_ARG);
    FAILS(am_team_member(NULL, NULL, 0), AM_ERR_ARG);
    FAILS(am_rank_info(NULL, 0, &(am_rank_info_t){0}), AM_ERR_ARG);
    FAILS(am_stats(NULL, &(am_stats_t){0}), AM_ERR_ARG);
    FAILS(am_peer_stats(NULL, 0, &(am_peer_stats_t){0}), AM_ERR_ARG);
    FAILS(am_handler_stats(NULL, 0, &(am_handler_stats_t){0}), AM_ERR_ARG);
    good_close(&good);
}

static void nothing_comes_between_reserve_and_commit(am_t *am)
{
    struct good good;
    void *buffer;
    good_open(am, &good);
    OK(am_reserve(am, next_rank(am), good.id, 8, 0, &buffer));
    acting_calls_fail(am, &good, AM_ERR_STATE);
    ERROR_SAYS("am_commit");
    OK(am_commit(am, AM_CANCEL));
    good_close(&good);
}

static void try_to_wait(am_t *am, struct good *good)
{
    waiting_calls_fail(am, good, AM_ERR_STATE);
    ERROR_SAYS("handler");
    good->visits++;
}

static void wait_in_handler(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg;
    try_to_wait(am, user);
}

static void *wait_in_placer(am_t *am, int source, size_t size, void *user)
{
    (void)source, (void)size;
    try_to_wait(am, user);
    return NULL;
}

static void wait_in_done(am_t *am, am_counter_t *counter)
{
    try_to_wait(am, counter->user);
}

static void no_handler_placer_or_done_may_wait(am_t *am)
{
    struct good good;
    am_id_t id;
    am_counter_t done = {.done = wait_in_done, .user = &good};
    void *data = allocate(MIB);
    OK(am_register_with(am, "waiter", wait_in_handler, wait_in_placer, &good, 0, &id));
    good_open(am, &good);
    OK(am_send_zc(am, next_rank(am), id, data, MIB, 0, &done));
    OK(am_quiesce(am));
    EQUAL(good.visits, 3);
    free(data);
    good_close(&good);
}

static void bad_accesses_are_refused(am_t *am)
{
    struct good good;
    good_open(am, &good);
    am_remote_t *remote = good.remote;
    uint64_t *local = good.in;
    am_counter_t *done = &good.counter;
    accesses_fail(am, &good, NULL, 0, 0, AM_ERR_ARG);
    const size_t offsets[] = {57, 64, SIZE_MAX - 7, SIZE_MAX};
    for (size_t i = 0; i < LENGTH(offsets); i++)
        accesses_fail(am, &good, remote, offsets[i], 0, AM_ERR_ARG);
    for (unsigned flag = 4; flag; flag <<= 1)
        accesses_fail(am, &good, remote, 0, flag, AM_ERR_ARG);
    FAILS(am_get(am, NULL, remote, 0, 8, 0, done), AM_ERR_ARG);
    FAILS(am_put_notify(am, remote, 0, NULL, 8, good.id, NULL, 0, 0, done), AM_ERR_ARG);
    FAILS(am_put_notify(am, remote, 0, local, 8, 0, NULL, 0, 0, done), AM_ERR_ARG);
    FAILS(am_put_notify(am, remote, 0, local, 8, good.id, NULL, 8, 0, done), AM_ERR_ARG);
    FAILS(am_put_notify(am, remote, 0, local, 8, good.id, local, SIZE_MAX, 0, done), AM_ERR_ARG);
    FAILS(am_put_strided(am, remote, 0, local, NULL, 0, NULL, 0, 0, done), AM_ERR_ARG);
    FAILS(am_put_strided(am, remote, 0, NULL, &good.shape, 0, NULL, 0, 0, done), AM_ERR_ARG);
    FAILS(am_put_strided(am, remote, 0, local, &good.shape, good.id, NULL, 8, 0, done), AM_ERR_ARG);
    FAILS(am_get_strided(am, local, remote, 0, NULL, 0, done), AM_ERR_ARG);
    FAILS(am_get_strided(am, NULL, remote, 0, &good.shape, 0, done), AM_ERR_ARG);
    good_close(&good);
}

static void bad_collectives_are_refused(am_t *am)
{
    struct good good;
    good_open(am, &good);
    uint64_t *in = good.in, *out = good.out;
    size_t *sizes = good.sizes;
    am_team_t *team = good.team;
    am_op_t op;
    const int members[] = {-1, am_size(am), 1 << 20, INT_MIN};
    for (size_t i = 0; i < LENGTH(members); i++) {
        FAILS(am_broadcast(am, team, out, 8, members[i], NULL), AM_ERR_ARG);
        FAILS(am_reduce(am, team, in, out, 1, AM_UINT64, AM_SUM, members[i], NULL), AM_ERR_ARG);
        FAILS(am_gather(am, team, in, out, 8, members[i], NULL), AM_ERR_ARG);
        FAILS(am_scatter(am, team, in, out, 8, members[i], NULL), AM_ERR_ARG);
        FAILS(am_team_member(am, team, members[i]), AM_ERR_ARG);
    }
    FAILS(am_team_split(am, NULL, AM_BY_HOST - 1, 0, &team), AM_ERR_ARG);
    FAILS(am_team_split(am, NULL, 0, 0, NULL), AM_ERR_ARG);
    FAILS(am_team_release(am, NULL), AM_ERR_ARG);
    FAILS(am_op_define(am, NULL, 8, NULL, &op), AM_ERR_ARG);
    FAILS(am_op_define(am, combine_nothing, 0, NULL, &op), AM_ERR_ARG);
    FAILS(am_op_define(am, combine_nothing, 8, NULL, NULL), AM_ERR_ARG);
    FAILS(am_broadcast(am, team, NULL, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_broadcast(am, team, out, SIZE_MAX, 0, NULL), AM_ERR_ARG);
    FAILS(am_reduce(am, team, in, NULL, 1, AM_UINT64, AM_SUM, am_rank(am), NULL), AM_ERR_ARG);
    FAILS(am_allreduce(am, team, in, NULL, 1, AM_UINT64, AM_SUM, NULL), AM_ERR_ARG);
    FAILS(am_allreduce(am, team, in, out, 1, AM_UINT64, -1, NULL), AM_ERR_ARG);
    FAILS(am_exscan(am, team, NULL, out, 1, AM_UINT64, AM_SUM, NULL), AM_ERR_ARG);
    FAILS(am_gather(am, team, in, NULL, 8, am_rank(am), NULL), AM_ERR_ARG);
    FAILS(am_gather(am, team, in, out, SIZE_MAX, 0, NULL), AM_ERR_ARG);
    FAILS(am_scatter(am, team, in, NULL, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_scatter(am, team, NULL, out, 8, am_rank(am), NULL), AM_ERR_ARG);
    FAILS(am_allgather(am, team, NULL, out, 8, NULL), AM_ERR_ARG);
    FAILS(am_allgather(am, team, in, NULL, 8, NULL), AM_ERR_ARG);
    FAILS(am_allgather(am, team, in, out, SIZE_MAX, NULL), AM_ERR_ARG);
    FAILS(am_allgatherv(am, team, in, out, NULL, NULL), AM_ERR_ARG);
    FAILS(am_allgatherv(am, team, NULL, out, sizes, NULL), AM_ERR_ARG);
    FAILS(am_alltoall(am, team, NULL, out, 8, NULL), AM_ERR_ARG);
    FAILS(am_alltoall(am, team, in, NULL, 8, NULL), AM_ERR_ARG);
    FAILS(am_alltoall(am, team, in, out, SIZE_MAX / 2 + 1, NULL), AM_ERR_ARG);
    FAILS(am_alltoallv(am, team, in, NULL, NULL, out, sizes, NULL, NULL), AM_ERR_ARG);
    FAILS(am_alltoallv(am, team, in, sizes, NULL, out, NULL, NULL, NULL), AM_ERR_ARG);
    FAILS(am_alltoallv(am, team, in, sizes, NULL, out, (size_t[MAX_RANKS]){0}, NULL, NULL),
          AM_ERR_ARG);
    sizes[0] = SIZE_MAX - 7;
    FAILS(am_allgatherv(am, team, in, out, sizes, NULL), AM_ERR_ARG);
    FAILS(am_alltoallv(am, team, in, sizes, NULL, out, sizes, NULL, NULL), AM_ERR_ARG);
    good_close(&good);
}

static void missing_results_and_bad_indices_are_refused(am_t *am)
{
    struct good good;
    good_open(am, &good);
    void *base;
    const void *key;
    size_t size;
    am_mem_t *mem = good.segment.mem;
    FAILS(am_register(am, "", count_message, NULL, NULL), AM_ERR_ARG);
    FAILS(am_lookup(am, "name", NULL), AM_ERR_ARG);
    FAILS(am_msg_keep(am, NULL, &base), AM_ERR_ARG);
    FAILS(am_reserve(am, 0, good.id, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_reserve(am, 0, 0, 8, 0, &base), AM_ERR_ARG);
    FAILS(am_send_zc(am, 0, 0, good.in, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_send_zc(am, 0, good.id, NULL, 8, 0, NULL), AM_ERR_ARG);
    FAILS(am_wait(am, -2), AM_ERR_ARG);
    FAILS(am_arm(am, NULL), AM_ERR_ARG);
    FAILS(am_counter_add(am, NULL, 1), AM_ERR_ARG);
    FAILS(am_counter_add(am, &good.counter, LONG_MIN), AM_ERR_ARG);
    FAILS(am_counter_wait(am, NULL), AM_ERR_ARG);
    FAILS(am_counter_wait_for(am, &good.counter, -2), AM_ERR_ARG);
    FAILS(am_counter_test(am, NULL), AM_ERR_ARG);
    struct iovec parts[] = {{good.in, 8}, {good.in, SIZE_MAX - 7}, {NULL, 1}};
    FAILS(am_sendv(am, 0, good.id, NULL, 1, 0), AM_ERR_ARG);
    FAILS(am_sendv(am, 0, good.id, parts, -1, 0), AM_ERR_ARG);
    FAILS(am_sendv(am, 0, good.id, parts, 2, 0), AM_ERR_ARG);
    FAILS(am_sendv(am, 0, good.id, parts + 2, 1, 0), AM_ERR_ARG);
    FAILS(am_quiesce_start(am, NULL, NULL), AM_ERR_ARG);
    FAILS(am_quiesce_start(am, &good.counter, &good.counter), AM_ERR_ARG);
    FAILS(am_mem_alloc(am, 8, NULL, &mem), AM_ERR_ARG);
    FAILS(am_mem_alloc(am, 8, &base, NULL), AM_ERR_ARG);
    FAILS(am_mem_register(am, good.in, 8, NULL), AM_ERR_ARG);
    FAILS(am_mem_register(am, good.in, SIZE_MAX, &mem), AM_ERR_ARG);
    FAILS(am_mem_release(am, NULL), AM_ERR_ARG);
    FAILS(am_mem_share(am, mem, NULL), AM_ERR_ARG);
    FAILS(am_mem_export(NULL, &key, &size), AM_ERR_ARG);
    FAILS(am_mem_export(mem, NULL, &size), AM_ERR_ARG);
    FAILS(am_mem_export(mem, &key, NULL), AM_ERR_ARG);
    OK(am_mem_export(mem, &key, &size));
    FAILS(am_mem_import(am, key, size, NULL), AM_ERR_ARG);
    FAILS(am_mem_import(am, NULL, size, &good.remote), AM_ERR_ARG);
    FAILS(am_remote_release(am, NULL), AM_ERR_ARG);
    FAILS(am_remote_info(NULL, &(am_remote_info_t){0}), AM_ERR_ARG);
    FAILS(am_remote_info(good.remote, NULL), AM_ERR_ARG);
    FAILS(am_rank_info(am, -1, &(am_rank_info_t){0}), AM_ERR_ARG);
    FAILS(am_rank_info(am, 0, NULL), AM_ERR_ARG);
    EQUAL(am_rank_info(am, INT_MAX, &(am_rank_info_t){0}), 0);
    FAILS(am_stats(am, NULL), AM_ERR_ARG);
    FAILS(am_peer_stats(am, -1, &(am_peer_stats_t){0}), AM_ERR_ARG);
    FAILS(am_peer_stats(am, 0, NULL), AM_ERR_ARG);
    EQUAL(am_peer_stats(am, INT_MAX, &(am_peer_stats_t){0}), 0);
    FAILS(am_handler_stats(am, -1, &(am_handler_stats_t){0}), AM_ERR_ARG);
    FAILS(am_handler_stats(am, 0, NULL), AM_ERR_ARG);
    EQUAL(am_handler_stats(am, INT_MAX, &(am_handler_stats_t){0}), 0);
    good_close(&good);
}

static int gather_nothing(const void *mine, void *all, size_t size, void *user)
{
    (void)mine, (void)all, (void)size, (void)user;
    return -1;
}

static void bad_configurations_are_refused(am_t *am)
{
    am_config_t *config = make_config(NULL);
    FAILS(am_config_create(NULL, NULL), AM_ERR_ARG);
    FAILS(am_config_set(NULL, "window", "64K"), AM_ERR_ARG);
    FAILS(am_config_set(config, NULL, "64K"), AM_ERR_ARG);
    FAILS(am_config_set(config, "window", NULL), AM_ERR_ARG);
    FAILS(am_config_set_allgather(NULL, 0, 1, gather_nothing, NULL), AM_ERR_ARG);
    FAILS(am_config_set_allgather(config, 0, 1, NULL, NULL), AM_ERR_ARG);
    FAILS(am_config_set_allgather(config, -1, 1, gather_nothing, NULL), AM_ERR_ARG);
    FAILS(am_config_set_allgather(config, 1, 1, gather_nothing, NULL), AM_ERR_ARG);
    FAILS(am_init_endpoints(NULL, 1, config), AM_ERR_ARG);
    FAILS(am_init_endpoints(&am, 0, config), AM_ERR_ARG);
    FAILS(am_init_endpoints(&am, INT_MAX, config), AM_ERR_ARG);
    FAILS(am_setting_info(config, -1, &(am_setting_info_t){0}), AM_ERR_ARG);
    FAILS(am_setting_info(config, 0, NULL), AM_ERR_ARG);
    EQUAL(am_setting_info(config, INT_MAX, &(am_setting_info_t){0}), 0);
    FAILS(am_transport_info(config, -1, &(am_transport_info_t){0}), AM_ERR_ARG);
    FAILS(am_transport_info(config, 0, NULL), AM_ERR_ARG);
    EQUAL(am_transport_info(config, INT_MAX, &(am_transport_info_t){0}), 0);
    CHECK(*am_strerror(INT_MIN) && *am_strerror(INT_MAX));
    am_config_destroy(config);
    am_config_destroy(NULL);
}

static void what_belongs_to_another_am_is_refused(am_t *am)
{
    struct good good;
    am_remote_t *remotes[MAX_RANKS];
    am_team_t *team;
    const void *key;
    size_t size;
    good_open(am, &good);
    OK(am_quiesce(am));
    am_t *other = join_job(NULL);
    accesses_fail(other, &good, good.remote, 0, 0, AM_ERR_ARG);
    collectives_fail(other, &good, good.team, NULL, AM_ERR_ARG);
    FAILS(am_team_split(other, good.team, 0, 0, &team), AM_ERR_ARG);
    FAILS(am_team_release(other, good.team), AM_ERR_ARG);
    FAILS(am_team_rank(other, good.team), AM_ERR_ARG);
    FAILS(am_team_size(other, good.team), AM_ERR_ARG);
    FAILS(am_team_member(other, good.team, 0), AM_ERR_ARG);
    FAILS(am_mem_release(other, good.segment.mem), AM_ERR_ARG);
    FAILS(am_mem_share(other, good.segment.mem, remotes), AM_ERR_ARG);
    FAILS(am_remote_release(other, good.remote), AM_ERR_ARG);
    OK(am_mem_export(good.segment.mem, &key, &size));
    FAILS(am_mem_import(other, key, size, remotes), AM_ERR_ARG);
    ERROR_SAYS("another");
    OK(am_finalize(other));
    good_close(&good);
}

const struct test_case every_call_cases[] = {
    CASE(every_call_refuses_a_null_am),
    CASE(nothing_comes_between_reserve_and_commit),
    CASE(no_handler_placer_or_done_may_wait),
    CASE(bad_accesses_are_refused),
    CASE(bad_collectives_are_refused),
    CASE(missing_results_and_bad_indices_are_refused, .settings = "counters=yes"),
    CASE(bad_configurations_are_refused),
    CASE(what_belongs_to_another_am_is_refused, .traits = PROCESS),
    END_OF_CASES,
};
