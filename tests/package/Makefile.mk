tests_suite_SOURCES += \
	tests/package/aarch64_test.c \
	tests/package/abi_test.c \
	tests/package/install_test.c \
	tests/package/stage.c tests/package/stage.h
tests_suite_CPPFLAGS += -DINSTALL_BINDIR='"$(bindir)"' -DINSTALL_LIBDIR='"$(libdir)"' \
	-DINSTALL_MANDIR='"$(mandir)"'
EXTRA_DIST += tests/package/abi.ignore tests/package/abi.sh tests/package/baseline.abi \
	tests/package/cross.sh tests/package/release.sh tests/package/released.c \
	tests/package/sysroot.sh

distclean-local:
	rm -rf arm64-sysroot conda
