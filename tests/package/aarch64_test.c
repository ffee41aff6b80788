/* The cross build, under qemu-user. It keeps the host's memory ordering, so tests no weak one. */
#include "tests/conformance/launch.h"

#include <sys/stat.h>

TestSuite(aarch64, .timeout = 1500);

#define SYSROOT BUILD_DIR "/arm64-sysroot"

Test(aarch64, builds_without_warnings_and_conforms_on_shm)
{
    heavy();
    need_program("aarch64-linux-gnu-gcc");
    need_program("qemu-aarch64");
    need_program("apt-get");
    assert_status(RUN(.argv = LIST(in_source("tests/package/sysroot.sh"), SYSROOT), .limit = 400),
                  0);
    assert_status(RUN(.argv = LIST(in_source("tests/package/cross.sh"), SYSROOT),
                      .directory = in_temp(""), .env = LIST("MAKEFLAGS"), .limit = 700),
                  0);

    /* The native amrun starts the emulators, so the kernel need not know of AArch64 programs. */
    const char *program = write_temp(
        "emulated", text("#!/bin/sh\nexec qemu-aarch64 -L /usr/aarch64-linux-gnu -E "
                         "LD_LIBRARY_PATH='" SYSROOT "/usr/lib/aarch64-linux-gnu' '%s' \"$@\"\n",
                         in_temp("tests/conformance/ranks")));
    cr_assert_eq(chmod(program, 0700), 0);
    for (int ranks = 2; ranks <= 3; ranks++)
        CONFORMS(.ranks = ranks, .program = program, .env = SHM,
                 .arguments = LIST("--scale", "4", "portable"));
    conformance_survives(&(struct launch){
        .ranks = 3, .program = program, .env = SHM, .arguments = LIST("--scale", "4")});
}
