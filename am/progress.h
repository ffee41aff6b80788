/* Polling and waiting. */
#ifndef AM_PROGRESS_H
#define AM_PROGRESS_H

#include "am/context.h"

#define TICK_MS 100
#define BUSY_POLLS_PER_CLOCK 64

/* One poll of everything. Not from a handler. */
void ami_progress(am_t *am);
/* The same, but messages go to the inbox and no done runs. */
void ami_progress_without_handlers(am_t *am);
/* What am_poll returns: a death that has not been reported yet, or the count of new events. */
int ami_take_events(am_t *am);

/* Changes whenever anything happens. */
static inline uint64_t activity(const am_t *am)
{
    return am->moves + am->sent + am->received + am->events;
}

static inline bool backoff_is_over(const am_t *am, const struct backoff *backoff)
{
    return am->polls - backoff->last >= backoff->patience;
}

/* wait.c. A waiting call starts with a zeroed wait, steps until it is satisfied, and ends it. */
struct wait {
    uint64_t deadline_ns; /* 0: none. Sleeps end by then. */
    bool without_handlers;
    bool background; /* the progress thread */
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
void ami_yield(am_t *am);
/* Waits as am_flush does, without its checks. */
void ami_flush(am_t *am);
bool ami_is_flushed(am_t *am);

/* watchdog.c */
void ami_watch(am_t *am, struct wait *wait);

/* sleep.c */
int ami_sleep_open(am_t *am);
int ami_sleep_watch(am_t *am, int fd);
void ami_sleep_close(am_t *am);
/* Sleeps until something may have happened, for timeout_ms at most. */
void ami_sleep(am_t *am, int timeout_ms);
/* From any thread: ends the current sleep, or the next. */
void ami_wake(am_t *am);
/* The first thing that a poll does after a sleep. */
void ami_disarm(am_t *am);

/* threads.c. These are for an am_t that has threads; the caller holds the lock once. */
int ami_threads_create(am_t *am);
int ami_threads_start(am_t *am);
void ami_threads_destroy(am_t *am); /* without the lock; accepts an am_t with no threads */
/* A wait has ended, so a follower may have to take over the polling. */
void ami_threads_hand_over(am_t *am);
void ami_threads_set_spinning(am_t *am, struct wait *wait, bool spinning);
/* Lets other threads in between two polls. */
void ami_threads_give_way(am_t *am, struct wait *wait, bool yield);
/* Sleeps if another thread is polling or on the descriptor. Returns whether it did. */
bool ami_threads_follow(am_t *am, int timeout_ms);
void ami_threads_release_for_sleep(am_t *am);
void ami_threads_acquire_after_sleep(am_t *am);
void ami_threads_before_poll(am_t *am);

#endif
