/* The C11 generic forms, which choose a typed routine by the type that an argument points to. */
#ifndef AM_SHMEM_GENERIC_H
#define AM_SHMEM_GENERIC_H

/* A compiler names this function when a generic form is given a type that it does not take. */
void am_shmem_unsupported_type(void);

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): types cannot be put in parentheses */
#define AM_SHMEM_QUALIFIED(T, routine) T *: routine, const T *: routine, volatile T *: routine,
#define AM_SHMEM_CASE(T, N, op) AM_SHMEM_QUALIFIED(T, shmem##N##op)
#define AM_SHMEM_CTX_CASE(T, N, op) AM_SHMEM_QUALIFIED(T, shmem_ctx##N##op)
#define AM_SHMEM_CHOOSE(pointer, TYPES, CASE, op) \
    _Generic((pointer), TYPES(CASE, op) default: am_shmem_unsupported_type)
#define AM_SHMEM_FIRST(first, ...) first
#define AM_SHMEM_SECOND(first, second, ...) second
#define AM_SHMEM_FIFTH(first, second, third, fourth, fifth, ...) fifth

#define AM_SHMEM_BY_FIRST(TYPES, op, ...) \
    AM_SHMEM_CHOOSE(AM_SHMEM_FIRST(__VA_ARGS__, 0), TYPES, AM_SHMEM_CASE, op)(__VA_ARGS__)
#define AM_SHMEM_AFTER_TEAM(TYPES, op, ...) \
    AM_SHMEM_CHOOSE(AM_SHMEM_SECOND(__VA_ARGS__, 0), TYPES, AM_SHMEM_CASE, op)(__VA_ARGS__)
#define AM_SHMEM_IF_CTX(with, without, ...) \
    _Generic((AM_SHMEM_FIRST(__VA_ARGS__, 0)), shmem_ctx_t: with, default: without)(__VA_ARGS__)
#define AM_SHMEM_MAYBE_CTX(TYPES, op, ...) \
    AM_SHMEM_IF_CTX( \
        AM_SHMEM_CHOOSE(AM_SHMEM_SECOND(__VA_ARGS__, 0), TYPES, AM_SHMEM_CTX_CASE, op), \
        AM_SHMEM_CHOOSE(AM_SHMEM_FIRST(__VA_ARGS__, 0), TYPES, AM_SHMEM_CASE, op), __VA_ARGS__)
/* NOLINTEND(bugprone-macro-parentheses) */

#define shmem_p(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _p, __VA_ARGS__)
#define shmem_g(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _g, __VA_ARGS__)
#define shmem_put(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _put, __VA_ARGS__)
#define shmem_get(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _get, __VA_ARGS__)
#define shmem_put_nbi(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _get_nbi, __VA_ARGS__)
#define shmem_iput(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _iput, __VA_ARGS__)
#define shmem_iget(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _iget, __VA_ARGS__)
#define shmem_ibput(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _ibput, __VA_ARGS__)
#define shmem_ibget(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _ibget, __VA_ARGS__)
#define shmem_put_signal(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_RMA, _put_signal_nbi, __VA_ARGS__)
#define shmem_signal_add(...) AM_SHMEM_IF_CTX(shmem_ctx_signal_add, shmem_signal_add, __VA_ARGS__)
#define shmem_signal_set(...) AM_SHMEM_IF_CTX(shmem_ctx_signal_set, shmem_signal_set, __VA_ARGS__)

#define shmem_atomic_add(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_AMO, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_fetch(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_EXTENDED_AMO, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_EXTENDED_AMO, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_EXTENDED_AMO, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_EXTENDED_AMO, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_EXTENDED_AMO, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) \
    AM_SHMEM_MAYBE_CTX(AM_SHMEM_DISTINCT_BITWISE_AMO, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _test, __VA_ARGS__)
#define shmem_test_all(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _test_all, __VA_ARGS__)
#define shmem_test_any(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _test_any, __VA_ARGS__)
#define shmem_test_some(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) \
    AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _test_some_vector, __VA_ARGS__)

#define shmem_sync(...) \
    AM_SHMEM_FIFTH(__VA_ARGS__, shmem_sync, shmem_sync, shmem_sync, shmem_team_sync, 0)(__VA_ARGS__)
#define shmem_broadcast(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_RMA, _broadcast, __VA_ARGS__)
#define shmem_collect(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_RMA, _collect, __VA_ARGS__)
#define shmem_fcollect(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_RMA, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_RMA, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_RMA, _alltoalls, __VA_ARGS__)
#define shmem_max_reduce(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_RMA, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_RMA, _min_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) \
    AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_BITWISE, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_BITWISE, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) \
    AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_BITWISE, _xor_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) \
    AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_ARITHMETIC, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) \
    AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_ARITHMETIC, _prod_reduce, __VA_ARGS__)
#define shmem_sum_inscan(...) \
    AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_ARITHMETIC, _sum_inscan, __VA_ARGS__)
#define shmem_sum_exscan(...) \
    AM_SHMEM_AFTER_TEAM(AM_SHMEM_DISTINCT_ARITHMETIC, _sum_exscan, __VA_ARGS__)

/* ---- Deprecated ---- */

#define shmem_add(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_AMO, _add, __VA_ARGS__)
#define shmem_fadd(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_AMO, _fadd, __VA_ARGS__)
#define shmem_inc(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_AMO, _inc, __VA_ARGS__)
#define shmem_finc(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_AMO, _finc, __VA_ARGS__)
#define shmem_cswap(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_AMO, _cswap, __VA_ARGS__)
#define shmem_fetch(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_EXTENDED_AMO, _fetch, __VA_ARGS__)
#define shmem_set(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_EXTENDED_AMO, _set, __VA_ARGS__)
#define shmem_swap(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_EXTENDED_AMO, _swap, __VA_ARGS__)
#define shmem_wait(...) AM_SHMEM_BY_FIRST(AM_SHMEM_DISTINCT_SYNC, _wait, __VA_ARGS__)
/* clang-format on */

#endif
