/* The cases of adapter.c, for the table in ranks.c. */
#ifndef TESTS_HOSTS_CASES_H
#define TESTS_HOSTS_CASES_H

#include "tests/conformance/check.h"

void puts_and_gets_need_nothing_from_the_target(am_t *am);
void a_notice_follows_its_put_at_once(am_t *am);
void registered_buffers_are_touched_only_by_the_adapter(am_t *am);
void memory_that_is_mapped_anew_gives_its_new_bytes(am_t *am);

#endif
