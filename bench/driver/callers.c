/* The threads that make remote calls. */
#include "bench/driver/workloads.h"
#include "cli/report.h"

#include <pthread.h>
#include <string.h>

struct caller {
    struct trial *trial;
    caller_t *call;
    pthread_barrier_t *start;
    int index;
    uint64_t calls;
    uint64_t sum;
    pthread_t thread;
};

static void *run_caller(void *argument)
{
    struct caller *caller = argument;
    pthread_barrier_wait(caller->start);
    caller->sum = caller->call(caller->trial, caller->index, caller->calls);
    return NULL;
}

void run_callers(struct trial *trial, caller_t *caller, uint64_t calls)
{
    int threads = trial->test->threads;
    struct caller callers[CALLERS_MAX];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, (unsigned)threads);
    for (int i = 0; i < threads; i++) {
        callers[i] = (struct caller){
            .trial = trial, .call = caller, .start = &start, .index = i, .calls = calls};
        int error = pthread_create(&callers[i].thread, NULL, run_caller, &callers[i]);
        if (error)
            die("cannot start a thread: %s", strerror(error));
    }
    for (int i = 0; i < threads; i++) {
        pthread_join(callers[i].thread, NULL);
        trial->sum += callers[i].sum;
    }
    pthread_barrier_destroy(&start);
}
