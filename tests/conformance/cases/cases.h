/* Each table ends with END_OF_CASES. */
#ifndef TESTS_CONFORMANCE_CASES_CASES_H
#define TESTS_CONFORMANCE_CASES_CASES_H

#include "tests/conformance/check.h"

/* The promises, in their order. */
extern const struct test_case order_cases[], huge_cases[], buffer_cases[], handler_cases[],
    pressure_cases[], budget_cases[], name_cases[], progress_cases[], phase_cases[], fatal_cases[],
    patience_cases[], minute_cases[], guest_cases[], staged_cases[];

extern const struct test_case waking_cases[], slow_fatal_cases[], bounded_cases[],
    many_name_cases[], worker_cases[], refused_worker_cases[];

/* The rest of the API. */
extern const struct test_case misuse_cases[], every_call_cases[], atomic_cases[], strided_cases[],
    team_cases[], collective_cases[], reduction_cases[], mismatch_cases[], schedule_cases[],
    termination_cases[], receive_cases[], thread_cases[], event_cases[];
extern const struct test_case operand_cases[];

/* Registered memory. */
extern const struct test_case region_cases[], fence_cases[];

/* Large messages. */
extern const struct test_case large_cases[], relay_cases[];
void nothing_runs_after_a_message_that_died_with_its_sender(am_t *am);

void death_at_a_random_moment(am_t *am);

/* Recovery. */
extern const struct test_case team_phase_cases[], recovery_cases[], many_death_cases[];
/* Collective: all that a job can do, on a team that has no dead member. */
void exercise_team(am_t *am, am_team_t *team);
void recovery_from_random_deaths(am_t *am);

#endif
