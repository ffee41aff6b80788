/* What a user has after "make install". */
#include "tests/package/stage.h"

#include <string.h>
#include <unistd.h>

TestSuite(install, .timeout = 600);

#define HELLO "\"$SOURCE/examples/hello.c\""
#define STRICT "-pedantic -Wall -Wextra -Werror "

enum linkage { SHARED, STATIC };

static void check_hello(const char *program, enum linkage linkage)
{
    const char *out = as_user(text("amrun -n 2 %s", program)).out;
    assert_contains(out, "rank 0 got \"hello\" from rank 1\n");
    assert_contains(out, "rank 1 got \"hello\" from rank 0\n");
    const char *needed = as_user(text("readelf -d %s", program)).out;
    cr_assert_eq(strstr(needed, "[libam.so.0]") ? SHARED : STATIC, linkage, "%s", needed);
}

static bool has_archive(void)
{
    return access(BUILD_DIR "/.libs/libam.a", F_OK) == 0;
}

Test(install, programs_build_through_pkg_config)
{
    need_program("c++");
    stage_install();
    as_user("cc -std=c11 " STRICT HELLO " -o c $(pkg-config --cflags --libs libam)");
    check_hello("./c", SHARED);
    as_user("c++ -std=c++11 -x c++ " STRICT HELLO " -o cxx $(pkg-config --cflags --libs libam)");
    check_hello("./cxx", SHARED);
    need(has_archive(), "a build with the static library");
    as_user("flags=$(pkg-config --cflags --libs --static libam); flags=${flags/-lam /-l:libam.a }\n"
            "cc " HELLO " -o c $flags; c++ -x c++ " HELLO " -o cxx $flags");
    check_hello("./c", STATIC);
    check_hello("./cxx", STATIC);
}

Test(install, programs_build_through_cmake)
{
    need_program("c++");
    need_program("cmake");
    stage_install();
    /* The manual's own project, and a C++ twin of it on the static library. */
    as_user("mkdir c cxx; cp " HELLO " c/hello.c; cp " HELLO " cxx/hello.cc\n"
            "sed -n '/^```cmake/,/^```$/p' \"$SOURCE/docs/install.md\" | grep -v '^```' |"
            "    tee c/CMakeLists.txt |"
            "    sed 's/ C)/ CXX)/; s/hello\\.c/&c/; s/libam::am/&_static/' >cxx/CMakeLists.txt");
    const char *build =
        "cmake -S $0 -B $0 -Dlibam_DIR=\"${1:+$LIB/cmake/libam}\" && cmake --build $0";
    as_user(text("bash -c '%s' c", build));
    check_hello("c/hello", SHARED);
    assert_contains(as_user("sed -i 's/libam 0\\.[0-9]*/libam 0.99/' c/CMakeLists.txt\n"
                            "cmake -S c -B c 2>&1 || :")
                        .out,
                    "libam-config.cmake, version: " PACKAGE_VERSION);
    need(has_archive(), "a build with the static library");
    as_user(text("bash -c '%s' cxx named", build));
    check_hello("cxx/hello", STATIC);
}

Test(install, only_the_headers_functions_are_exported_and_each_has_a_version)
{
    stage_install();
    as_user("nm -D --defined-only \"$LIB/libam.so\" | awk '$2 != \"A\" { print $3 }' |"
            "    sed 's/@@LIBAM_[0-9.]*$/ versioned/' | sort >exported\n"
            "grep -qx 'am_init versioned' exported\n"
            "sed -n '/^typedef/d; s/^[a-zA-Z].*[ *]\\(am_[a-z_]*\\)(.*/\\1 versioned/p'"
            "    \"$(find \"$ROOT\" -name am.h)\" | sort | diff - exported");
    as_user("readelf -d \"$LIB/libam.so\" | grep NEEDED >needed\n"
            "! grep -E 'mpi|pmix|ucp|ucs|verbs|fabric' needed");
    need(has_archive(), "a build with the static library");
    /* A static library hides nothing, so its internal names must not collide with a user's. */
    as_user("nm -g --defined-only \"$LIB/libam.a\" | awk 'NF == 3 { print $3 }' >archived\n"
            "! grep -vE '^ami?_' archived");
}

Test(install, uninstall_leaves_no_file)
{
    stage_install();
    assert_contains(as_user("find \"$ROOT\" ! -type d").out, "/am/am_mpi.h\n");
    as_user("make -C '" BUILD_DIR "' uninstall DESTDIR=\"$ROOT\"");
    cr_assert_str_empty(as_user("find \"$ROOT\" ! -type d").out);
}

Test(install, the_manual_and_the_recipe_follow_configure)
{
    const char *recipe = read_file(in_source("packaging/spack/package.py"));
    assert_contains(recipe, "version(\"" PACKAGE_VERSION "\")");
    as_user("\"$SOURCE/configure\" --help | grep -o -- '^  --with-[a-z-]*' |"
            "    grep -vE 'with-(pic|aix-soname|gnu-ld|sysroot|)$' >switches\n"
            "grep -q ucx switches\n"
            "for switch in $(<switches); do grep -e \"$switch\" \"$SOURCE/docs/install.md\"; done");
}

Test(install, configure_explains_what_it_refuses)
{
    heavy();
    assert_contains(as_user("! \"$SOURCE/configure\" -C --prefix='/my programs'").err,
                    "choose another --prefix");
    assert_contains(as_user("! \"$SOURCE/configure\" -C --with-blas BLAS_CFLAGS=-I. "
                            "BLAS_LIBS=-lno_such_blas")
                        .err,
                    "--with-blas was given, but it was not found");
    assert_contains(as_user("! \"$SOURCE/configure\" --with-verbs=\"$PWD\"").err,
                    "has no include/infiniband/verbs.h");
}

Test(install, from_a_clone_and_its_tarball_as_an_ordinary_user, .timeout = 1500)
{
    lengthy();
    need_program("git");
    need(access(in_source(".git"), F_OK) == 0, "a git checkout");
    assert_status(RUN(.argv = LIST(in_source("tests/package/release.sh")), .limit = 1400), 0);
}
