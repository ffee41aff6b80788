# One driver, linked with libam's back end and with an MPI back end for each MPI that was found.
noinst_LTLIBRARIES += bench/libdriver.la bench/libsystem.la
bench_libsystem_la_SOURCES = bench/driver/system.c bench/driver/system.h
bench_libsystem_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_libsystem_la_LIBADD = cli/libcli.la
bench_libsystem_la_LIBTOOLFLAGS = --tag=disable-shared
bench_libdriver_la_SOURCES = \
	bench/driver/bare.c bench/driver/bare.h \
	bench/driver/bench.h \
	bench/driver/callers.c \
	bench/driver/hpcc.c \
	bench/driver/main.c \
	bench/driver/measure.c bench/driver/measure.h \
	bench/driver/options.c bench/driver/options.h \
	bench/driver/support.c bench/driver/support.h \
	bench/driver/tests.c bench/driver/tests.h \
	bench/driver/workloads.c bench/driver/workloads.h
bench_libdriver_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_libdriver_la_LIBADD = -lm
bench_libdriver_la_LIBTOOLFLAGS = --tag=disable-shared
DRIVER_LIBS = bench/libdriver.la bench/libsystem.la

bin_PROGRAMS += am-bench
am_bench_SOURCES = bench/libam/backend.c bench/libam/channel.h bench/libam/collectives.c \
	bench/libam/costs.c bench/libam/hpcc.c bench/libam/messages.c bench/libam/one_sided.c \
	bench/libam/threads.c
am_bench_CPPFLAGS = $(COMMAND_CPPFLAGS)
am_bench_LDADD = $(DRIVER_LIBS) libam.la

TWIN_FILES = bench/mpi/backend.c bench/mpi/batches.c bench/mpi/channel.h bench/mpi/collectives.c \
	bench/mpi/hpcc.c bench/mpi/messages.c bench/mpi/one_sided.c bench/mpi/requests.c \
	bench/mpi/threads.c
if TWIN_OPENMPI
bin_PROGRAMS += am-bench-openmpi
am_bench_openmpi_SOURCES = $(TWIN_FILES)
am_bench_openmpi_CPPFLAGS = $(COMMAND_CPPFLAGS) $(TWIN_OPENMPI_CFLAGS)
am_bench_openmpi_LDADD = $(DRIVER_LIBS) $(TWIN_OPENMPI_LIBS)
endif
if TWIN_MPICH
bin_PROGRAMS += am-bench-mpich
am_bench_mpich_SOURCES = $(TWIN_FILES)
am_bench_mpich_CPPFLAGS = $(COMMAND_CPPFLAGS) $(TWIN_MPICH_CFLAGS)
am_bench_mpich_LDADD = $(DRIVER_LIBS) $(TWIN_MPICH_LIBS)
endif

# The solver example, once for each MPI. A later -O2 in CFLAGS would undo a plain -O3.
SOLVER_CFLAGS = -ftree-vectorize
if TWIN_OPENMPI
noinst_PROGRAMS += bench/solver-openmpi
bench_solver_openmpi_SOURCES = examples/solver.c
bench_solver_openmpi_CFLAGS = $(AM_CFLAGS) $(TWIN_OPENMPI_CFLAGS) $(SOLVER_CFLAGS)
bench_solver_openmpi_LDADD = libam.la $(TWIN_OPENMPI_LIBS) -lm
endif
if TWIN_MPICH
noinst_PROGRAMS += bench/solver-mpich
bench_solver_mpich_SOURCES = examples/solver.c
bench_solver_mpich_CFLAGS = $(AM_CFLAGS) $(TWIN_MPICH_CFLAGS) $(SOLVER_CFLAGS)
bench_solver_mpich_LDADD = libam.la $(TWIN_MPICH_LIBS) -lm
endif

noinst_PROGRAMS += bench/halo
bench_halo_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_halo_LDADD = $(APPLICATION_LIBS)

noinst_PROGRAMS += bench/late
bench_late_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_late_LDADD = $(APPLICATION_LIBS)

noinst_PROGRAMS += bench/irregular
bench_irregular_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_irregular_LDADD = $(APPLICATION_LIBS)

noinst_PROGRAMS += bench/relay
bench_relay_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_relay_LDADD = $(APPLICATION_LIBS)

noinst_PROGRAMS += bench/kmers
bench_kmers_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_kmers_LDADD = $(APPLICATION_LIBS)

noinst_PROGRAMS += bench/shmem
bench_shmem_CPPFLAGS = $(SHMEM_CPPFLAGS)
bench_shmem_LDADD = libam-shmem.la libam.la

MULTIPLY_FILES = bench/peers/multiply.c bench/peers/multiply.h
if PEER_OPENBLAS
noinst_PROGRAMS += bench/dgemm
bench_dgemm_SOURCES = bench/peers/dgemm.c $(MULTIPLY_FILES)
bench_dgemm_CPPFLAGS = $(COMMAND_CPPFLAGS) $(OPENBLAS_CFLAGS)
bench_dgemm_LDADD = bench/libsystem.la $(OPENBLAS_LIBS)
endif
if PEER_SCALAPACK
noinst_PROGRAMS += bench/pdgemm
bench_pdgemm_SOURCES = bench/peers/pdgemm.c $(MULTIPLY_FILES)
bench_pdgemm_CPPFLAGS = $(COMMAND_CPPFLAGS) $(TWIN_OPENMPI_CFLAGS)
bench_pdgemm_LDADD = bench/libsystem.la $(SCALAPACK_LIBS) $(OPENBLAS_LIBS) $(TWIN_OPENMPI_LIBS)
endif
if PEER_FFTW
noinst_PROGRAMS += bench/fftw-mpi
bench_fftw_mpi_SOURCES = bench/peers/fftw.c
bench_fftw_mpi_CPPFLAGS = $(COMMAND_CPPFLAGS) $(FFTW_CFLAGS) $(TWIN_OPENMPI_CFLAGS)
bench_fftw_mpi_LDADD = bench/libsystem.la -lfftw3_mpi $(FFTW_LIBS) $(TWIN_OPENMPI_LIBS) -lm
endif

EXTRA_DIST += bench/compare.py bench/comparison bench/long_wire.py bench/placement.sh \
	bench/slow-link.sh bench/tuning.sh
CLEANFILES += bench-results.json bench-results.html fftw.wisdom

# make bench BENCH_FLAGS=--help
.PHONY: bench
bench: all
	@$(BENCH_PYTHON) -B $(srcdir)/bench/compare.py --build . \
		--openmpi '$(TWIN_OPENMPI_LAUNCHER)' --mpich '$(TWIN_MPICH_LAUNCHER)' $(BENCH_FLAGS)

noinst_PROGRAMS += bench/scale
bench_scale_LDADD = libam.la

.PHONY: bench-scale
bench-scale: amrun bench/scale
	@for ranks in 2 16 256; do ./amrun -n $$ranks bench/scale || exit; done

noinst_PROGRAMS += bench/recovery
bench_recovery_CPPFLAGS = $(COMMAND_CPPFLAGS)
bench_recovery_LDADD = $(APPLICATION_LIBS)
