check_PROGRAMS += tests/soak/soak
tests_soak_soak_SOURCES = tests/soak/soak.c $(CONFORMANCE_CHECKS) tests/conformance/stream.c
tests_soak_soak_LDADD = libam.la
tests_soak_soak_LDFLAGS = -no-install
tests_suite_SOURCES += tests/soak/soak_test.c

# Twenty minutes and 9 GiB. "tests/soak/soak --help" lists the SOAK_FLAGS.
SOAK_RANKS = 3
.PHONY: soak
soak: amrun$(EXEEXT) tests/soak/soak$(EXEEXT)
	./amrun -n $(SOAK_RANKS) tests/soak/soak $(SOAK_FLAGS)
