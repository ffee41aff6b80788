/* Puts, gets, signals, atomics, waits and locks. */
#include "tests/shmem/cases.h"

#include <sched.h>

enum { COUNT = 12, LARGE = 600000 };

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define TRANSFERS(T, N, name) \
    static void name##N(void) \
    { \
        static T there[COUNT]; \
        static uint64_t signal; \
        T own[4] = {(T)me, 10, 20, 30}, back[COUNT] = {0}; \
        shmem##N##_p(&there[0], 7, next); \
        shmem_put(&there[1], own, 2, next); \
        shmem_put_nbi(SHMEM_CTX_DEFAULT, &there[3], &own[2], 1, next); \
        shmem_iput(&there[4], &own[1], 2, 2, 2, next); \
        shmem_ibput(&there[7], own, 3, 2, 2, 2, next); \
        shmem_fence(); \
        shmem_put_signal(&there[5], &own[2], 1, &signal, 5, SHMEM_SIGNAL_SET, next); \
        shmem_fence(); \
        shmem_put_signal_nbi(&there[9], &own[1], 1, &signal, 2, SHMEM_SIGNAL_ADD, next); \
        CHECK(shmem_signal_wait_until(&signal, SHMEM_CMP_GT, 5) == 7); \
        T wanted[COUNT] = {7, (T)previous, 10, 20, 10, 20, 30, (T)previous, 10, 10, 20, 30}; \
        for (int i = 0; i < COUNT; i++) \
            CHECK(there[i] == wanted[i]); \
        shmem_barrier_all(); \
        back[0] = shmem_g(SHMEM_CTX_DEFAULT, (const T *)&there[1], next); \
        shmem_get(&back[1], &there[2], 2, next); \
        shmem_iget(&back[3], &there[0], 2, 6, 2, next); \
        shmem_ibget(&back[6], &there[5], 3, 5, 2, 2, next); \
        shmem_get_nbi(&back[11], &there[3], 1, next); \
        shmem_pe_quiet(&next, 1); \
        T fetched[COUNT] = {(T)me, 10, 20, 7, 0, 30, 20, 30, 0, 20, 30, 20}; \
        for (int i = 0; i < COUNT; i++) \
            CHECK(back[i] == fetched[i]); \
    }

#define COUNTS(T, N, name) \
    static void name##N(void) \
    { \
        static T word[2]; \
        T old[3]; \
        shmem_atomic_add(word, 5, next); \
        shmem_atomic_inc(SHMEM_CTX_DEFAULT, word, next); \
        shmem_fence(); \
        CHECK(shmem##N##_atomic_fetch_add(word, (T)-8, next) == 6); \
        CHECK(shmem_atomic_fetch_inc(word, next) == (T)-2); \
        CHECK(shmem_atomic_compare_swap(word, 0, 9, next) == (T)-1); \
        CHECK(shmem_atomic_compare_swap(word, (T)-1, 9, next) == (T)-1); \
        shmem_atomic_fetch_add_nbi(&old[0], word, 2, next); \
        shmem_quiet(); \
        shmem_atomic_fetch_inc_nbi(&old[1], word, next); \
        shmem_quiet(); \
        shmem_atomic_compare_swap_nbi(&old[2], word, 12, 13, next); \
        shmem_barrier_all(); \
        CHECK(old[0] == 9 && old[1] == 11 && old[2] == 12 && word[0] == 13 && word[1] == 0); \
    }

#define EXCHANGES(T, N, name) \
    static void name##N(void) \
    { \
        static T word[2]; \
        T old[2]; \
        shmem_atomic_set(word, (T)2.5, next); \
        shmem_quiet(); \
        CHECK(shmem##N##_atomic_fetch(word, next) == (T)2.5); \
        CHECK(shmem_atomic_swap(word, (T)-3, next) == (T)2.5); \
        shmem_atomic_fetch_nbi(&old[0], word, next); \
        shmem_quiet(); \
        shmem_atomic_swap_nbi(&old[1], word, 4, next); \
        shmem_barrier_all(); \
        CHECK(old[0] == (T)-3 && old[1] == (T)-3 && word[0] == 4 && word[1] == 0); \
    }

#define BITWISE(T, N, name) \
    static void name##N(void) \
    { \
        static T words[3] = {12, 12, 12}; \
        T old[3]; \
        shmem_atomic_and(&words[0], 14, next); \
        shmem_atomic_or(&words[1], 5, next); \
        shmem_atomic_xor(&words[2], 5, next); \
        shmem_quiet(); \
        CHECK(shmem##N##_atomic_fetch_and(&words[0], 7, next) == 12); \
        CHECK(shmem_atomic_fetch_or(&words[1], 3, next) == 13); \
        CHECK(shmem_atomic_fetch_xor(&words[2], 3, next) == 9); \
        shmem_atomic_fetch_and_nbi(&old[0], &words[0], 3, next); \
        shmem_atomic_fetch_or_nbi(&old[1], &words[1], 17, next); \
        shmem_atomic_fetch_xor_nbi(&old[2], &words[2], 3, next); \
        shmem_barrier_all(); \
        CHECK(old[0] == 4 && old[1] == 15 && old[2] == 10); \
        CHECK(words[0] == 0 && words[1] == 31 && words[2] == 9); \
    }

#define OLD_ATOMICS(T, N, name) \
    static void name##N(void) \
    { \
        static T word; \
        shmem_set(&word, 3, next); \
        shmem_fence(); \
        shmem_add(&word, 4, next); \
        shmem_inc(&word, next); \
        shmem_quiet(); \
        CHECK(shmem_fadd(&word, 2, next) == 8 && shmem_finc(&word, next) == 10); \
        CHECK(shmem_cswap(&word, 11, 1, next) == 11 && shmem_swap(&word, 6, next) == 1); \
        CHECK(shmem_fetch(&word, next) == 6); \
    }

#define WAITS(T, N, name) \
    static void name##N(void) \
    { \
        static T flags[3]; \
        const T values[] = {1, 9, (T)-1}; \
        const int without_last[] = {0, 0, 1}, only_first[] = {0, 1, 1}, none[] = {1, 1, 1}; \
        size_t at[3]; \
        CHECK(!shmem##N##_test(flags, SHMEM_CMP_NE, 0)); \
        CHECK(shmem_test_any(flags, 3, NULL, SHMEM_CMP_GT, 0) == SIZE_MAX); \
        shmem_sync_all(); \
        shmem_put(flags, ((T[]){1, 2, (T)-1}), 3, next); \
        shmem_wait(&flags[0], 0); \
        shmem_wait_until(&flags[2], SHMEM_CMP_EQ, (T)-1); \
        shmem_wait_until_all(flags, 3, without_last, SHMEM_CMP_GE, 1); \
        shmem_wait_until_all_vector(flags, 3, NULL, SHMEM_CMP_LE, values); \
        CHECK(shmem_test(&flags[2], SHMEM_CMP_LT, 1) == ((T)-1 < 1)); \
        CHECK(shmem_wait_until_any(flags, 3, NULL, SHMEM_CMP_EQ, 2) == 1); \
        CHECK(shmem_wait_until_any_vector(flags, 3, NULL, SHMEM_CMP_LT, values) == 1); \
        CHECK(shmem_wait_until_any(flags, 3, none, SHMEM_CMP_EQ, 7) == SIZE_MAX); \
        CHECK(shmem_wait_until_some(flags, 3, at, none, SHMEM_CMP_EQ, 7) == 0); \
        CHECK(shmem_wait_until_some_vector(flags, 3, at, NULL, SHMEM_CMP_EQ, values) == 2); \
        CHECK(at[0] == 0 && at[1] == 2); \
        CHECK(!shmem_test_all(flags, 3, NULL, SHMEM_CMP_EQ, 1)); \
        CHECK(shmem_test_all(flags, 3, only_first, SHMEM_CMP_EQ, 1)); \
        CHECK(!shmem_test_all_vector(flags, 3, NULL, SHMEM_CMP_EQ, values)); \
        CHECK(shmem_test_any_vector(flags, 3, NULL, SHMEM_CMP_NE, values) == 1); \
        CHECK(shmem_test_some(flags, 3, at, NULL, SHMEM_CMP_NE, 1) == 2 && at[0] == 1); \
        CHECK(shmem_test_some_vector(flags, 3, at, only_first, SHMEM_CMP_GT, values) == 0); \
    }

#define SIZED(bits) \
    static void sized##bits(void) \
    { \
        enum { SIZE = (bits) / 8 }; \
        static _Alignas(16) char there[8 * SIZE]; \
        static uint64_t signal; \
        char own[3 * SIZE], back[4 * SIZE] = {0}; \
        for (int i = 0; i < 3 * SIZE; i++) \
            own[i] = (char)(i + 1); \
        shmem_put##bits(there, own, 1, next); \
        shmem_iput##bits(there + SIZE, own + SIZE, 2, 1, 2, next); \
        shmem_ibput##bits(there + 4 * SIZE, own, 2, 2, 2, 1, next); \
        shmem_put##bits##_signal(there + 6 * SIZE, own + 2 * SIZE, 1, &signal, 1, \
                                 SHMEM_SIGNAL_ADD, next); \
        shmem_barrier_all(); \
        CHECK(signal == 1 && !there[2 * SIZE] && !there[7 * SIZE]); \
        CHECK(memcmp(there + 4 * SIZE, own, sizeof own) == 0); \
        shmem_get##bits(back, there, 1, next); \
        shmem_iget##bits(back + SIZE, there + SIZE, 1, 2, 2, next); \
        CHECK(memcmp(back, own, sizeof own) == 0 && !back[3 * SIZE]); \
    }
#define RUN_SIZED(bits) sized##bits();
/* NOLINTEND(bugprone-macro-parentheses) */

EACH_RMA(TRANSFERS, transfers)
EACH_BITS(SIZED)
EACH_AMO(COUNTS, counts)
EACH_EXTENDED_AMO(EXCHANGES, exchanges)
EACH_BITWISE_AMO(BITWISE, bitwise)
EACH_SIGNED(OLD_ATOMICS, old_atomics)
EACH_SYNC(WAITS, waits)
/* clang-format on */

static void puts_and_gets_on_every_type(void)
{
    EACH_RMA(RUN_TYPED, transfers)
    EACH_BITS(RUN_SIZED)
}

static void atomics_on_every_type(void)
{
    EACH_AMO(RUN_TYPED, counts)
    EACH_EXTENDED_AMO(RUN_TYPED, exchanges)
    EACH_BITWISE_AMO(RUN_TYPED, bitwise)
    EACH_SIGNED(RUN_TYPED, old_atomics)
}

static void waits_and_tests_on_every_type(void)
{
    EACH_SYNC(RUN_TYPED, waits)
}

static void any_passes_no_variable_over(void)
{
    static int flags[4] = {1, 1, 1, 1};
    unsigned seen = 0;
    for (int i = 0; i < 200; i++)
        seen |= 1U << shmem_int_test_any(flags, 4, NULL, SHMEM_CMP_EQ, 1);
    CHECK(seen == 15);
}

/* Small and large puts take different ways, and each source is overwritten at once. */
static void fenced_puts_of_any_size_match_a_model(void)
{
    static uint64_t signal;
    char *there = shmem_calloc(LARGE, 1), *model = calloc(3, LARGE);
    char *source = model + LARGE, *back = source + LARGE;
    uint64_t state = 1;
    CHECK(there && model);
    for (uint64_t round = 1; round <= 10; round++) {
        for (int i = 0; i < 8; i++) {
            size_t size = draw(&state, (uint64_t[]){16, 9000, LARGE - 64}[draw(&state, 3)]);
            size_t offset = draw(&state, 64);
            memset(source, (int)draw(&state, 256), size);
            memcpy(model + offset, source, size);
            if (i < 7)
                shmem_putmem(there + offset, source, size, next);
            else
                shmem_putmem_signal(there + offset, source, size, &signal, round, SHMEM_SIGNAL_SET,
                                    next);
            memset(source, 0, size);
            shmem_fence();
        }
        shmem_signal_wait_until(&signal, SHMEM_CMP_EQ, round);
        CHECK(memcmp(there, model, LARGE) == 0);
        shmem_barrier_all();
        shmem_getmem_nbi(back, there, LARGE / 2, previous);
        shmem_getmem(back + LARGE / 2, there + LARGE / 2, LARGE / 2, previous);
        shmem_barrier_all();
        CHECK(memcmp(back, model, LARGE) == 0);
    }
    shmem_free(there);
    free(model);
}

static void a_session_loses_no_update(void)
{
    enum { UPDATES = 20000 };
    static long sum;
    static uint64_t signal;
    shmem_ctx_t ctx;
    CHECK(shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    shmem_ctx_session_start(ctx, SHMEM_CTX_SESSION_BATCH, &(shmem_ctx_session_config_t){UPDATES},
                            SHMEM_CTX_SESSION_TOTAL_OPS);
    for (int i = 0; i < UPDATES; i++) {
        shmem_atomic_add(ctx, &sum, 2L, 0);
        shmem_signal_add(ctx, &signal, 1, next);
    }
    shmem_ctx_session_stop(ctx);
    shmem_ctx_destroy(ctx);
    shmem_sync_all();
    CHECK(shmem_signal_fetch(&signal) == UPDATES && shmem_g(&sum, 0) == 2L * UPDATES * pes);
    shmem_sync_all();
    shmem_signal_set(&signal, 3, next);
    shmem_signal_wait_until(&signal, SHMEM_CMP_EQ, 3);
}

static void a_lock_admits_one_pe(void)
{
    static long lock, count;
    for (int i = 0; i < 100; i++) {
        if (i % 2)
            shmem_set_lock(&lock);
        else
            while (shmem_test_lock(&lock))
                continue;
        shmem_p(&count, shmem_g(&count, 0) + 1, 0);
        shmem_clear_lock(&lock);
    }
    shmem_barrier_all();
    CHECK(lock == 0 && shmem_g(&count, 0) == 100L * pes);
}

/* PE 0 makes no call from its put until PE 1 has finished with its memory. */
static void a_pe_that_only_spins_is_served(void)
{
    static volatile long go, done;
    static long word = 40;
    char *large = shmem_calloc(LARGE, 1), *own = calloc(1, LARGE);
    CHECK(large && own);
    if (me == 0 && pes > 1) {
        shmem_long_p((long *)&go, 1, 1);
        while (!done)
            sched_yield();
        CHECK(word == 42 && large[LARGE - 1] == 5);
    } else if (me == 1) {
        while (!go)
            sched_yield();
        CHECK(shmem_atomic_fetch_add(&word, 2L, 0) == 40 && shmem_g(&word, 0) == 42);
        shmem_getmem(own, large, LARGE, 0);
        own[LARGE - 1] += 5;
        shmem_putmem(large, own, LARGE, 0);
        shmem_quiet();
        shmem_long_p((long *)&done, 1, 0);
    }
    shmem_free(large);
    free(own);
}

static void constants_and_empty_ranges_can_be_read(void)
{
    static const long constant = 77;
    CHECK(shmem_g(&constant, next) == 77);
    shmem_putmem(NULL, NULL, 0, next);
    shmem_getmem(NULL, NULL, 0, next);
    shmem_long_iput(NULL, NULL, 1, 1, 0, next);
}

const struct shmem_case access_cases[] = {
    CASE(puts_and_gets_on_every_type),
    CASE(atomics_on_every_type),
    CASE(waits_and_tests_on_every_type),
    CASE(any_passes_no_variable_over),
    CASE(fenced_puts_of_any_size_match_a_model),
    CASE(a_session_loses_no_update),
    CASE(a_lock_admits_one_pe),
    CASE(a_pe_that_only_spins_is_served),
    CASE(constants_and_empty_ranges_can_be_read),
    {NULL, NULL},
};
