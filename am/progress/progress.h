/* Polling and waiting. */
#ifndef AM_PROGRESS_PROGRESS_H
#define AM_PROGRESS_PROGRESS_H

#include "am/call.h"
#include "am/peer/peers.h"

#define TICK_MS 100
#define BUSY_POLLS_PER_CLOCK 64

/* poll.c */
int ami_progress_create(am_t *am);
/* One poll of everything. Not from a handler. */
void ami_progress(am_t *am);
/* The same, but messages go to the deferred queue and no done runs. */
void ami_progress_without_handlers(am_t *am);
/* What am_poll returns: a death that has not been reported yet, or the count of new events. */
int ami_take_events(am_t *am);

/* Changes whenever anything happens. */
static inline uint64_t activity(const am_t *am)
{
    return am->progress.moves + am->sent + am->received + am->events;
}

/* The transport within the host needs a poll only when its bell has rung, or after a sleep. */
static inline void poll_host(am_t *am)
{
    struct transport *transport = am->routes.by_reach[REACH_HOST];
    if (transport)
        transport->ops.poll(transport);
}

static inline bool backoff_is_over(const am_t *am, const struct backoff *backoff)
{
    return am->polls - backoff->last >= backoff->patience;
}

/* wait.c. A waiting call starts with a zeroed wait, steps until it is satisfied, and ends it. */
struct wait {
    uint64_t deadline_ns; /* 0: none. Sleeps end by then. */
    bool open_ended;      /* only something that arrives can end it */
    bool on_memory;       /* or a put or an atomic can */
    bool without_handlers;
    bool background; /* the progress thread */
    bool for_room;   /* it goes on, and may end, while another thread's handler runs */
    bool started, spinning, drowsy;
    unsigned idle_steps;
    uint64_t activity, idle_since_ns;
    /* For the watchdog. With for_events, calls that follow each other are one wait. */
    const char *call, *for_what;
    const struct peer *on_whom;
    bool for_events;
    struct watch watch;
};
void ami_wait_step(am_t *am, struct wait *wait);
void ami_wait_end(am_t *am, struct wait *wait);
void ami_wait_for_room(am_t *am, const struct peer *peer, bool without_handlers,
                       bool (*has_room)(const am_t *am, const void *goal), const void *goal);

/* Ends the open-ended am_wait and am_counter_wait calls in progress, with the last error's text. */
void ami_interrupt_waits(am_t *am, int status);

/* flush.c. Waits as am_flush does, without its checks. */
void ami_flush(am_t *am);
bool ami_is_flushed(am_t *am);

/* watchdog.c */
void ami_watch(am_t *am, struct wait *wait);

/* sleep.c */
int ami_sleep_open(am_t *am);
int ami_sleep_watch(am_t *am, int fd);
void ami_sleep_close(am_t *am);
void ami_yield(am_t *am);
/* Readies the descriptor. Returns the longest safe sleep in ms, or -1 for any. */
int ami_arm(am_t *am);
/* Makes the descriptor readable after so long; 0 is never. */
void ami_set_timer(am_t *am, int ms);
/* Sleeps until something may have happened. */
void ami_sleep(am_t *am, int timeout_ms);
/* Its steps, of which the second needs no lock. After a time-out of 0 there is only the first. */
int ami_sleep_begin(am_t *am, int timeout_ms);
void ami_sleep_on_descriptor(const am_t *am, int timeout_ms);
void ami_sleep_end(am_t *am);
/* With the lock: wakes the thread that sleeps on the descriptor, if there is one. */
void ami_rouse(am_t *am);
/* From any thread: ends the current sleep, or the next. */
void ami_wake(am_t *am);
/* The first thing that a poll does after a sleep. */
void ami_disarm(am_t *am);

/* thread.c */
int ami_threads_create(am_t *am);
/* At the end of am_init, and at the start of am_finalize: only one thread is in either. */
int ami_threads_start(am_t *am);
void ami_threads_stop(am_t *am);
void ami_threads_destroy(am_t *am);

/* lock.c */
bool ami_lock(am_t *am);
void ami_unlock(am_t *am);

/* The caller holds the lock by a bias, and another thread wants it. */
static inline bool bias_is_revoked(const am_t *am)
{
    return current_bias(am) != granted_bias(am);
}

/* callback.c */
void ami_wrap_binding(const am_t *am, struct name *name, struct binding *binding);
void ami_run_done(am_t *am, am_counter_t *counter);

/* turns.c. These are for an am_t with threads; the caller holds the lock. */
bool ami_is_others_turn(const am_t *am);
void ami_await_turn(am_t *am);
void ami_threads_yield(am_t *am);
/* At the two ends of am_arm, whose caller is about to sleep outside the library. */
void ami_threads_begin_arming(am_t *am);
void ami_threads_delegate_sleep(am_t *am);
/* Lets other threads in between two polls. */
void ami_threads_give_way(am_t *am, struct wait *wait, bool yield);
void ami_threads_sleep(am_t *am, struct wait *wait, int timeout_ms);
/* Another thread may have to take over the polling. */
void ami_threads_end_wait(am_t *am, struct wait *wait);

#endif
