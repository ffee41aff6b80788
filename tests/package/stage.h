/* An installation of this build, staged in the test's directory. */
#ifndef TESTS_PACKAGE_STAGE_H
#define TESTS_PACKAGE_STAGE_H

#include "tests/support/support.h"

void stage_install(void);
/*
 * Runs a script that must succeed, in the test's directory. Commands, the loader, pkg-config and
 * man see the installation and not the build tree. It has $ROOT, $BIN, $LIB, $MAN and $SOURCE.
 */
struct outcome as_user(const char *script);

#endif
