/*
 * libibverbs, loaded on first need. Posting, polling and arming are not here: verbs.h inlines them
 * as calls through the device's own table.
 */
#ifndef TRANSPORT_VERBS_LIBRARY_H
#define TRANSPORT_VERBS_LIBRARY_H

#include <infiniband/verbs.h>

/* clang-format off */
#define IBV_CALLS(X) \
    X(fork_init) X(is_fork_initialized) X(wc_status_str) X(event_type_str) X(port_state_str) \
    X(get_device_list) X(free_device_list) X(open_device) X(close_device) \
    X(query_device) X(query_port) X(query_pkey) X(get_async_event) X(ack_async_event) \
    X(alloc_pd) X(dealloc_pd) X(reg_mr) X(reg_mr_iova) X(dereg_mr) \
    X(create_comp_channel) X(destroy_comp_channel) X(get_cq_event) X(ack_cq_events) \
    X(create_cq) X(destroy_cq) X(create_srq) X(destroy_srq) \
    X(create_qp) X(modify_qp) X(destroy_qp) X(create_ah) X(destroy_ah)

struct ibv_calls {
#define IBV_POINTER(name) __typeof__(ibv_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    IBV_CALLS(IBV_POINTER)
    __typeof__(_ibv_query_gid_ex) *query_gid_ex;
};
/* clang-format on */

extern struct ibv_calls ami_ibv;

/* Fills in ami_ibv. Any thread may call it, any number of times. */
int ami_verbs_load(void);

#endif
