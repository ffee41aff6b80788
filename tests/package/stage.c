#include "tests/package/stage.h"

#include <stdlib.h>

struct outcome as_user(const char *script)
{
    const char *root = in_temp("stage");
    const char *bin = text("%s" INSTALL_BINDIR, root), *lib = text("%s" INSTALL_LIBDIR, root);
    struct outcome outcome =
        RUN(.argv = LIST("bash", "-e", "-o", "pipefail", "-c", script), .directory = in_temp(""),
            .limit = 500,
            .env = LIST(text("ROOT=%s", root), text("BIN=%s", bin), text("LIB=%s", lib),
                        text("MAN=%s" INSTALL_MANDIR, root), text("SOURCE=%s", SOURCE_DIR),
                        text("PATH=%s:%s", bin, getenv("PATH")), text("LD_LIBRARY_PATH=%s", lib),
                        text("PKG_CONFIG_PATH=%s/pkgconfig", lib),
                        text("PKG_CONFIG_SYSROOT_DIR=%s", root), "MAKEFLAGS"));
    assert_status(outcome, 0);
    return outcome;
}

void stage_install(void)
{
    as_user("make -s -C '" BUILD_DIR "' install DESTDIR=\"$ROOT\"");
}
