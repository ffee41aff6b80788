tests_suite_SOURCES += \
	tests/faults/deaths_test.c \
	tests/faults/host_test.c \
	tests/faults/injection_test.c \
	tests/faults/job_test.c \
	tests/faults/scale_test.c \
	tests/faults/side_by_side.c tests/faults/side_by_side.h

check_PROGRAMS += tests/faults/collectives tests/faults/tenant tests/faults/tour
tests_faults_tenant_SOURCES = tests/faults/tenant.c $(CONFORMANCE_CHECKS)
tests_faults_tenant_LDADD = libam.la
tests_faults_tenant_LDFLAGS = -no-install

tests_faults_tour_SOURCES = tests/faults/tour.c tests/faults/injector.c tests/faults/injector.h \
	$(CONFORMANCE_CHECKS)
tests_faults_tour_LDADD = libam.la -ldl
tests_faults_tour_LDFLAGS = -no-install -export-dynamic

tests_faults_collectives_SOURCES = tests/faults/collectives.c tests/faults/injector.c \
	$(CONFORMANCE_CHECKS)
tests_faults_collectives_LDADD = $(tests_faults_tour_LDADD)
tests_faults_collectives_LDFLAGS = $(tests_faults_tour_LDFLAGS)

check_PROGRAMS += tests/faults/job
tests_faults_job_SOURCES = tests/faults/job.c $(CONFORMANCE_CHECKS)
tests_faults_job_LDADD = libam.la
tests_faults_job_LDFLAGS = -no-install
