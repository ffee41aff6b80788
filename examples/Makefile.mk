# One-file programs to read and copy. solver.c needs an MPI compiler, so make only installs it.
noinst_PROGRAMS += examples/hello examples/pgas examples/tasks examples/transpose
noinst_PROGRAMS += examples/checkpoint
examples_checkpoint_LDADD = libam.la
examples_hello_LDADD = libam.la
examples_pgas_LDADD = libam.la
examples_tasks_LDADD = libam.la
examples_transpose_LDADD = libam.la

examplesdir = $(docdir)/examples
dist_examples_DATA = examples/hello.c examples/pgas.c examples/tasks.c examples/solver.c \
	examples/transpose.c examples/checkpoint.c

# The applications. All but main.c is in convenience libraries, which tests link too.
noinst_LTLIBRARIES += examples/common/libmarket.la examples/bfs/libbfs.la
examples_common_libmarket_la_SOURCES = examples/common/market.c examples/common/market.h

GRAPH_FORMATS = \
	examples/bfs/formats/adjacency.c examples/bfs/formats/dimacs.c examples/bfs/formats/formats.h \
	examples/bfs/formats/header.c examples/bfs/formats/header.h \
	examples/bfs/formats/preview.c examples/bfs/formats/preview.h \
	examples/bfs/formats/reader.c examples/bfs/formats/reader.h \
	examples/bfs/formats/sample.c examples/bfs/formats/sample.h \
	examples/bfs/formats/table.c \
	examples/bfs/formats/weights.c examples/bfs/formats/weights.h
examples_bfs_libbfs_la_LIBADD = examples/common/libmarket.la
examples_bfs_libbfs_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
examples_bfs_libbfs_la_SOURCES = \
	examples/bfs/bitmap.h \
	examples/bfs/directory.c examples/bfs/directory.h \
	$(GRAPH_FORMATS) \
	examples/bfs/edges.h examples/bfs/kronecker.c examples/bfs/load.c \
	examples/bfs/graph.c examples/bfs/graph.h examples/bfs/translate.c \
	examples/bfs/arcs.c examples/bfs/plan.h \
	examples/bfs/engine.c examples/bfs/engine.h \
	examples/bfs/grid.c examples/bfs/grid.h examples/bfs/grid_steps.c examples/bfs/grid_steps.h \
	examples/bfs/radix_heap.c examples/bfs/radix_heap.h examples/bfs/sssp.c examples/bfs/sssp.h \
	examples/bfs/settings.c examples/bfs/settings.h \
	examples/bfs/traffic.c examples/bfs/traffic.h \
	examples/bfs/validate_paths.c examples/bfs/validate_paths.h \
	examples/bfs/overlap.c examples/bfs/overlap.h \
	examples/bfs/search.c examples/bfs/search.h \
	examples/bfs/statistics.c examples/bfs/statistics.h \
	examples/bfs/tree_file.c examples/bfs/tree_file.h \
	examples/bfs/validate.c examples/bfs/validate.h
bin_PROGRAMS += am-bfs
am_bfs_SOURCES = examples/bfs/main.c
am_bfs_CPPFLAGS = $(COMMAND_CPPFLAGS)
am_bfs_LDADD = examples/bfs/libbfs.la $(APPLICATION_LIBS)

if HAVE_BLAS
noinst_LTLIBRARIES += examples/matmul/libmatmul.la
examples_matmul_libmatmul_la_CPPFLAGS = $(COMMAND_CPPFLAGS) $(BLAS_CFLAGS)
examples_matmul_libmatmul_la_LIBADD = examples/common/libmarket.la $(BLAS_LIBS)
examples_matmul_libmatmul_la_SOURCES = \
	examples/matmul/blas.c examples/matmul/blas.h \
	examples/matmul/check.c examples/matmul/check.h \
	examples/matmul/files.c examples/matmul/files.h \
	examples/matmul/matrix.c examples/matmul/matrix.h \
	examples/matmul/summa.c examples/matmul/summa.h
bin_PROGRAMS += am-matmul
am_matmul_SOURCES = examples/matmul/main.c
am_matmul_CPPFLAGS = $(COMMAND_CPPFLAGS)
am_matmul_LDADD = examples/matmul/libmatmul.la $(APPLICATION_LIBS)
endif

if HAVE_FFTW
noinst_LTLIBRARIES += examples/fft/libfft.la
examples_fft_libfft_la_CPPFLAGS = $(COMMAND_CPPFLAGS) $(FFTW_CFLAGS)
examples_fft_libfft_la_LIBADD = $(FFTW_LIBS)
examples_fft_libfft_la_SOURCES = \
	examples/fft/check.c examples/fft/check.h \
	examples/fft/transform.c examples/fft/transform.h \
	examples/fft/vector.h
bin_PROGRAMS += am-fft
am_fft_SOURCES = examples/fft/main.c
am_fft_CPPFLAGS = $(COMMAND_CPPFLAGS) $(FFTW_CFLAGS)
am_fft_LDADD = examples/fft/libfft.la $(APPLICATION_LIBS)
endif
