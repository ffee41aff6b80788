/* Loads and starts UCX so that it takes no signal, hooks no allocator and prints nothing. */
#ifndef TRANSPORT_UCX_LIBRARY_H
#define TRANSPORT_UCX_LIBRARY_H

#include <stdarg.h>
#include <stdbool.h>
#include <ucm/api/ucm.h>
#include <ucp/api/ucp.h>
#include <ucs/debug/log_def.h>

/* clang-format off */
#define UCP_CALLS(X)                                                                               \
    X(am_send_nbx) X(cleanup) X(config_modify) X(config_read) X(config_release)                    \
    X(context_print_info) X(ep_close_nbx) X(ep_create) X(ep_flush_nbx) X(ep_print_info)            \
    X(ep_rkey_unpack) X(get_nbx) X(get_version_string) X(init_version) X(mem_map) X(mem_query)     \
    X(mem_unmap) X(put_nbx) X(request_free) X(rkey_buffer_release) X(rkey_destroy) X(rkey_pack)    \
    X(worker_arm) X(worker_create) X(worker_destroy) X(worker_get_address) X(worker_progress)      \
    X(worker_release_address) X(worker_set_am_recv_handler)
/* clang-format on */

/* ami_ucp.NAME is ucp_NAME, once ami_ucx_start has succeeded. */
extern struct ucp_calls {
#define DECLARE(name) __typeof__(ucp_##name) *(name);
    UCP_CALLS(DECLARE)
#undef DECLARE
    __typeof__(ucs_status_string) *status_string;
    __typeof__(ucm_vm_munmap) *vm_munmap;
    __typeof__(ucm_set_external_event) *set_external_event, *unset_external_event;
} ami_ucp;

struct engine {
    ucp_context_h context;
    ucp_worker_h worker;
};

struct engine_options {
    const char *devices;
    bool shared_memory;
    size_t timeout_s;
    size_t request_size; /* bytes for the caller's use at the start of each request */
    int ranks;
    int epoll_fd; /* UCX adds its descriptors to this, with NULL as their data */
};

int ami_ucx_start(const struct engine_options *options, struct engine *engine);
/* Does nothing if ami_ucx_start failed. */
void ami_ucx_stop(struct engine *engine);

/* errors.c */
ucs_log_func_rc_t ami_ucx_keep_complaint(const char *file, unsigned line, const char *function,
                                         ucs_log_level_t level,
                                         const ucs_log_component_config_t *component,
                                         const char *format, va_list arguments);
/* While there is none, the log is the program's own. */
void ami_ucx_count_engines(int change);
/* status in words, with what UCX has just logged. Lasts until this thread's next call. */
const char *ami_ucx_explain(ucs_status_t status);
/* Sets the error text to "ucx: what: explanation", and returns libam's status for it. */
int ami_ucx_fail(const char *what, ucs_status_t status) __attribute__((cold));

#endif
