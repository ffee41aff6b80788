/* Cases that end the job, or that need a job of their own. */
#include "tests/shmem/cases.h"

#include <signal.h>
#include <unistd.h>

static long words[SHMEM_SYNC_SIZE];

static void put_to_the_stack(void)
{
    long local = 0;
    shmem_long_p(&local, 1, next);
}

static void get_past_the_end(void)
{
    shmem_long_get(words, words, SIZE_MAX / 4, next);
}

static void stride_past_the_end(void)
{
    shmem_long_iput(words, words, (ptrdiff_t)1 << 40, 1, 2, next);
}

static void add_on_a_missing_pe(void)
{
    shmem_long_atomic_add(words, 1, pes);
}

static void put_outside_the_team(void)
{
    shmem_team_t alone, all;
    shmem_ctx_t ctx;
    shmem_team_split_2d(SHMEM_TEAM_WORLD, 1, NULL, 0, &alone, NULL, 0, &all);
    shmem_team_create_ctx(alone, 0, &ctx);
    shmem_ctx_long_put(ctx, words, words, 1, 1);
}

static void add_misaligned(void)
{
    shmem_long_atomic_fetch_add((long *)(void *)((char *)words + 4), 1, next);
}

static void wait_on_the_stack(void)
{
    long local = 0;
    shmem_long_wait_until(&local, SHMEM_CMP_NE, 0);
}

static void reduce_into_the_stack(void)
{
    long local;
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, &local, words, 1);
}

static void free_twice(void)
{
    void *block = shmem_malloc(8);
    shmem_free(block);
    shmem_free(block);
}

static void allocate_different_sizes(void)
{
    shmem_malloc(8 + (size_t)me);
}

static void clear_a_free_lock(void)
{
    shmem_clear_lock(words);
}

static void name_too_large_a_set(void)
{
    shmem_barrier(0, 1, pes, words);
}

static void put_after_finalize(void)
{
    shmem_finalize();
    shmem_long_p(words, 1, 0);
}

static void wait_for_a_dead_pe(void)
{
    if (me == 1)
        raise(SIGKILL);
    shmem_long_wait_until(words, SHMEM_CMP_NE, 0);
}

static void compute_while_a_pe_dies(void)
{
    if (me == 1)
        raise(SIGKILL);
    for (;;)
        pause();
}

static void say_goodbye(void)
{
    printf("exit handler\n");
}

static void exit_globally(void)
{
    printf("buffered by PE %d\n", me);
    shmem_barrier_all();
    if (me == 1 && atexit(say_goodbye) == 0)
        shmem_global_exit(42);
    for (;;)
        pause();
}

static void exit_without_finalize(void)
{
    shmem_long_p(words, 1, next);
    exit(0);
}

/* For SHMEM_SYMMETRIC_SIZE=20.5M. */
static void fill_the_heap(void)
{
    size_t size = (size_t)41 << 19;
    void *small = shmem_malloc(100), *rest = shmem_malloc(size - 100);
    CHECK(small && rest && !shmem_malloc(1) && !shmem_realloc(small, 101));
    shmem_free(small);
    shmem_free(rest);
    CHECK(!shmem_malloc(size + 1) && shmem_malloc(size));
}

const struct shmem_case misuses[] = {
    CASE(put_to_the_stack),
    CASE(get_past_the_end),
    CASE(stride_past_the_end),
    CASE(add_on_a_missing_pe),
    CASE(put_outside_the_team),
    CASE(add_misaligned),
    CASE(wait_on_the_stack),
    CASE(reduce_into_the_stack),
    CASE(free_twice),
    CASE(allocate_different_sizes),
    CASE(clear_a_free_lock),
    CASE(name_too_large_a_set),
    CASE(put_after_finalize),
    CASE(wait_for_a_dead_pe),
    CASE(compute_while_a_pe_dies),
    CASE(exit_globally),
    CASE(exit_without_finalize),
    CASE(fill_the_heap),
    {NULL, NULL},
};
