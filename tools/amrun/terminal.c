#include "tools/amrun/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

static bool make_raw(int terminal)
{
    struct termios modes;
    if (tcgetattr(terminal, &modes) < 0)
        return false;
    cfmakeraw(&modes);
    return tcsetattr(terminal, TCSANOW, &modes) == 0;
}

bool terminal_open(int ends[2])
{
    char name[64];
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0)
        return false;
    if (make_raw(ends[0]) && unlockpt(ends[0]) == 0 && ptsname_r(ends[0], name, sizeof name) == 0 &&
        (ends[1] = open(name, O_WRONLY | O_NOCTTY | O_CLOEXEC)) >= 0)
        return true;
    close(ends[0]);
    return false;
}
