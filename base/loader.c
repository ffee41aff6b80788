#include "base/loader.h"

#include "base/error.h"

#include <am/am.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

int ami_load_library(const char *directory, const char *soname, const struct symbol *symbols,
                     size_t count)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", directory, *directory ? "/" : "", soname);
    /* Global, because these libraries load plug-ins of their own that refer back to them. */
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    const char *why = library ? NULL : dlerror();
    if (why && strstr(why, strerror(EMFILE))) /* dlopen does not set errno */
        return ami_fail(AM_ERR_LIMIT, "cannot load %s; raise the limit with 'ulimit -n'", why);
    if (!library)
        return ami_fail(AM_ERR_CONFIG, "cannot load %s; install it, or set LD_LIBRARY_PATH", why);
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address)
            return ami_fail(AM_ERR_CONFIG, "%s has no %s; install a newer version", path,
                            symbols[i].name);
        memcpy(symbols[i].pointer, &address, sizeof address);
    }
    return AM_OK;
}
