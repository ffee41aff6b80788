#ifndef TESTS_TRACE_AUDIT_H
#define TESTS_TRACE_AUDIT_H

#include "tests/conformance/check.h"

am_handler_stats_t stats_of(am_t *am, const char *name);
/* The case's argument is the seed. */
void audited(am_t *am);

#endif
