tests_suite_SOURCES += tests/bench/bench_test.c tests/bench/compare_test.c
tests_suite_CPPFLAGS += -DBENCH_PYTHON='"$(BENCH_PYTHON)"' \
	-DOPENMPI_LAUNCHER='"$(TWIN_OPENMPI_LAUNCHER)"' -DMPICH_LAUNCHER='"$(TWIN_MPICH_LAUNCHER)"'

# am-bench itself, with calls that damage data put between it and the library.
check_PROGRAMS += tests/bench/faulty-bench
tests_bench_faulty_bench_SOURCES = tests/bench/faults.c
tests_bench_faulty_bench_LDADD = $(am_bench_OBJECTS) $(am_bench_LDADD) -ldl
EXTRA_tests_bench_faulty_bench_DEPENDENCIES = $(am_bench_OBJECTS)
