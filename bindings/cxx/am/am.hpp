// libam for C++17: typed remote calls, one-sided access and collectives. See bindings.md in the
// manual.
#ifndef AM_AM_HPP
#define AM_AM_HPP

#include <am/cxx/job.hpp>
#include <am/cxx/memory.hpp>

#endif
