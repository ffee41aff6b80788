/* The cases of the rank program that have a file of their own, and what they share. */
#ifndef TESTS_RDMA_CASES_H
#define TESTS_RDMA_CASES_H

#include "tests/conformance/check.h"

/* One of Soft-RoCE's counters. */
long device_count(int device, const char *counter);
int timeout_ms(void);

/* keys.c */
void a_notice_may_release_its_region(am_t *am);
void refused_keys_spoil_nothing_else(am_t *am);
void a_refusal_needs_no_call_from_the_owner(am_t *am);
void an_owner_that_dies_after_a_refusal_is_missed(am_t *am);
void partly_read_only_memory_is_served(am_t *am);

#endif
