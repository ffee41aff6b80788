pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = libam.pc
cmakedir = $(libdir)/cmake/libam
cmake_DATA = libam-config.cmake libam-config-version.cmake
dist_doc_DATA = LICENSE
EXTRA_DIST += packaging/spack/package.py
