/* Set-up, memory, threads, the extension and the profiling interface. */
#include "tests/shmem/cases.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

static void the_library_describes_itself(void)
{
    int major, minor, initialized, local;
    char name[SHMEM_MAX_NAME_LEN];
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    shmem_query_initialized(&initialized);
    CHECK(major == 1 && minor == 6 && strcmp(name, SHMEM_VENDOR_STRING) == 0 && initialized);
    CHECK(_my_pe() == me && _num_pes() == pes);
    CHECK(shmem_pe_accessible(next) && !shmem_pe_accessible(pes) && !shmem_pe_accessible(-1));
    CHECK(shmem_addr_accessible(&me, next) && !shmem_addr_accessible(&local, next));
}

static void neighbours_have_pointers_to_variables_and_the_heap(void)
{
    am_rank_info_t info;
    int *heap = shmem_malloc(sizeof *heap);
    *heap = me;
    shmem_barrier_all();
    CHECK(am_rank_info(shmemx_am(), next, &info) >= 0);
    bool is_near = next == me || strcmp(info.route, "shm") == 0;
    const int *variable = shmem_ptr(&me, next), *block = shmem_ptr(heap, next);
    CHECK(is_near ? variable && block && *variable == next && *block == next : !variable && !block);
    CHECK((shmem_team_translate_pe(SHMEM_TEAM_WORLD, next, SHMEM_TEAM_SHARED) >= 0) == is_near);
    CHECK(shmem_ptr(heap, me) == heap && !shmem_ptr(&info, next));
    shmem_free(heap);
}

static bool is_all(const char *block, size_t size, char byte)
{
    return size == 0 || (block[0] == byte && memcmp(block, block + 1, size - 1) == 0);
}

/* Each block is filled by another PE, so it must be symmetric and overlap no other. */
static void random_allocations_keep_their_bytes(void)
{
    enum { SLOTS = 16 };
    char *blocks[SLOTS] = {0}, *filler = malloc(6 * MIB);
    size_t sizes[SLOTS] = {0};
    uint64_t state = 2;
    CHECK(filler);
    for (int turn = 0; turn < 80; turn++) {
        size_t slot = draw(&state, SLOTS), alignment = (size_t)8 << draw(&state, 20);
        size_t size = 1 + draw(&state, turn % 16 ? 5000 : 6 * MIB);
        CHECK(is_all(blocks[slot], sizes[slot], (char)slot));
        if (turn % 4 == 0) {
            blocks[slot] = shmem_realloc(blocks[slot], size);
            CHECK(is_all(blocks[slot], size < sizes[slot] ? size : sizes[slot], (char)slot));
        } else {
            (turn % 2 ? shmem_free : shfree)(blocks[slot]);
            blocks[slot] = turn % 4 == 1 ? shmem_align(alignment, size)
                           : turn % 4 == 2
                               ? shmem_calloc(size, 1)
                               : shmem_malloc_with_hints(size, SHMEM_MALLOC_SIGNAL_REMOTE);
            CHECK(turn % 4 != 1 || (uintptr_t)blocks[slot] % alignment == 0);
            CHECK(turn % 4 != 2 || is_all(blocks[slot], size, 0));
        }
        CHECK(blocks[slot]);
        shmem_sync_all();
        shmem_putmem(blocks[slot], memset(filler, (int)slot, size), sizes[slot] = size, next);
        shmem_barrier_all();
    }
    for (int slot = 0; slot < SLOTS; slot++)
        CHECK(!shrealloc(blocks[slot], 0));
    CHECK(!shmem_malloc(0) && !shmalloc(SIZE_MAX) && !shmem_calloc(SIZE_MAX / 2, 4));
    free(filler);
}

static void a_child_has_variables_of_its_own(void)
{
    static int variable = 1;
    pid_t child = fork();
    if (child == 0)
        _exit(variable++ == 1 ? 0 : 1);
    int status;
    variable += 10;
    CHECK(waitpid(child, &status, 0) == child && status == 0 && variable == 11);
}

enum { THREADS = 3, TURNS = 300 };

static void *count_and_reduce(void *argument)
{
    static long counts[THREADS], values[THREADS], sums[THREADS];
    static _Atomic int numbered;
    shmem_team_t *teams = argument;
    int thread = numbered++;
    shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
    CHECK(thread < 2 || shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx) == 0);
    for (long i = 1; i <= TURNS; i++) {
        long got = 0;
        shmem_atomic_inc(ctx, &counts[thread], next);
        shmem_ctx_quiet(ctx);
        shmem_get_nbi(ctx, &got, &counts[thread], 1, next);
        shmem_ctx_quiet(ctx);
        CHECK(got == i);
        values[thread] = i + thread;
        if (i % 20 == 0)
            CHECK(shmem_sum_reduce(teams[thread], &sums[thread], &values[thread], 1) == 0 &&
                  sums[thread] == (i + thread) * pes);
    }
    return NULL;
}

static void threads_share_contexts_and_use_teams_at_once(void)
{
    int level;
    shmem_query_thread(&level);
    if (level != SHMEM_THREAD_MULTIPLE)
        return;
    shmem_team_t teams[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes, NULL, 0, &teams[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, count_and_reduce, teams) == 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void note_source(am_t *am, const am_msg_t *msg, void *word)
{
    (void)am;
    *(_Atomic int *)word = msg->source;
}

static void active_messages_run_beside_openshmem(void)
{
    static int source = -1;
    am_id_t id;
    CHECK(am_register(shmemx_am(), "note", note_source, &source, &id) == AM_OK);
    CHECK(am_send(shmemx_am(), next, id, NULL, 0, 0) == AM_OK);
    shmem_int_wait_until(&source, SHMEM_CMP_EQ, previous);
}

static _Atomic int intercepted;

void shmem_sync_all(void)
{
    intercepted++;
    pshmem_sync_all();
}

static void a_profiler_sees_only_the_programs_calls(void)
{
    intercepted = 0;
    shmem_pcontrol(1);
    shmem_sync_all();
    shmem_free(shmem_malloc(1));
    shmem_barrier_all();
    CHECK(intercepted == 1);
}

static void the_library_can_be_initialised_again(void)
{
    static int kept = 5;
    int initialized;
    shmem_init();
    shmem_int_atomic_inc(&kept, next);
    shmem_finalize();
    CHECK(kept == 6 && shmem_n_pes() == pes);
    shmem_finalize();
    shmem_query_initialized(&initialized);
    CHECK(!initialized && !shmemx_am() && kept == 6);
    start_pes(0);
    shmem_int_atomic_inc(&kept, next);
    shmem_barrier_all();
    CHECK(kept == 7);
}

const struct shmem_case runtime_cases[] = {
    CASE(the_library_describes_itself),
    CASE(neighbours_have_pointers_to_variables_and_the_heap),
    CASE(random_allocations_keep_their_bytes),
    CASE(a_child_has_variables_of_its_own),
    CASE(threads_share_contexts_and_use_teams_at_once),
    CASE(active_messages_run_beside_openshmem),
    CASE(a_profiler_sees_only_the_programs_calls),
    CASE(the_library_can_be_initialised_again),
    {NULL, NULL},
};
