/* usage: pes [--threads] [CASE]   Runs one case or misuse, or else every case. */
#include "tests/shmem/cases.h"

int me, pes, next, previous;

void fail(const char *file, int line, const char *condition, const char *function)
{
    fprintf(stderr, "PE %d: %s:%d: in %s: %s is false\n", me, file, line, function, condition);
    shmem_global_exit(2);
}

uint64_t draw(uint64_t *state, uint64_t bound)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (*state >> 24) % bound;
}

static int run(const struct shmem_case *cases, const char *wanted)
{
    int count = 0;
    for (; cases->name; cases++) {
        if (wanted && strcmp(wanted, cases->name) != 0)
            continue;
        cases->run();
        shmem_barrier_all();
        count++;
    }
    return count;
}

int main(int argc, char **argv)
{
    bool threads = argc > 1 && strcmp(argv[1], "--threads") == 0;
    const char *wanted = argv[argc > 1 ? 1 + threads : 1];
    int level = threads ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SINGLE, provided = -1;
    CHECK(shmem_init_thread(level, &provided) == 0 && provided == level);
    me = shmem_my_pe();
    pes = shmem_n_pes();
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
    int count = run(access_cases, wanted) + run(collective_cases, wanted) +
                run(runtime_cases, wanted) + (wanted ? run(misuses, wanted) : 0);
    CHECK(count > 0);
    shmem_finalize();
    if (me == 0)
        printf("%d cases passed\n", count);
    return 0;
}
