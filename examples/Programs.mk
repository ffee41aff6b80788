# One-file programs to read and copy. solver.c needs an MPI compiler, so make only installs it.
noinst_PROGRAMS += examples/hello examples/pgas examples/tasks examples/transpose
examples_hello_LDADD = libam.la
examples_pgas_LDADD = libam.la
examples_tasks_LDADD = libam.la
examples_transpose_LDADD = libam.la

examplesdir = $(docdir)/examples
dist_examples_DATA = examples/hello.c examples/pgas.c examples/tasks.c examples/solver.c \
	examples/transpose.c
