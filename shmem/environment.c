/* The SHMEM_* variables. */
#include "shmem/runtime.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_SIZE 32
#define HEAP_SIZE_MAX 0x1p62

static const struct variable {
    const char *name, *help;
} VERSION_WANTED = {"VERSION", "If set, the library's version is printed at start-up."},
  INFO_WANTED = {"INFO", "If set, this text is printed at start-up."},
  DEBUG_WANTED = {"DEBUG", "If set, the heap's limit, its growth and its refusals are printed."},
  HEAP_SIZE = {"SYMMETRIC_SIZE",
               "The most that a PE's heap may hold: a number, and then K, M, G or T if wanted.\n"
               "    By default, the PEs of a host share half of its memory."};

static const char *value_of(const struct variable *variable)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof name, "SHMEM_%s", variable->name);
    if (!getenv(name))
        snprintf(name, sizeof name, "SMA_%s", variable->name);
    return getenv(name);
}

/* Not strtod, whose decimal point follows the program's locale. */
static size_t parse_size(const char *call, const char *text)
{
    static const char units[] = "kmgt";
    const char *at = text;
    long double number = 0, scale = 1;
    int digits = 0;
    for (bool in_fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !in_fraction);
         at++) {
        if (*at == '.') {
            in_fraction = true;
        } else {
            number = number * 10 + (*at - '0');
            scale *= in_fraction ? 10 : 1;
            digits++;
        }
    }
    const char *unit = *at ? strchr(units, tolower((unsigned char)*at)) : NULL;
    if (unit)
        number *= (long double)(UINT64_C(1) << 10 * (unit - units + 1));
    number /= scale;
    if (!digits || (*at && !unit) || !(number <= HEAP_SIZE_MAX))
        amsh_fail(call, "SHMEM_SYMMETRIC_SIZE is '%s'; it needs a size such as 512M or 1.5G", text);
    return (size_t)number + ((long double)(size_t)number < number);
}

static void describe(const struct variable *variable)
{
    const char *value = value_of(variable);
    printf("SHMEM_%s%s%s\n    %s\n", variable->name, value ? "=" : " is not set",
           value ? value : "", variable->help);
}

struct environment amsh_read_environment(const char *call)
{
    if (amsh_job.me == 0 && (value_of(&VERSION_WANTED) || value_of(&INFO_WANTED)))
        printf("OpenSHMEM %d.%d on libam %s\n", SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION,
               am_version());
    if (amsh_job.me == 0 && value_of(&INFO_WANTED)) {
        describe(&VERSION_WANTED);
        describe(&INFO_WANTED);
        describe(&HEAP_SIZE);
        describe(&DEBUG_WANTED);
        printf("The AM_* settings apply too, and am-info lists them.\n");
    }
    fflush(stdout);
    const char *size = value_of(&HEAP_SIZE);
    return (struct environment){size && *size ? parse_size(call, size) : SIZE_MAX,
                                value_of(&DEBUG_WANTED)};
}
