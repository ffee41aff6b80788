/* This process: its clock, what it holds, and what it may call. */
#include "tests/conformance/check.h"

#include <dirent.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void pause_ms(int milliseconds)
{
    for (double end = now() + milliseconds * 1e-3; now() < end;)
        usleep(milliseconds < 10 ? 1000 : 10000);
}

void compute_us(int microseconds)
{
    for (double end = now() + microseconds * 1e-6; now() < end;)
        continue;
}

long process_status(const char *field)
{
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file);
    char line[256];
    long value = -1;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0)
            value = strtol(line + strlen(field) + 1, NULL, 10);
    fclose(file);
    CHECK(value >= 0);
    return value;
}

long count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    long count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count - 3; /* the dots, and the directory's own */
}

double seconds_queued(void)
{
    char line[128] = "0 0", *second;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (file) {
        CHECK(fgets(line, sizeof line, file));
        fclose(file);
    }
    strtod(line, &second);
    return strtod(second, NULL) * 1e-9;
}

void check_noticed_in_time(double died, double queued_before)
{
    double notice_seconds = now() - died;
    notice_seconds -= seconds_queued() - queued_before;
    BELOW(notice_seconds, 1);
}

static size_t memory_at_reset;

void reset_peak_memory(void)
{
    malloc_trim(0); /* or free memory left by earlier cases would hide growth */
    FILE *file = fopen("/proc/self/clear_refs", "w");
    CHECK(file);
    CHECK(fputs("5", file) >= 0 && fclose(file) == 0);
    memory_at_reset = peak_memory();
}

size_t peak_memory(void)
{
    return (size_t)process_status("VmHWM") * KIB;
}

size_t memory_growth(void)
{
    if (getenv("LIBAM_TEST_SANITIZED"))
        return 0;
    size_t peak = peak_memory();
    return peak > memory_at_reset ? peak - memory_at_reset : 0;
}

void forbid_system_call(unsigned call)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}
