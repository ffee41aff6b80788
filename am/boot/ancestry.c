#include "am/boot/ancestry.h"

#include "am/boot/pmi_wire.h"

#include <stdio.h>
#include <sys/socket.h>

enum { FORKED_WITHOUT_EXEC = 0x40 }; /* PF_FORKNOEXEC, in proc(5) */

static const char *const identity[] = {"PMI_FD", "PMI_RANK", "PMI_SIZE", "PMIX_NAMESPACE",
                                       "PMIX_RANK"};
enum { IDENTITY_PARTS = sizeof identity / sizeof *identity };

/* Process 0 is this one. */
static FILE *open_proc(pid_t process, const char *name)
{
    char path[64];
    if (process)
        snprintf(path, sizeof path, "/proc/%d/%s", (int)process, name);
    else
        snprintf(path, sizeof path, "/proc/self/%s", name);
    return fopen(path, "re");
}

/* Returns 0 if there is none. *ran_exec becomes true if the process left its parent's program. */
static pid_t parent_of(pid_t process, bool *ran_exec)
{
    enum { PARENT, FLAGS = 5, NUMBERS };
    char stat[256] = "";
    FILE *file = open_proc(process, "stat");
    if (!file)
        return 0;
    stat[fread(stat, 1, sizeof stat - 1, file)] = '\0';
    fclose(file);
    char *at = strrchr(stat, ')'); /* the numbers follow the name and a letter for the state */
    if (!at || strlen(at) < strlen(") S"))
        return 0;
    at += strlen(") S");
    long numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++)
        numbers[i] = strtol(at, &at, 10);
    *ran_exec |= !(numbers[FLAGS] & FORKED_WITHOUT_EXEC);
    return (pid_t)numbers[PARENT];
}

static int count_records(pid_t process, const char *name, int delimiter,
                         bool (*counts)(const char *record))
{
    FILE *file = open_proc(process, name);
    if (!file)
        return 0;
    int count = 0;
    char *record = NULL;
    for (size_t capacity = 0; getdelim(&record, &capacity, delimiter, file) > 0;)
        count += counts(record);
    free(record);
    fclose(file);
    return count;
}

static bool is_part_of_my_identity(const char *variable)
{
    size_t length = strcspn(variable, "=");
    for (int i = 0; i < IDENTITY_PARTS && variable[length]; i++) {
        const char *mine = getenv(identity[i]);
        if (mine && strlen(identity[i]) == length && strncmp(variable, identity[i], length) == 0)
            return strcmp(variable + length + 1, mine) == 0;
    }
    return false;
}

static bool has_my_identity(pid_t process)
{
    int parts = 0;
    for (int i = 0; i < IDENTITY_PARTS; i++)
        parts += getenv(identity[i]) != NULL;
    return count_records(process, "environ", '\0', is_part_of_my_identity) >= parts;
}

/* A debugger maps these files too, but only to read them. */
static bool is_code_of(const char *mapping, const char *library)
{
    return strstr(mapping, library) && strstr(mapping, " r-xp ");
}

static bool is_mpi_code(const char *mapping)
{
    return is_code_of(mapping, "/libmpi.so") || is_code_of(mapping, "/libmpi_") ||
           is_code_of(mapping, "/libmpich");
}

static bool is_parallel_code(const char *mapping)
{
    return is_mpi_code(mapping) || is_code_of(mapping, "/libam.so") ||
           is_code_of(mapping, "/libpmix.so");
}

bool ami_has_loaded_mpi(void)
{
    return count_records(0, "maps", '\n', is_mpi_code) > 0;
}

/* A PMI-1 launcher that is started by a rank may give a rank of its own the very same variables. */
static pid_t maker_of_pmi_socket(void)
{
    struct ucred maker = {0};
    getsockopt(pmi_parse_int(getenv("PMI_FD"), -1), SOL_SOCKET, SO_PEERCRED, &maker,
               &(socklen_t){sizeof maker});
    return maker.pid;
}

pid_t ami_find_parallel_ancestor(void)
{
    pid_t launcher = maker_of_pmi_socket();
    bool ran_exec = false; /* a program may fork first, and leave am_init to its child */
    for (pid_t process = parent_of(0, &ran_exec);
         process && process != launcher && has_my_identity(process);
         process = parent_of(process, &ran_exec))
        if (ran_exec && count_records(process, "maps", '\n', is_parallel_code))
            return process;
    return 0;
}
