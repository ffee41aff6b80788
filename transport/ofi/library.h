/* libfabric, loaded on first need. Its headers inline all other calls through objects' tables. */
#ifndef TRANSPORT_OFI_LIBRARY_H
#define TRANSPORT_OFI_LIBRARY_H

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#define FI_CALLS(X) X(version) X(getinfo) X(dupinfo) X(freeinfo) X(fabric) X(strerror)

struct fi_calls {
#define FI_POINTER(name) __typeof__(fi_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    FI_CALLS(FI_POINTER)
};

extern struct fi_calls ami_fi;

/* Loads it, and returns start(user), which it runs with libam's defaults for libfabric. */
int ami_ofi_start(int ranks, int (*start)(void *user), void *user);
/* For a call that returned this negative error. */
int ami_ofi_fail(const char *what, long error) __attribute__((cold));

#endif
