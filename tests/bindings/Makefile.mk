tests_suite_SOURCES += tests/bindings/cxx_test.c tests/bindings/python_test.c
tests_suite_CPPFLAGS += -DPYTHON='"$(PYTHON)"'
EXTRA_DIST += tests/bindings/cases tests/bindings/joiner.py tests/bindings/ranks.cc \
	tests/bindings/ranks.py
