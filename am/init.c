/* Makes and unmakes an am_t. This file alone wires the core, the handlers and the transports. */
#include "am/memory.h"
#include "am/names.h"
#include "am/observe.h"
#include "am/operation.h"
#include "am/outbox.h"
#include "am/peers.h"
#include "am/progress.h"
#include "am/receive.h"
#include "am/wiring.h"
#include "handlers/collective.h"
#include "handlers/onesided.h"
#include "transport/base/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ENDPOINTS_MAX 4096
#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

#ifndef HAVE_UCX
const struct transport_ops ami_ucx_transport = {.name = "ucx"};
#endif
#ifndef HAVE_VERBS
const struct transport_ops ami_verbs_transport = {.name = "verbs"};
#endif

static const struct transport_ops *const transports[TRANSPORT_KINDS] = {
    [TRANSPORT_SHM] = &ami_shm_transport,
    [TRANSPORT_UCX] = &ami_ucx_transport,
    [TRANSPORT_VERBS] = &ami_verbs_transport,
};

static const struct extensions extensions = {
    .protocols =
        {
            [KIND_MESSAGE] = &ami_message_protocol,
            [KIND_BATCH] = &ami_batch_protocol,
            [KIND_PHASE] = &ami_phase_protocol,
            [KIND_NOTIFY] = &ami_notify_protocol,
            [KIND_CARRY] = &ami_carry_protocol,
            [KIND_LOAN] = &ami_loan_protocol,
            [KIND_STOP] = &ami_stop_protocol,
            [KIND_RESUME] = &ami_resume_protocol,
            [KIND_NAME_QUERY] = &ami_name_query_protocol,
            [KIND_NAME_REPLY] = &ami_name_reply_protocol,
            [KIND_DEATH] = &ami_death_protocol,
            [KIND_HELLO] = &ami_hello_protocol,
            [KIND_GOODBYE] = &ami_goodbye_protocol,
            [KIND_PUT] = &ami_put_protocol,
            [KIND_GET] = &ami_get_protocol,
            [KIND_STRIDED_PUT] = &ami_strided_put_protocol,
            [KIND_STRIDED_GET] = &ami_strided_get_protocol,
            [KIND_ATOMIC] = &ami_atomic_protocol,
            [KIND_REPLY] = &ami_reply_protocol,
            [KIND_COLLECTIVE] = &ami_collective_protocol,
            [KIND_READY] = &ami_ready_protocol,
            [KIND_ABORT] = &ami_abort_protocol,
            [KIND_REMINDER] = &ami_reminder_protocol,
            [KIND_TOKEN] = &ami_token_protocol,
        },
    .tick = ami_collectives_tick,
    .advance_quiesce = ami_quiesce_advance,
    .uses = ami_collectives_use,
    .describe = ami_collectives_describe,
};

static void destroy(am_t *am, bool failed)
{
    if (!am)
        return;
    ami_threads_destroy(am);
    am->started &= !failed; /* so that peers do not take this for am_finalize */
    am->parting = true;
    ami_memory_destroy(am);
    ami_close_transport(&am->network);
    ami_close_transport(&am->local);
    ami_close_transport(&am->self);
    ami_collectives_destroy(am);
    ami_operations_destroy(am);
    for (int rank = 0; am->peers && rank < am->size; rank++) {
        ami_outbox_destroy(&am->peers[rank]);
        ami_inbox_destroy(&am->peers[rank]);
        free(am->peers[rank].cause_of_death);
    }
    ami_observer_destroy(am);
    ami_held_destroy(am);
    ami_names_destroy(am);
    ami_sleep_close(am);
    free(am->spare.buffer);
    free(am->stops);
    free(am->dead);
    ami_directory_destroy(am);
    free(am->peers);
    free(am);
}

static void *allocate_aligned(size_t size)
{
    void *memory = aligned_alloc(RING_LINE, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static int create(const struct group *group, int endpoint, am_t **result)
{
    am_t *am = *result = allocate_aligned(sizeof *am);
    if (!am)
        return ami_fail_errno("allocating an am_t");
    int status = ami_sleep_open(am);
    if (status < 0)
        return status;
    am->size = group->layout->size;
    am->peers = allocate_aligned((size_t)am->size * sizeof *am->peers);
    am->dead = calloc((size_t)am->size, sizeof *am->dead);
    status = am->peers && am->dead ? ami_directory_create(am, group, endpoint)
                                   : ami_fail_errno("allocating the table of peers");
    if (status < 0)
        return status;
    am->fast_ranks = (unsigned)am->size;
    am->origin = am->own_origin = (uint64_t)am->rank << PACKET_ORIGIN_SHIFT;
    am->rings.bell = &ami_silent_bell;
    am->msg.count = 1;
    am->busy_polls_left = BUSY_POLLS_PER_CLOCK;
    am->window_polls = UINT64_MAX;
    am->pid = getpid();
    am->job = group->layout->job;
    am->settings = *group->settings;
    am->extensions = &extensions;
    am->env = (struct transport_env){
        .rank = am->rank,
        .size = am->size,
        .job = am->job,
        .network_stack = group->network_stack,
        .settings = &am->settings.transport,
        .rings = &am->rings,
        .core = am,
        .deliver = ami_deliver_packet,
        .finished = ami_transfer_finished,
        .lost = ami_peer_lost,
        .vouches = ami_peer_vouches,
        .locate = ami_locate,
        .resolve = ami_mem_resolve,
    };
    status = ami_open_transport(&ami_self_transport, &am->env, &am->self);
    am->peers[am->rank].link.via = am->self;
    if (status == AM_OK)
        status = ami_names_create(am);
    if (status == AM_OK)
        status = ami_observer_create(am);
    return status < 0 ? status : ami_collectives_create(am);
}

static int start(am_t *am)
{
    am->started = true;
    if (am->local) /* its first tick starts the watch on the neighbours */
        am->local->ops->tick(am->local, coarse_now_ns());
    ami_observer_start(am);
    return ami_threads_create(am);
}

static int join_job(struct group *group, int status)
{
    int own_status;
    status = ami_introduce(group, status, &own_status);
    if (status < 0)
        return status;
    for (int i = 0; i < group->count && own_status == AM_OK; i++)
        own_status = create(group, i, &group->ams[i]);
    /* A failure meets the others in their next exchange. */
    status =
        own_status < 0 ? ami_agree(&group->boot, own_status) : ami_choose_routes(group, transports);
    if (status < 0)
        return status;
    status = ami_connect(group->ams, group->count);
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
    ENTER_AS(am, "am_finalize", ATTEND_RESERVED | ATTEND_POLLING);
    return AM_OK;
}

int am_finalize(am_t *am)
{
    int status = check_finalize(am);
    if (status < 0)
        return status;
    ami_threads_destroy(am);
    bool quiesced;
    ami_enter(am);
    struct failure failure;
    ami_keep_failure(&failure, ami_quiesce(am, &quiesced));
    ami_leave(am);
    ami_observer_stop(am);
    if (am->settings.stats)
        ami_print_summary(am, quiesced);
    ami_part(am, quiesced);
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

const char *am_version(void)
{
    return VERSION_TEXT(AM_VERSION_MAJOR, AM_VERSION_MINOR, AM_VERSION_PATCH);
}

int am_rank_info(const am_t *am, int rank, am_rank_info_t *info)
{
    if (!am || !info || rank < 0)
        return ami_fail(AM_ERR_ARG, "am_rank_info: am or info is NULL, or rank is negative");
    if (rank >= am->size)
        return 0;
    const struct peer *peer = &am->peers[rank];
    *info = (am_rank_info_t){.host = am->hosts[peer->host],
                             .route = peer->link.via->ops->name,
                             .host_index = peer->host};
    return 1;
}

int am_transport_info(const am_config_t *given, int index, am_transport_info_t *info)
{
    if (!info || index < 0)
        return ami_fail(AM_ERR_ARG, "am_transport_info: info is NULL or index is negative");
    if (index >= TRANSPORT_KINDS)
        return 0;
    am_config_t config;
    int status = ami_config_resolve(given, &config);
    if (status < 0)
        return status;
    struct transport_env env = {.size = 1, .settings = &config.settings.transport};
    struct transport *transport = NULL;
    status = ami_open_transport(transports[index], &env, &transport);
    *info = (am_transport_info_t){.name = ami_transport_names[index], .status = status};
    snprintf(info->detail, sizeof info->detail, "%s",
             status < 0 ? am_last_error() : transport->detail);
    ami_close_transport(&transport);
    return 1;
}
