/* What the threads on one am_t share. */
#ifndef AM_PROGRESS_THREADS_H
#define AM_PROGRESS_THREADS_H

#include "am/progress/progress.h"

#include <pthread.h>

struct threads {
    pthread_mutex_t lock;
    _Atomic uintptr_t holder;
    unsigned depth;            /* handlers call in */
    struct bias *held_by_bias; /* NULL if the holder has the mutex */
    struct bias *biases;       /* one for each thread that ever had it */
    uintptr_t last_holder;
    unsigned streak; /* its turns in a row */
    bool may_bias;
    pthread_cond_t changed;
    _Atomic unsigned callers; /* at the door; waiting threads let them go first */
    unsigned spinners, followers;
    uint64_t announced; /* the activity that sleepers know of */
    pthread_t progress;
    bool running, stopping;
};

#endif
