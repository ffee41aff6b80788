tests_suite_SOURCES += tests/shmem/shmem_test.c

check_PROGRAMS += tests/shmem/pes
tests_shmem_pes_SOURCES = tests/shmem/pes.c tests/shmem/cases.h tests/shmem/access.c \
	tests/shmem/collectives.c tests/shmem/misuses.c tests/shmem/runtime.c tests/shmem/types.h
tests_shmem_pes_CPPFLAGS = $(SHMEM_CPPFLAGS)
tests_shmem_pes_LDADD = libam-shmem.la libam.la
tests_shmem_pes_LDFLAGS = -no-install
