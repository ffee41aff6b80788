/* Makes and unmakes an am_t. This file alone wires the parts together. */
#include "am/mem/memory.h"
#include "am/msg/flow.h"
#include "am/msg/msg.h"
#include "am/msg/phase.h"
#include "am/msg/receipt.h"
#include "am/msg/receive.h"
#include "am/msg/stream.h"
#include "am/peer/bootstrap.h"
#include "am/progress/progress.h"
#include "am/trace/observe.h"
#include "base/checker.h"
#include "base/clock.h"
#include "handlers/coll/agreement.h"
#include "handlers/job/job.h"
#include "handlers/relay/forward.h"
#include "handlers/rma/rma.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ENDPOINTS_MAX 4096

static void peer_gone(am_t *am, struct peer *peer)
{
    ami_msg_peer_gone(am, peer);
    ami_refuse_to_relay(am, peer);
    if (is_dead(peer))
        ami_spread_death(am, peer);
}

static void tick(am_t *am)
{
    ami_rendezvous_tick(am);
    ami_collectives_tick(am);
}

static void advance_quiesce(am_t *am)
{
    if (am->attention & ATTEND_TEAM_QUIESCE)
        ami_team_quiesce_advance(am);
    if (am->attention & ATTEND_QUIESCE)
        ami_quiesce_advance(am);
}

static bool uses(const am_t *am, struct span memory)
{
    return ami_operations_use(am, memory) || ami_collectives_use(am, memory);
}

static const struct upcalls upcalls = {
    .protocols =
        {
            [KIND_MESSAGE] = &ami_message_protocol,
            [KIND_BATCH] = &ami_batch_protocol,
            [KIND_PHASE] = &ami_phase_protocol,
            [KIND_NOTIFY] = &ami_notify_protocol,
            [KIND_CARRY] = &ami_carry_protocol,
            [KIND_RENDEZVOUS] = &ami_rendezvous_protocol,
            [KIND_STREAM] = &ami_stream_protocol,
            [KIND_PAUSE] = &ami_pause_protocol,
            [KIND_RESUME] = &ami_resume_protocol,
            [KIND_NAME_QUERY] = &ami_name_query_protocol,
            [KIND_NAME_REPLY] = &ami_name_reply_protocol,
            [KIND_DEATH] = &ami_death_protocol,
            [KIND_RELAY] = &ami_relay_protocol,
            [KIND_RELAY_BATCH] = &ami_relay_batch_protocol,
            [KIND_INDIRECT] = &ami_indirect_protocol,
            [KIND_RECEIPT_REQUEST] = &ami_receipt_request_protocol,
            [KIND_RECEIPT] = &ami_receipt_protocol,
            [KIND_SURVIVORS] = &ami_survivors_protocol,
            [KIND_GOODBYE] = &ami_goodbye_protocol,
            [KIND_PUT] = &ami_put_protocol,
            [KIND_GET] = &ami_get_protocol,
            [KIND_STRIDED_PUT] = &ami_strided_put_protocol,
            [KIND_STRIDED_GET] = &ami_strided_get_protocol,
            [KIND_ATOMIC] = &ami_atomic_protocol,
            [KIND_REPLY] = &ami_reply_protocol,
            [KIND_COLLECTIVE] = &ami_collective_protocol,
            [KIND_READY] = &ami_ready_protocol,
            [KIND_OFFER] = &ami_offer_protocol,
            [KIND_ABORT] = &ami_abort_protocol,
            [KIND_REMINDER] = &ami_reminder_protocol,
            [KIND_TOKEN] = &ami_token_protocol,
            [KIND_AGREEMENT] = &ami_agreement_protocol,
        },
    .peer_gone = peer_gone,
    .enter = ami_observe_call,
    .leave = ami_observe_return,
    .lock = ami_lock,
    .unlock = ami_unlock,
    .await_turn = ami_await_turn,
    .wrap_binding = ami_wrap_binding,
    .run_done = ami_run_done,
    .wait_for_room = ami_wait_for_room,
    .poll = ami_progress,
    .poll_without_handlers = ami_progress_without_handlers,
    .wake = ami_wake,
    .watch = ami_sleep_watch,
    .tick = tick,
    .needs_ticks = ami_collectives_run,
    .advance_quiesce = advance_quiesce,
    .uses = uses,
    .describe = ami_collectives_describe,
};

static void destroy(am_t *am, bool failed)
{
    if (!am)
        return;
    ami_threads_destroy(am);
    am->started &= !failed; /* so that peers do not take this for am_finalize */
    ami_memory_destroy(am);
    ami_close_routes(am);
    ami_collectives_destroy(am);
    ami_rendezvous_destroy(am);
    ami_observer_destroy(am);
    ami_msg_destroy(am);
    ami_sleep_close(am);
    ami_peers_destroy(am);
    ami_addresses_destroy(am);
    free(am);
}

static struct transport_env environment(am_t *am, const struct group *group)
{
    return (struct transport_env){
        .rank = am->rank,
        .size = am->size,
        .hosts = am->addresses.hosts,
        .job = am->job,
        .network_stack = group->network_stack,
        .settings = &am->settings.transport,
        .rings = &am->rings,
        .core = am,
        .link = ami_link_to,
        .locate = ami_locate,
        .resolve = ami_mem_resolve,
        .hold = ami_mem_hold,
        .presumed_alive = ami_presumed_alive,
        .requested = ami_link_requested,
        .connected = ami_link_connected,
        .lost = ami_link_lost,
        .deliver = ami_deliver_packet,
        .deliver_apart = ami_deliver_apart,
        .finished = ami_transfer_finished,
    };
}

/* As much as can be done before the ranks are known. */
static int allocate(const struct group *group, am_t **result)
{
    am_t *am = *result = aligned_alloc(_Alignof(am_t), sizeof *am);
    if (!am)
        return ami_fail_errno("allocating an am_t");
    memset(am, 0, sizeof *am);
    am->pid = getpid();
    am->settings = *group->settings;
    am->upcalls = &upcalls;
    am->checked = ami_checker_is_present();
    am->env = environment(am, group);
    return ami_progress_create(am);
}

static int create(const struct group *group, int endpoint, am_t *am)
{
    am->rank = ami_first_rank(group) + endpoint;
    am->size = group->layout->size;
    am->job = group->layout->job;
    int status = ami_threads_create(am);
    if (status || (status = ami_addresses_create(am, group)))
        return status;
    am->env = environment(am, group);
    if ((status = ami_peers_create(am)) || (status = ami_open_own_route(am)) ||
        (status = ami_observer_create(am)) || (status = ami_msg_create(am)))
        return status;
    return ami_collectives_create(am);
}

static int start(am_t *am)
{
    am->started = true;
    if (network_of(am))
        attend(am, ATTEND_NETWORK);
    FOR_EACH_TRANSPORT (am, transport) /* the first tick starts the watch on the neighbours */
        transport->ops.tick(transport, coarse_now_ns());
    ami_observer_start(am);
    return ami_threads_start(am);
}

static int join_job(struct group *group, int status)
{
    for (int i = 0; i < group->count && status == AM_OK; i++)
        status = allocate(group, &group->ams[i]);
    if (status == AM_OK)
        ami_open_near_route(group);
    int own_status;
    status = ami_exchange_layout(group, status, &own_status);
    if (status < 0)
        return status;
    for (int i = 0; i < group->count && own_status == AM_OK; i++)
        own_status = create(group, i, group->ams[i]);
    /* A failure meets the others in their next exchange. */
    status = own_status < 0 ? ami_agree(&group->boot, own_status) : ami_choose_routes(group);
    if (status < 0)
        return status;
    status = ami_connect_at_start(group->ams, group->count);
    for (int i = 0; i < group->count && status == AM_OK; i++)
        status = start(group->ams[i]);
    return status;
}

int am_init_endpoints(am_t **ams, int count, const am_config_t *given)
{
    if (!ams || count < 1 || count > ENDPOINTS_MAX)
        return ami_fail(AM_ERR_ARG, "am_init: am is NULL, or the count is not from 1 to %d",
                        ENDPOINTS_MAX);
    memset(ams, 0, (size_t)count * sizeof(am_t *));
    /* A rank with a bad setting still joins, to tell the others. */
    am_config_t config;
    struct failure failure;
    ami_keep_failure(&failure, ami_config_resolve(given, &config));
    struct group group = {.settings = &config.settings, .ams = ams, .count = count};
    int status = ami_boot_open(&config.boot, config.settings.init_timeout_s, &group.boot);
    if (status == AM_OK)
        status = join_job(&group, ami_claim_failure(&failure));
    ami_boot_close(&group.boot);
    free(group.layout);
    if (status == AM_OK) {
        ami_boot_count_users(count);
        return AM_OK;
    }
    ami_keep_failure(&failure, status);
    for (int i = 0; i < count; i++) {
        destroy(ams[i], true);
        ams[i] = NULL;
    }
    return ami_claim_failure(&failure);
}

int am_init(am_t **am, const am_config_t *config)
{
    return am_init_endpoints(am, 1, config);
}

static int check_finalize(am_t *am)
{
    if (am && am->pid != getpid())
        return ami_fail(AM_ERR_STATE, "am_finalize: this am_t belongs to the parent process");
    ENTER_AS(am, "am_finalize", FORBID_WAITS);
    return AM_OK;
}

int am_finalize(am_t *am)
{
    int status = check_finalize(am);
    if (status < 0)
        return status;
    ami_threads_stop(am);
    lock(am); /* for good */
    bool quiesced;
    if (am->observer)
        ami_observe_call(am);
    struct failure failure;
    ami_keep_failure(&failure, ami_quiesce(am, &quiesced));
    bool recovered = failure.status == AM_ERR_PEER && ami_has_recovered(am);
    if (recovered)
        ami_finish_team_calls(am);
    if (am->observer)
        ami_observe_return(am);
    ami_observer_stop(am);
    if (am->settings.stats)
        ami_print_summary(am, quiesced);
    ami_shut_down(am, quiesced);
    if (recovered)
        ami_keep_failure(&failure, ami_outcome_after_recovery(am));
    destroy(am, false);
    ami_boot_count_users(-1);
    return ami_claim_failure(&failure);
}

int am_rank(const am_t *am)
{
    return am ? am->rank : ami_fail(AM_ERR_ARG, "am_rank: am is NULL");
}

int am_size(const am_t *am)
{
    return am ? am->size : ami_fail(AM_ERR_ARG, "am_size: am is NULL");
}
