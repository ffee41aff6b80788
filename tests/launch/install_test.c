/* What a user has after "make install". */
#include "tests/launch/launch.h"

TestSuite(install, .timeout = 240);

/* Runs a script that sees the staged tree, as $ROOT, and not the build tree. */
static struct outcome as_user(const char *script)
{
    const char *stage = in_temp("stage");
    struct outcome outcome =
        RUN(.shell = script, .directory = in_temp(""),
            .env = LIST(text("ROOT=%s", stage), text("HELLO=%s", in_source("examples/hello.c")),
                        text("LIB=%s" INSTALL_LIBDIR, stage), text("BIN=%s" INSTALL_BINDIR, stage),
                        text("LD_LIBRARY_PATH=%s" INSTALL_LIBDIR, stage),
                        text("PKG_CONFIG_PATH=%s" INSTALL_LIBDIR "/pkgconfig", stage),
                        text("PKG_CONFIG_SYSROOT_DIR=%s", stage), "MAKEFLAGS"));
    assert_status(outcome, 0);
    return outcome;
}

static void check_hello(const char *build)
{
    as_user(build);
    const char *out = as_user("\"$BIN/amrun\" -n 2 ./hello").out;
    assert_contains(out, "rank 0 got \"hello\" from rank 1\n");
    assert_contains(out, "rank 1 got \"hello\" from rank 0\n");
}

Test(install, programs_build_through_pkg_config)
{
    need_program("c++");
    need_program("pkg-config");
    as_user("make -C '" BUILD_DIR "' install DESTDIR=\"$ROOT\"");
    as_user("\"$BIN/amrun\" -n 2 \"$BIN/am-info\" && find \"$ROOT\" | grep -q include/am/am_mpi.h");

    check_hello("cc -std=c11 -pedantic -Wall -Wextra -Werror \"$HELLO\" -o hello "
                "$(pkg-config --cflags --libs libam)");
    assert_contains(as_user("readelf -d hello").out, "libam.so");
    check_hello("c++ -std=c++11 -pedantic -Wall -Wextra -Werror -x c++ \"$HELLO\" -o hello "
                "$(pkg-config --cflags --libs libam)");
    check_hello("cc \"$HELLO\" -o hello "
                "$(pkg-config --cflags --libs --static libam | sed 's/-lam /-l:libam.a /')");
    cr_assert_eq(occurrences(as_user("readelf -d hello").out, "libam.so"), 0);

    /* Exactly what the header declares is exported, and nothing heavy is linked. */
    as_user("nm -D --defined-only \"$LIB/libam.so\" | awk '$2 != \"A\" { print $3 }' |"
            "    sed 's/@.*//' | sort >exported && grep -qx am_init exported &&"
            "sed -n '/^typedef/d; s/^[a-z].*[ *]\\(am_[a-z_]*\\)(.*/\\1/p'"
            "    \"$(find \"$ROOT\" -name am.h)\" | sort | diff - exported");
    as_user("readelf -d \"$LIB/libam.so\" >needed && ! grep -E 'mpi|pmix|ucp|ucs|verbs' needed");
    /* A static library hides nothing, so its internal names must not collide with a user's. */
    as_user("nm -g --defined-only \"$LIB/libam.a\" >archived &&"
            "! awk 'NF == 3 { print $3 }' archived | grep -vE '^ami?_'");

    as_user("make -C '" BUILD_DIR "' uninstall DESTDIR=\"$ROOT\"");
    cr_assert_str_empty(as_user("find \"$ROOT\" ! -type d").out);
}

Test(install, builds_and_runs_without_the_optional_libraries)
{
    heavy();
    as_user("'" SOURCE_DIR "/configure' --quiet --disable-shared --disable-dependency-tracking "
            "--without-ucx --without-verbs --without-pmix CFLAGS=-O0 && "
            "make -s -j \"$(nproc)\" amrun examples/hello");
    assert_contains(as_user("./amrun -n 2 examples/hello").out, "rank 1 got \"hello\" from rank 0");
    assert_contains(as_user("! AM_TRANSPORT=ucx examples/hello").err, "configure --with-ucx");
    assert_contains(as_user("! AM_TRANSPORT=verbs examples/hello").err, "configure --with-verbs");
}
