tests_suite_SOURCES += tests/apps/apps.h tests/apps/apps.c tests/apps/bfs_test.c \
	tests/apps/bfs_files_test.c tests/apps/sssp_test.c

check_PROGRAMS += tests/apps/wrong-tree
tests_apps_wrong_tree_SOURCES = tests/apps/wrong_tree.c
tests_apps_wrong_tree_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_apps_wrong_tree_LDADD = examples/bfs/libbfs.la $(APPLICATION_LIBS)

check_PROGRAMS += tests/apps/wrong-paths
tests_apps_wrong_paths_SOURCES = tests/apps/wrong_paths.c
tests_apps_wrong_paths_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_apps_wrong_paths_LDADD = examples/bfs/libbfs.la $(APPLICATION_LIBS)

if HAVE_BLAS
tests_suite_SOURCES += tests/apps/matmul_test.c
check_PROGRAMS += tests/apps/wrong-product
tests_apps_wrong_product_SOURCES = tests/apps/wrong_product.c
tests_apps_wrong_product_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_apps_wrong_product_LDADD = examples/matmul/libmatmul.la $(APPLICATION_LIBS)
endif

if HAVE_FFTW
tests_suite_SOURCES += tests/apps/fft_test.c
check_PROGRAMS += tests/apps/wrong-transform
tests_apps_wrong_transform_SOURCES = tests/apps/wrong_transform.c
tests_apps_wrong_transform_CPPFLAGS = $(COMMAND_CPPFLAGS)
tests_apps_wrong_transform_LDADD = examples/fft/libfft.la $(APPLICATION_LIBS)
endif
