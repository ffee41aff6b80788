tests_suite_SOURCES += \
	tests/conformance/checker_test.c \
	tests/conformance/collective_test.c \
	tests/conformance/conformance_test.c \
	tests/conformance/guest_test.c \
	tests/conformance/launch.c tests/conformance/launch.h \
	tests/conformance/memory_test.c \
	tests/conformance/sanitizer_test.c \
	tests/conformance/watchdog_test.c

EXTRA_DIST += tests/conformance/mistakes.c

# What check.h declares, for any rank program.
CONFORMANCE_CHECKS = tests/conformance/check.h tests/conformance/check.c tests/conformance/data.c \
	tests/conformance/process.c tests/conformance/sharing.c

check_PROGRAMS += tests/conformance/ranks tests/conformance/fast_path tests/conformance/faulty \
	tests/conformance/stalls

tests_conformance_ranks_SOURCES = tests/conformance/ranks.c $(CONFORMANCE_CHECKS) \
	tests/conformance/habits.h tests/conformance/habits.c \
	tests/conformance/stream.h tests/conformance/stream.c tests/conformance/cases/cases.h \
	tests/conformance/cases/atomics.c \
	tests/conformance/cases/bounded.c \
	tests/conformance/cases/buffers.c \
	tests/conformance/cases/collectives.c \
	tests/conformance/cases/events.c \
	tests/conformance/cases/every_call.c \
	tests/conformance/cases/failure.c \
	tests/conformance/cases/fences.c \
	tests/conformance/cases/guest.c \
	tests/conformance/cases/handlers.c \
	tests/conformance/cases/large.c \
	tests/conformance/cases/mismatches.c \
	tests/conformance/cases/misuse.c \
	tests/conformance/cases/names.c \
	tests/conformance/cases/operands.c \
	tests/conformance/cases/order.c \
	tests/conformance/cases/phases.c \
	tests/conformance/cases/pressure.c \
	tests/conformance/cases/progress.c \
	tests/conformance/cases/workers.c \
	tests/conformance/cases/waking.c \
	tests/conformance/cases/random_death.c \
	tests/conformance/cases/random_recovery.c \
	tests/conformance/cases/receives.c \
	tests/conformance/cases/recovery.c \
	tests/conformance/cases/reductions.c \
	tests/conformance/cases/regions.c \
	tests/conformance/cases/relay.c \
	tests/conformance/cases/schedules.c \
	tests/conformance/cases/strided.c \
	tests/conformance/cases/team_phases.c \
	tests/conformance/cases/teams.c \
	tests/conformance/cases/termination.c \
	tests/conformance/cases/threads.c
tests_conformance_ranks_LDADD = libam.la -ldl
tests_conformance_ranks_LDFLAGS = -no-install

tests_conformance_fast_path_SOURCES = tests/conformance/fast_path.c $(CONFORMANCE_CHECKS)
tests_conformance_fast_path_LDADD = libam.la
tests_conformance_fast_path_LDFLAGS = -no-install

check_PROGRAMS += tests/conformance/memory
tests_conformance_memory_SOURCES = tests/conformance/memory.c $(CONFORMANCE_CHECKS)
tests_conformance_memory_LDADD = libam.la
tests_conformance_memory_LDFLAGS = -no-install

tests_conformance_stalls_SOURCES = tests/conformance/stalls.c $(CONFORMANCE_CHECKS)
tests_conformance_stalls_LDADD = libam.la
tests_conformance_stalls_LDFLAGS = -no-install

tests_conformance_faulty_SOURCES = tests/conformance/faulty.c $(CONFORMANCE_CHECKS)
tests_conformance_faulty_LDADD = libam.la
tests_conformance_faulty_LDFLAGS = -no-install
