#include <am/am.h>

#define TEXT_OF(number) #number
#define VERSION_TEXT(major, minor, patch) TEXT_OF(major) "." TEXT_OF(minor) "." TEXT_OF(patch)

const char *am_version(void)
{
    return VERSION_TEXT(AM_VERSION_MAJOR, AM_VERSION_MINOR, AM_VERSION_PATCH);
}
