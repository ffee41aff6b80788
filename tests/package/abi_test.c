/* Programs built against a release must keep working. */
#include "tests/package/stage.h"

TestSuite(abi, .timeout = 600);

#define ABI_CHECK "\"$SOURCE/tests/package/abi.sh\" check "

Test(abi, the_library_serves_programs_linked_with_the_baseline)
{
    need_program("abidiff");
    struct outcome outcome =
        RUN(.argv = LIST(in_source("tests/package/abi.sh"), "check", BUILD_DIR "/.libs/libam.so"));
    need(outcome.status != 77, "a build with -g");
    assert_status(outcome, 0);
}

Test(abi, released_constants_keep_their_values)
{
    as_user("cc -fsyntax-only -I\"$SOURCE\" \"$SOURCE/tests/package/released.c\"");
}

Test(abi, breaking_changes_are_caught)
{
    lengthy();
    need_program("abidiff");
    const char *report =
        as_user("make -s -C '" BUILD_DIR "' distdir distdir=\"$PWD/broken\" >/dev/null; cd broken\n"
                "sed -i 's/^    int source;/& long inserted;/; s/^    AM_INT32,/    AM_FIRST, "
                "AM_INT32,/' am/am.h\n"
                "sed -i '/ am_flush;/d' am/libam.map\n"
                "./configure -q CFLAGS=-g --disable-{static,dependency-tracking} "
                "--without-{ucx,verbs,ofi,pmix,blas,fftw,mpi}\n"
                "make -s -j \"$(nproc)\" libam.la >/dev/null\n"
                "! " ABI_CHECK ".libs/libam.so")
            .out;
    assert_contains(report, "'long int inserted'");
    assert_contains(report, "AM_INT32' from value '0' to '1'");
    assert_contains(report, "am_flush@@LIBAM_0.1");
}
