/* Teams, and collectives on teams and on active sets. */
#include "tests/shmem/cases.h"

enum { PES_MAX = 5, ROOM = 6 * PES_MAX };

static shmem_team_t team; /* the world, backwards */
static int rank;
static int first, log_stride, members; /* the active set */
static long sync_words[SHMEM_SYNC_SIZE];

#define SET first, log_stride, members

static int sum_to(int n)
{
    return n * (n + 1) / 2;
}

static int factorial(int n)
{
    return n > 1 ? n * factorial(n - 1) : 1;
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define MOVES(T, N, name) \
    static void name##N(void) \
    { \
        static T in[ROOM], out[ROOM]; \
        for (int i = 0; i < ROOM; i++) \
            in[i] = (T)(rank * 20 + i); \
        CHECK(shmem##N##_broadcast(team, out, in, 2, pes - 1) == 0); \
        CHECK(out[1] == (T)((pes - 1) * 20 + 1) && out[2] == 0); \
        CHECK(shmem_fcollect(team, out, in, 2) == 0); \
        for (int i = 0; i < 2 * pes; i++) \
            CHECK((int)out[i] == i / 2 * 20 + i % 2); \
        CHECK(shmem_collect(team, out, in, (size_t)rank) == 0); \
        for (int from = 1; from < pes; from++) \
            CHECK(out[sum_to(from) - 1] == (T)(from * 21 - 1)); \
        CHECK(shmem_alltoall(team, out, in, 2) == 0); \
        for (int i = 0; i < 2 * pes; i++) \
            CHECK((int)out[i] == i / 2 * 20 + rank * 2 + i % 2); \
        CHECK(shmem_alltoalls(team, out, in, 3, 2, 2) == 0); \
        for (int i = 0; i < 2 * pes; i++) \
            CHECK((int)out[3 * i] == i / 2 * 20 + (rank * 2 + i % 2) * 2); \
    }

#define ARITHMETIC(T, N, name) \
    static void name##N(void) \
    { \
        static T in[2], out[2]; \
        in[0] = in[1] = (T)(rank + 1); \
        CHECK(shmem##N##_sum_reduce(team, out, in, 2) == 0 && out[1] == (T)sum_to(pes)); \
        CHECK(shmem_prod_reduce(team, out, in, 2) == 0 && out[1] == (T)factorial(pes)); \
        CHECK(shmem_sum_exscan(team, out, in, 2) == 0 && out[1] == (T)sum_to(rank)); \
        CHECK(shmem_sum_inscan(team, out, in, 2) == 0 && out[1] == (T)sum_to(rank + 1)); \
        CHECK(shmem_sum_inscan(team, in, in, 1) == 0 && in[0] == out[0]); \
        CHECK(shmem_sum_exscan(team, &in[1], &in[1], 1) == 0 && in[1] == (T)sum_to(rank)); \
    }

#define ORDERED(T, N, name) \
    static void name##N(void) \
    { \
        static T in, out; \
        in = rank ? (T)rank : (T)-1; \
        bool is_signed = (T)-1 < 1; \
        CHECK(shmem##N##_min_reduce(team, &out, &in, 1) == 0); \
        CHECK(out == (is_signed || pes == 1 ? (T)-1 : 1)); \
        CHECK(shmem_max_reduce(team, &in, &in, 1) == 0); \
        CHECK(in == (is_signed && pes > 1 ? (T)(pes - 1) : (T)-1)); \
    }

#define BITWISE(T, N, name) \
    static void name##N(void) \
    { \
        static T in, out; \
        in = (T)(64 | 1 << rank); \
        int all = (1 << pes) - 1; \
        CHECK(shmem##N##_and_reduce(team, &out, &in, 1) == 0 && out == (T)(64 + (pes == 1))); \
        CHECK(shmem_or_reduce(team, &out, &in, 1) == 0 && out == (T)(64 | all)); \
        CHECK(shmem_xor_reduce(team, &out, &in, 1) == 0 && out == (T)(pes % 2 * 64 | all)); \
    }

/* In place, and with fewer elements than some sets have members. */
#define TO_ALL(T, N, op, value, wanted) \
    { \
        static T data[3], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE]; \
        data[0] = data[1] = data[2] = (T)(value); \
        shmem##N##op##_to_all(data, data, 2, SET, work, sync_words); \
        CHECK(data[0] == (T)(wanted) && data[1] == (T)(wanted) && data[2] == (T)(value)); \
    }
#define OLD_ARITHMETIC(T, N, unused) \
    TO_ALL(T, N, _sum, rank + 1, sum_to(members)) TO_ALL(T, N, _prod, rank + 1, factorial(members))
#define OLD_ORDERED(T, N, unused) \
    TO_ALL(T, N, _min, rank - 1, -1) TO_ALL(T, N, _max, rank - 1, members - 2)
#define OLD_BITWISE(T, N, unused) \
    TO_ALL(T, N, _and, 64 | rank, 64) TO_ALL(T, N, _or, 1 << rank | 1, (1 << members) - 1) \
    TO_ALL(T, N, _xor, 3 << rank, 1 << members | 1)

#define OLD_MOVES(bits) \
    { \
        static int##bits##_t in[ROOM], out[ROOM]; \
        for (int i = 0; i < ROOM; i++) \
            in[i] = rank * 100 + i, out[i] = -1; \
        shmem_broadcast##bits(out, in, 2, members - 1, SET, sync_words); \
        CHECK(out[1] == (rank == members - 1 ? -1 : (members - 1) * 100 + 1) && out[2] == -1); \
        shmem_fcollect##bits(out, in, 2, SET, sync_words); \
        for (int i = 0; i < 2 * members; i++) \
            CHECK(out[i] == i / 2 * 100 + i % 2); \
        shmem_collect##bits(out, in, (size_t)rank, SET, sync_words); \
        for (int from = 1; from < members; from++) \
            CHECK(out[sum_to(from) - 1] == from * 101 - 1); \
        shmem_alltoall##bits(out, in, 2, SET, sync_words); \
        for (int i = 0; i < 2 * members; i++) \
            CHECK(out[i] == i / 2 * 100 + rank * 2 + i % 2); \
        shmem_alltoalls##bits(out, in, 3, 2, 2, SET, sync_words); \
        for (int i = 0; i < 2 * members; i++) \
            CHECK(out[3 * i] == i / 2 * 100 + (rank * 2 + i % 2) * 2); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

EACH_RMA(MOVES, moves)
EACH_ARITHMETIC(ARITHMETIC, arithmetic)
EACH_RMA(ORDERED, ordered)
EACH_BITWISE(BITWISE, bitwise)
/* clang-format on */

static void team_collectives_on_every_type(void)
{
    CHECK(pes <= PES_MAX);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes, NULL, 0, &team) == 0);
    rank = shmem_team_my_pe(team);
    CHECK(rank == pes - 1 - me);
    EACH_RMA(RUN_TYPED, moves)
    EACH_ARITHMETIC(RUN_TYPED, arithmetic)
    EACH_RMA(RUN_TYPED, ordered)
    EACH_BITWISE(RUN_TYPED, bitwise)
    static char text[8];
    CHECK(shmem_broadcastmem(team, text, rank ? "no" : "yes", 4, 0) == 0);
    CHECK(strcmp(text, "yes") == 0 && shmem_sync(team) == 0);
    shmem_team_destroy(team);
}

static void run_on_set(void)
{
    static int passed;
    rank = (me - first) >> log_stride;
    EACH_OLD_BITS(OLD_MOVES)
    EACH_OLD_ARITHMETIC(OLD_ARITHMETIC, )
    EACH_OLD_ORDERED(OLD_ORDERED, )
    EACH_OLD_BITWISE(OLD_BITWISE, )
    for (int i = 1; i <= 5; i++) {
        shmem_int_p(&passed, i, first + ((rank + 1) % members << log_stride));
        shmem_barrier(SET, sync_words);
        CHECK(passed == i);
        shmem_sync(SET, sync_words);
    }
}

static void active_set_collectives_on_every_type(void)
{
    const int sets[][3] = {{0, 0, pes}, {pes > 1, 0, pes - (pes > 1)}, {0, 1, (pes + 1) / 2}};
    for (int i = 0; i < 3; i++) {
        first = sets[i][0], log_stride = sets[i][1], members = sets[i][2];
        if (me >= first && (me - first) % (1 << log_stride) == 0)
            run_on_set();
        shmem_barrier_all();
        for (int word = 0; word < SHMEM_SYNC_SIZE; word++)
            CHECK(sync_words[word] == SHMEM_SYNC_VALUE);
        shmem_barrier_all();
    }
}

static void teams_number_their_members_and_contexts(void)
{
    static int word = -1;
    shmem_team_t row, column, none, owner;
    shmem_team_config_t config = {3};
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, &config, SHMEM_TEAM_NUM_CONTEXTS, &row, NULL, 0,
                              &column) == 0);
    CHECK(shmem_team_my_pe(row) == me % 2 && shmem_team_my_pe(column) == me / 2);
    CHECK(shmem_team_n_pes(column) == (pes + 1 - me % 2) / 2);
    CHECK(shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 &&
          config.num_contexts == 0);
    CHECK(shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0 &&
          config.num_contexts == 3);
    CHECK(shmem_team_translate_pe(row, 0, SHMEM_TEAM_WORLD) == me - me % 2);
    CHECK(shmem_team_translate_pe(row, 0, column) == (me % 2 ? -1 : me / 2));
    CHECK(shmem_team_ptr(column, &word, me / 2) == &word);

    shmem_ctx_t ctx;
    CHECK(shmem_team_create_ctx(column, 0, &ctx) == 0);
    CHECK(shmem_ctx_get_team(ctx, &owner) == 0 && owner == column);
    if (me < 2)
        shmem_p(ctx, &word, me, shmem_team_n_pes(column) - 1);
    shmem_team_destroy(column); /* which completes the put */
    shmem_sync_all();
    CHECK(word == (me + 2 >= pes ? me % 2 : -1));

    CHECK(shmem_team_split_strided(row, 0, 1, 3, NULL, 0, &none) != 0 && !none);
    CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 0, 1, NULL, 0, &none) == 0);
    CHECK(shmem_team_n_pes(none) == (me ? -1 : 1));
    CHECK(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
    shmem_team_destroy(row); /* the other is left to shmem_finalize */
}

const struct shmem_case collective_cases[] = {
    CASE(team_collectives_on_every_type),
    CASE(active_set_collectives_on_every_type),
    CASE(teams_number_their_members_and_contexts),
    {NULL, NULL},
};
