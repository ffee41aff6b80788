/*
 * libam holds back the next phase's messages only in collectives that wait inside it, and no signal
 * ends those. So the binding keeps that promise itself. Two ranks count the collectives that they
 * have finished together, and a sender tells its count whenever it has changed.
 */
#include "phases.h"

#include "progress.h"

struct held {
    TAILQ_ENTRY(held) others;
    struct receiver *receiver;
    struct delivery delivery;
    uint64_t phase;
};

static bool is_early(const struct job *job, const struct peer *peer, uint64_t phase)
{
    return phase > phase_with(job, peer) && !job->phases_are_lost;
}

void *take_bytes(struct job *job, struct delivery *delivery)
{
    void *bytes = delivery->owned;
    delivery->owned = NULL;
    int status = bytes ? AM_OK : am_msg_keep(am_of(job), &delivery->msg, &bytes);
    return status < 0 ? raise_status(job, status) : bytes;
}

static void run(struct receiver *receiver, struct delivery *delivery)
{
    receiver->job->source = delivery->msg.source;
    receiver->run(receiver, delivery);
    receiver->job->source = -1;
}

static void hold(struct receiver *receiver, struct delivery *delivery, struct peer *peer)
{
    struct job *job = receiver->job;
    struct held *held = malloc(sizeof *held);
    void *bytes = held ? take_bytes(job, delivery) : PyErr_NoMemory();
    if (!held || !bytes) {
        free(held);
        keep_error(job);
        return;
    }
    *held = (struct held){
        .receiver = receiver, .delivery = {delivery->msg, bytes}, .phase = peer->phase_heard};
    held->delivery.msg.data = bytes;
    TAILQ_INSERT_TAIL(&job->held, held, others);
    peer->held++;
}

static void receive(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct receiver *receiver = user;
    struct job *job = receiver->job;
    PyThreadState *released = enter_callback(job);
    struct peer *peer = &job->peers[msg->source];
    struct delivery delivery = {*msg, NULL};
    if (unlikely(peer->held || is_early(job, peer, peer->phase_heard)))
        hold(receiver, &delivery, peer);
    else
        run(receiver, &delivery);
    leave_callback(job, released);
}

int serve_name(struct receiver *receiver, const char *name, unsigned flags)
{
    return am_register_with(am_of(receiver->job), name, receive, NULL, receiver, flags,
                            &receiver->id);
}

static void remove_held(struct job *job, struct held *held)
{
    TAILQ_REMOVE(&job->held, held, others);
    job->peers[held->delivery.msg.source].held--;
    free(held->delivery.owned);
    free(held);
}

/* As a counter's done, so that to libam they are handlers like any other. */
static void run_held(am_t *am, am_counter_t *counter)
{
    (void)am;
    struct job *job = counter->user;
    PyThreadState *released = enter_callback(job);
    for (struct held *held = TAILQ_FIRST(&job->held), *next; held; held = next) {
        next = TAILQ_NEXT(held, others);
        if (is_early(job, &job->peers[held->delivery.msg.source], held->phase))
            continue;
        run(held->receiver, &held->delivery);
        remove_held(job, held);
    }
    leave_callback(job, released);
}

void drop_held(struct job *job)
{
    for (struct held *held = TAILQ_FIRST(&job->held), *next; held; held = next) {
        next = TAILQ_NEXT(held, others);
        remove_held(job, held);
    }
}

static void resume_in_next_poll(struct job *job)
{
    if (TAILQ_EMPTY(&job->held))
        return;
    am_counter_add(am_of(job), &job->resumption, 1);
    am_counter_add(am_of(job), &job->resumption, -1);
}

void end_phase(struct job *job, const am_team_t *team)
{
    job->phases += !team;
    for (int i = team ? am_team_size(am_of(job), team) : 0; i > 0; i--)
        job->peers[am_team_member(am_of(job), team, i - 1)].team_phases++;
    resume_in_next_poll(job);
}

void lose_phases(struct job *job)
{
    job->phases_are_lost = true;
    resume_in_next_poll(job);
}

int announce_phase(struct job *job, int rank, unsigned flags)
{
    struct peer *peer = &job->peers[rank];
    uint64_t phase = phase_with(job, peer);
    int status = am_send(am_of(job), rank, job->phase_id, &phase, sizeof phase, flags);
    if (status == AM_OK)
        peer->phase_told = phase;
    return status;
}

/* Only the poller uses that word, so this needs no GIL. */
static void hear_phase(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct job *job = user;
    if (msg->size == sizeof(uint64_t))
        job->peers[msg->source].phase_heard = *(const uint64_t *)msg->data;
}

int open_phases(struct job *job)
{
    job->resumption = (am_counter_t){.done = run_held, .user = job};
    return am_register(job->am, "(Python phase)", hear_phase, job, &job->phase_id);
}
