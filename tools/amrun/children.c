#include "tools/amrun/children.h"

#include "am/boot/pmi_wire.h"

#include <dirent.h>
#include <signal.h>
#include <sys/wait.h>

static bool could_wait_for(idtype_t kind, pid_t pid)
{
    siginfo_t info;
    return waitid(kind, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool children_exist(void)
{
    return could_wait_for(P_ALL, 0);
}

/* Only a child can be waited for, and its number is not used again until we reap it. */
static int kill_one_generation(void)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    int killed = 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = pmi_parse_int(entry->d_name, 0);
        if (pid > 0 && could_wait_for(P_PID, pid) && kill(pid, SIGKILL) == 0)
            killed++;
    }
    closedir(processes);
    return killed;
}

void children_kill_all(void)
{
    for (int killed; children_exist() && (killed = kill_one_generation()) > 0;)
        while (killed-- > 0)
            wait(NULL);
}
