/*
 * OpenSHMEM's routines. shmem.h and pshmem.h each include this, with an AM_SHMEM_NAME of their own.
 * In the families, T is a type and N its name.
 */
/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier): types, and given names */
#define AM_SHMEM_CALL(type, name, ...) AM_SHMEM_API type AM_SHMEM_NAME(name)(__VA_ARGS__);
/* A routine on the default context, and its twin that takes a context. */
#define AM_SHMEM_PAIR(type, tail, ...) \
    AM_SHMEM_CALL(type, shmem##tail, __VA_ARGS__) \
    AM_SHMEM_CALL(type, shmem_ctx##tail, shmem_ctx_t ctx, __VA_ARGS__)

/* ---- Set-up and queries ---- */

AM_SHMEM_CALL(void, shmem_init, void)
AM_SHMEM_CALL(int, shmem_init_thread, int requested, int *provided)
AM_SHMEM_CALL(void, shmem_finalize, void)
AM_SHMEM_CALL(AM_SHMEM_NORETURN void, shmem_global_exit, int status)
AM_SHMEM_CALL(void, shmem_query_initialized, int *initialized)
AM_SHMEM_CALL(void, shmem_query_thread, int *provided)
AM_SHMEM_CALL(int, shmem_my_pe, void)
AM_SHMEM_CALL(int, shmem_n_pes, void)
AM_SHMEM_CALL(int, shmem_pe_accessible, int pe)
AM_SHMEM_CALL(int, shmem_addr_accessible, const void *addr, int pe)
AM_SHMEM_CALL(void *, shmem_ptr, const void *dest, int pe)
AM_SHMEM_CALL(void, shmem_info_get_version, int *major_version, int *minor_version)
AM_SHMEM_CALL(void, shmem_info_get_name, char *name)
AM_SHMEM_CALL(void, shmem_pcontrol, int level, ...)

/* ---- The symmetric heap ---- */

AM_SHMEM_CALL(void *, shmem_malloc, size_t size)
AM_SHMEM_CALL(void *, shmem_malloc_with_hints, size_t size, long hints)
AM_SHMEM_CALL(void *, shmem_calloc, size_t count, size_t size)
AM_SHMEM_CALL(void *, shmem_align, size_t alignment, size_t size)
AM_SHMEM_CALL(void *, shmem_realloc, void *ptr, size_t size)
AM_SHMEM_CALL(void, shmem_free, void *ptr)

/* ---- Teams and contexts ---- */

AM_SHMEM_CALL(int, shmem_team_my_pe, shmem_team_t team)
AM_SHMEM_CALL(int, shmem_team_n_pes, shmem_team_t team)
AM_SHMEM_CALL(int, shmem_team_get_config, shmem_team_t team, long config_mask,
              shmem_team_config_t *config)
AM_SHMEM_CALL(int, shmem_team_translate_pe, shmem_team_t src_team, int src_pe,
              shmem_team_t dest_team)
AM_SHMEM_CALL(int, shmem_team_split_strided, shmem_team_t parent_team, int start, int stride,
              int size, const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
AM_SHMEM_CALL(int, shmem_team_split_2d, shmem_team_t parent_team, int xrange,
              const shmem_team_config_t *xaxis_config, long xaxis_mask, shmem_team_t *xaxis_team,
              const shmem_team_config_t *yaxis_config, long yaxis_mask, shmem_team_t *yaxis_team)
AM_SHMEM_CALL(void, shmem_team_destroy, shmem_team_t team)
AM_SHMEM_CALL(void *, shmem_team_ptr, shmem_team_t team, const void *dest, int pe)
AM_SHMEM_CALL(int, shmem_team_create_ctx, shmem_team_t team, long options, shmem_ctx_t *ctx)
AM_SHMEM_CALL(int, shmem_ctx_create, long options, shmem_ctx_t *ctx)
AM_SHMEM_CALL(void, shmem_ctx_destroy, shmem_ctx_t ctx)
AM_SHMEM_CALL(int, shmem_ctx_get_team, shmem_ctx_t ctx, shmem_team_t *team)
AM_SHMEM_CALL(void, shmem_ctx_session_start, shmem_ctx_t ctx, long options,
              const shmem_ctx_session_config_t *config, long config_mask)
AM_SHMEM_CALL(void, shmem_ctx_session_stop, shmem_ctx_t ctx)

/* ---- Puts, gets and signals ---- */

#define AM_SHMEM_CONTIGUOUS(T, put, get) \
    AM_SHMEM_PAIR(void, put, T *dest, const T *source, size_t nelems, int pe) \
    AM_SHMEM_PAIR(void, put##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    AM_SHMEM_PAIR(void, get, T *dest, const T *source, size_t nelems, int pe) \
    AM_SHMEM_PAIR(void, get##_nbi, T *dest, const T *source, size_t nelems, int pe) \
    AM_SHMEM_PAIR(void, put##_signal, T *dest, const T *source, size_t nelems, \
                  uint64_t *sig_addr, uint64_t signal, int sig_op, int pe) \
    AM_SHMEM_PAIR(void, put##_signal_nbi, T *dest, const T *source, size_t nelems, \
                  uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)
#define AM_SHMEM_STRIDED(T, elements, blocks) \
    AM_SHMEM_PAIR(void, elements, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, \
                  size_t nelems, int pe) \
    AM_SHMEM_PAIR(void, blocks, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, \
                  size_t bsize, size_t nblocks, int pe)
#define AM_SHMEM_TYPED_RMA(T, N, unused) \
    AM_SHMEM_CONTIGUOUS(T, N##_put, N##_get) \
    AM_SHMEM_STRIDED(T, N##_iput, N##_ibput) \
    AM_SHMEM_STRIDED(T, N##_iget, N##_ibget) \
    AM_SHMEM_PAIR(void, N##_p, T *dest, T value, int pe) \
    AM_SHMEM_PAIR(T, N##_g, const T *source, int pe)
#define AM_SHMEM_SIZED_RMA(bits) \
    AM_SHMEM_CONTIGUOUS(void, _put##bits, _get##bits) \
    AM_SHMEM_STRIDED(void, _iput##bits, _ibput##bits) \
    AM_SHMEM_STRIDED(void, _iget##bits, _ibget##bits)
AM_SHMEM_RMA(AM_SHMEM_TYPED_RMA, )
AM_SHMEM_BITS(AM_SHMEM_SIZED_RMA)
AM_SHMEM_CONTIGUOUS(void, _putmem, _getmem)

AM_SHMEM_PAIR(void, _signal_add, uint64_t *sig_addr, uint64_t signal, int pe)
AM_SHMEM_PAIR(void, _signal_set, uint64_t *sig_addr, uint64_t signal, int pe)
AM_SHMEM_CALL(uint64_t, shmem_signal_fetch, const uint64_t *sig_addr)
AM_SHMEM_CALL(uint64_t, shmem_signal_wait_until, uint64_t *sig_addr, int cmp, uint64_t cmp_value)

/* ---- Atomics ---- */

#define AM_SHMEM_UPDATES(T, N, op) \
    AM_SHMEM_PAIR(void, N##_atomic##op, T *dest, T value, int pe) \
    AM_SHMEM_PAIR(T, N##_atomic_fetch##op, T *dest, T value, int pe) \
    AM_SHMEM_PAIR(void, N##_atomic_fetch##op##_nbi, T *fetch, T *dest, T value, int pe)
#define AM_SHMEM_COUNTS(T, N, unused) \
    AM_SHMEM_PAIR(void, N##_atomic_inc, T *dest, int pe) \
    AM_SHMEM_PAIR(T, N##_atomic_fetch_inc, T *dest, int pe) \
    AM_SHMEM_PAIR(void, N##_atomic_fetch_inc_nbi, T *fetch, T *dest, int pe) \
    AM_SHMEM_PAIR(T, N##_atomic_compare_swap, T *dest, T cond, T value, int pe) \
    AM_SHMEM_PAIR(void, N##_atomic_compare_swap_nbi, T *fetch, T *dest, T cond, T value, int pe)
#define AM_SHMEM_EXCHANGES(T, N, unused) \
    AM_SHMEM_PAIR(T, N##_atomic_fetch, const T *source, int pe) \
    AM_SHMEM_PAIR(void, N##_atomic_fetch_nbi, T *fetch, const T *source, int pe) \
    AM_SHMEM_PAIR(void, N##_atomic_set, T *dest, T value, int pe) \
    AM_SHMEM_PAIR(T, N##_atomic_swap, T *dest, T value, int pe) \
    AM_SHMEM_PAIR(void, N##_atomic_swap_nbi, T *fetch, T *dest, T value, int pe)
AM_SHMEM_AMO(AM_SHMEM_UPDATES, _add)
AM_SHMEM_BITWISE_AMO(AM_SHMEM_UPDATES, _and)
AM_SHMEM_BITWISE_AMO(AM_SHMEM_UPDATES, _or)
AM_SHMEM_BITWISE_AMO(AM_SHMEM_UPDATES, _xor)
AM_SHMEM_AMO(AM_SHMEM_COUNTS, )
AM_SHMEM_EXTENDED_AMO(AM_SHMEM_EXCHANGES, )

/* ---- Waits, tests, ordering and locks ---- */

#define AM_SHMEM_WAITS_ON_ONE(T, N, unused) \
    AM_SHMEM_CALL(void, shmem##N##_wait_until, T *ivar, int cmp, T cmp_value) \
    AM_SHMEM_CALL(int, shmem##N##_test, T *ivar, int cmp, T cmp_value)
#define AM_SHMEM_ON_MANY(T, type, name, ...) \
    AM_SHMEM_CALL(type, name, T *ivars, __VA_ARGS__, const int *status, int cmp, T cmp_value) \
    AM_SHMEM_CALL(type, name##_vector, T *ivars, __VA_ARGS__, const int *status, int cmp, \
                  const T *cmp_values)
#define AM_SHMEM_WAITS_ON_MANY(T, N, unused) \
    AM_SHMEM_ON_MANY(T, void, shmem##N##_wait_until_all, size_t nelems) \
    AM_SHMEM_ON_MANY(T, size_t, shmem##N##_wait_until_any, size_t nelems) \
    AM_SHMEM_ON_MANY(T, size_t, shmem##N##_wait_until_some, size_t nelems, size_t *indices) \
    AM_SHMEM_ON_MANY(T, int, shmem##N##_test_all, size_t nelems) \
    AM_SHMEM_ON_MANY(T, size_t, shmem##N##_test_any, size_t nelems) \
    AM_SHMEM_ON_MANY(T, size_t, shmem##N##_test_some, size_t nelems, size_t *indices)
AM_SHMEM_SYNC(AM_SHMEM_WAITS_ON_ONE, )
AM_SHMEM_SYNC(AM_SHMEM_WAITS_ON_MANY, )

AM_SHMEM_CALL(void, shmem_fence, void)
AM_SHMEM_CALL(void, shmem_ctx_fence, shmem_ctx_t ctx)
AM_SHMEM_CALL(void, shmem_quiet, void)
AM_SHMEM_CALL(void, shmem_ctx_quiet, shmem_ctx_t ctx)
AM_SHMEM_PAIR(void, _pe_quiet, const int *target_pes, size_t npes)

AM_SHMEM_CALL(void, shmem_set_lock, long *lock)
AM_SHMEM_CALL(int, shmem_test_lock, long *lock)
AM_SHMEM_CALL(void, shmem_clear_lock, long *lock)

/* ---- Collectives ---- */

AM_SHMEM_CALL(void, shmem_barrier_all, void)
AM_SHMEM_CALL(void, shmem_sync_all, void)
AM_SHMEM_CALL(int, shmem_team_sync, shmem_team_t team)

#define AM_SHMEM_ON_TEAM(T, name, ...) \
    AM_SHMEM_CALL(int, name, shmem_team_t team, T *dest, const T *source, __VA_ARGS__)
#define AM_SHMEM_COLLECTIVES(T, N, tail) \
    AM_SHMEM_ON_TEAM(T, shmem##N##_broadcast##tail, size_t nelems, int PE_root) \
    AM_SHMEM_ON_TEAM(T, shmem##N##_collect##tail, size_t nelems) \
    AM_SHMEM_ON_TEAM(T, shmem##N##_fcollect##tail, size_t nelems) \
    AM_SHMEM_ON_TEAM(T, shmem##N##_alltoall##tail, size_t nelems) \
    AM_SHMEM_ON_TEAM(T, shmem##N##_alltoalls##tail, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
AM_SHMEM_RMA(AM_SHMEM_COLLECTIVES, )
AM_SHMEM_COLLECTIVES(void, , mem)

#define AM_SHMEM_REDUCTION(T, N, op) AM_SHMEM_ON_TEAM(T, shmem##N##op, size_t nreduce)
AM_SHMEM_BITWISE(AM_SHMEM_REDUCTION, _and_reduce)
AM_SHMEM_BITWISE(AM_SHMEM_REDUCTION, _or_reduce)
AM_SHMEM_BITWISE(AM_SHMEM_REDUCTION, _xor_reduce)
AM_SHMEM_RMA(AM_SHMEM_REDUCTION, _max_reduce)
AM_SHMEM_RMA(AM_SHMEM_REDUCTION, _min_reduce)
AM_SHMEM_ARITHMETIC(AM_SHMEM_REDUCTION, _sum_reduce)
AM_SHMEM_ARITHMETIC(AM_SHMEM_REDUCTION, _prod_reduce)
AM_SHMEM_ARITHMETIC(AM_SHMEM_REDUCTION, _sum_inscan)
AM_SHMEM_ARITHMETIC(AM_SHMEM_REDUCTION, _sum_exscan)

/* ---- Deprecated ---- */

AM_SHMEM_CALL(void, start_pes, int npes)
AM_SHMEM_CALL(int, _my_pe, void)
AM_SHMEM_CALL(int, _num_pes, void)
AM_SHMEM_CALL(void *, shmalloc, size_t size)
AM_SHMEM_CALL(void *, shmemalign, size_t alignment, size_t size)
AM_SHMEM_CALL(void *, shrealloc, void *ptr, size_t size)
AM_SHMEM_CALL(void, shfree, void *ptr)

#define AM_SHMEM_OLD_COUNTS(T, N, unused) \
    AM_SHMEM_CALL(void, shmem##N##_add, T *dest, T value, int pe) \
    AM_SHMEM_CALL(T, shmem##N##_fadd, T *dest, T value, int pe) \
    AM_SHMEM_CALL(void, shmem##N##_inc, T *dest, int pe) \
    AM_SHMEM_CALL(T, shmem##N##_finc, T *dest, int pe) \
    AM_SHMEM_CALL(T, shmem##N##_cswap, T *dest, T cond, T value, int pe)
#define AM_SHMEM_OLD_EXCHANGES(T, N, unused) \
    AM_SHMEM_CALL(T, shmem##N##_fetch, const T *source, int pe) \
    AM_SHMEM_CALL(void, shmem##N##_set, T *dest, T value, int pe) \
    AM_SHMEM_CALL(T, shmem##N##_swap, T *dest, T value, int pe)
#define AM_SHMEM_OLD_WAIT(T, N, unused) AM_SHMEM_CALL(void, shmem##N##_wait, T *ivar, T cmp_value)
AM_SHMEM_AMO(AM_SHMEM_OLD_COUNTS, )
AM_SHMEM_EXTENDED_AMO(AM_SHMEM_OLD_EXCHANGES, )
AM_SHMEM_SYNC(AM_SHMEM_OLD_WAIT, )
AM_SHMEM_CALL(long, shmem_swap, long *dest, long value, int pe)
AM_SHMEM_CALL(void, shmem_wait, long *ivar, long cmp_value)
AM_SHMEM_CALL(void, shmem_wait_until, long *ivar, int cmp, long cmp_value)

#define AM_SHMEM_ACTIVE_SET int PE_start, int logPE_stride, int PE_size
#define AM_SHMEM_ON_SET(name, ...) \
    AM_SHMEM_CALL(void, name, void *dest, const void *source, __VA_ARGS__, AM_SHMEM_ACTIVE_SET, \
                  long *pSync)
#define AM_SHMEM_OLD_COLLECTIVES(bits) \
    AM_SHMEM_ON_SET(shmem_broadcast##bits, size_t nelems, int PE_root) \
    AM_SHMEM_ON_SET(shmem_collect##bits, size_t nelems) \
    AM_SHMEM_ON_SET(shmem_fcollect##bits, size_t nelems) \
    AM_SHMEM_ON_SET(shmem_alltoall##bits, size_t nelems) \
    AM_SHMEM_ON_SET(shmem_alltoalls##bits, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define AM_SHMEM_OLD_REDUCTION(T, N, op) \
    AM_SHMEM_CALL(void, shmem##N##op##_to_all, T *dest, const T *source, int nreduce, \
                  AM_SHMEM_ACTIVE_SET, T *pWrk, long *pSync)
AM_SHMEM_CALL(void, shmem_barrier, AM_SHMEM_ACTIVE_SET, long *pSync)
AM_SHMEM_CALL(void, shmem_sync, AM_SHMEM_ACTIVE_SET, long *pSync)
AM_SHMEM_OLD_BITS(AM_SHMEM_OLD_COLLECTIVES)
AM_SHMEM_OLD_BITWISE(AM_SHMEM_OLD_REDUCTION, _and)
AM_SHMEM_OLD_BITWISE(AM_SHMEM_OLD_REDUCTION, _or)
AM_SHMEM_OLD_BITWISE(AM_SHMEM_OLD_REDUCTION, _xor)
AM_SHMEM_OLD_ORDERED(AM_SHMEM_OLD_REDUCTION, _max)
AM_SHMEM_OLD_ORDERED(AM_SHMEM_OLD_REDUCTION, _min)
AM_SHMEM_OLD_ARITHMETIC(AM_SHMEM_OLD_REDUCTION, _sum)
AM_SHMEM_OLD_ARITHMETIC(AM_SHMEM_OLD_REDUCTION, _prod)
/* NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier) */
/* clang-format on */
