tests_suite_SOURCES += \
	tests/launch/abort_test.c \
	tests/launch/amrun_test.c \
	tests/launch/boot_test.c \
	tests/launch/exchange_test.c \
	tests/launch/info_test.c \
	tests/launch/launch.c tests/launch/launch.h \
	tests/launch/mpi_test.c \
	tests/launch/slurm_test.c
EXTRA_DIST += tests/launch/cluster.sh tests/launch/slurm.sh tests/launch/with_mpi.c

check_PROGRAMS += tests/launch/joiner tests/launch/gatherer tests/launch/gatherer_without_pmix
tests_launch_joiner_LDADD = libam.la

check_PROGRAMS += tests/launch/plugin_host
tests_launch_plugin_host_LDADD = -ldl

# Programs that call below the public API compile what they need of the library.
GATHERER_FILES = tests/launch/gatherer.c am/boot/ancestry.c \
	am/boot/boot.c am/boot/exchange.c am/boot/pmi1.c \
	base/error.c
tests_launch_gatherer_without_pmix_SOURCES = $(GATHERER_FILES) am/boot/pmix_absent.c
tests_launch_gatherer_without_pmix_CPPFLAGS = $(AM_CPPFLAGS)
tests_launch_gatherer_SOURCES = $(GATHERER_FILES) base/loader.c
tests_launch_gatherer_CPPFLAGS = $(AM_CPPFLAGS) $(PMIX_CPPFLAGS)
tests_launch_gatherer_LDADD = -ldl

if WITH_PMIX
tests_launch_gatherer_SOURCES += am/boot/pmix.c
tests_suite_CPPFLAGS += -DBUILT_WITH_PMIX=1
else
tests_launch_gatherer_SOURCES += am/boot/pmix_absent.c
tests_suite_CPPFLAGS += -DBUILT_WITH_PMIX=0
endif
