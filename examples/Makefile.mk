# The applications. All but main.c is in convenience libraries, which tests link too.
noinst_LTLIBRARIES += examples/common/libcommon.la examples/bfs/libbfs.la
examples_common_libcommon_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
examples_common_libcommon_la_SOURCES = \
	examples/common/job.c examples/common/job.h \
	examples/common/market.c examples/common/market.h \
	examples/common/options.c examples/common/options.h \
	examples/common/output.c examples/common/output.h \
	examples/common/random.h \
	examples/common/shared.c examples/common/shared.h \
	examples/common/text.c examples/common/text.h
APPLICATION_LIBS = examples/common/libcommon.la $(COMMAND_LIBS) -lm

examples_bfs_libbfs_la_CPPFLAGS = $(COMMAND_CPPFLAGS)
examples_bfs_libbfs_la_SOURCES = \
	examples/bfs/bitmap.h \
	examples/bfs/directory.c examples/bfs/directory.h \
	examples/bfs/edge_reader.c examples/bfs/edge_reader.h \
	examples/bfs/edges.h examples/bfs/kronecker.c examples/bfs/load.c \
	examples/bfs/graph.c examples/bfs/graph.h examples/bfs/translate.c \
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
examples_matmul_libmatmul_la_LIBADD = $(BLAS_LIBS)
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

EXTRA_DIST += bench/slow-link.sh
