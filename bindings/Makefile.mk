# C++ is only headers, so nothing here needs its compiler.
aminclude_HEADERS += bindings/cxx/am/am.hpp
amcxxincludedir = $(amincludedir)/cxx
amcxxinclude_HEADERS = \
	bindings/cxx/am/cxx/context.hpp \
	bindings/cxx/am/cxx/function.hpp \
	bindings/cxx/am/cxx/future.hpp \
	bindings/cxx/am/cxx/job.hpp \
	bindings/cxx/am/cxx/memory.hpp \
	bindings/cxx/am/cxx/serialize.hpp \
	bindings/cxx/am/cxx/team.hpp
dist_examples_DATA += bindings/cxx/examples/sample_sort.cc bindings/cxx/examples/word_count.cc

# pip builds Python's with backend/. This build is for the tests: PYTHONPATH=build/python.
EXTRA_DIST += pyproject.toml bindings/python/backend bindings/python/core/.clang-tidy \
	bindings/python/libam
if HAVE_PYTHON
noinst_LTLIBRARIES += bindings/python/core.la
bindings_python_core_la_CPPFLAGS = -I$(top_srcdir) -isystem $(PYTHON_INCLUDE)
bindings_python_core_la_CFLAGS = $(AM_CFLAGS) -DNDEBUG -fvisibility=hidden -fno-plt
bindings_python_core_la_LDFLAGS = -module -avoid-version -shared -rpath $(abs_builddir)/python
bindings_python_core_la_LIBADD = libam.la
bindings_python_core_la_SOURCES = \
	bindings/python/core/array_function.c \
	bindings/python/core/buffers.c \
	bindings/python/core/codec.h \
	bindings/python/core/decode.c \
	bindings/python/core/encode.c \
	bindings/python/core/function.c bindings/python/core/function.h \
	bindings/python/core/future.c bindings/python/core/future.h \
	bindings/python/core/job.c bindings/python/core/job.h \
	bindings/python/core/lifetime.c bindings/python/core/lifetime.h \
	bindings/python/core/memory.h \
	bindings/python/core/module.c \
	bindings/python/core/numbers.c bindings/python/core/numbers.h \
	bindings/python/core/operation.c \
	bindings/python/core/phases.c bindings/python/core/phases.h \
	bindings/python/core/progress.c bindings/python/core/progress.h \
	bindings/python/core/region.c \
	bindings/python/core/remote.c \
	bindings/python/core/send.c bindings/python/core/send.h \
	bindings/python/core/serve.c \
	bindings/python/core/team.c bindings/python/core/team.h

noinst_DATA = python/libam/_core.so
python/libam/_core.so: bindings/python/core.la $(srcdir)/bindings/python/libam
	$(AM_V_GEN)rm -rf python && $(MKDIR_P) python/libam && \
		ln -s "$(abs_srcdir)"/bindings/python/libam/*.py* python/libam && \
		cp bindings/python/.libs/core.so $@
endif

clean-local:
	rm -rf python

# make bench-bindings
EXTRA_DIST += bench/bindings
CLEANFILES += bench/cxx-calls
.PHONY: bench-bindings
bench-bindings: all
	$(CXX) -std=c++17 -O2 -I$(srcdir) -I$(srcdir)/bindings/cxx $(srcdir)/bench/bindings/calls.cc \
		-o bench/cxx-calls -L.libs -Wl,-rpath,$(abs_builddir)/.libs -lam
	./amrun -n 2 bench/cxx-calls
	PYTHONPATH=python $(TWIN_OPENMPI_LAUNCHER) -n 2 $(PYTHON) -B \
		$(srcdir)/bench/bindings/beside_mpi4py.py
