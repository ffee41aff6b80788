/* The ranks of memory_test.c: regions and remotes against the system's limits. */
#include "tests/conformance/check.h"

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { COLLAPSE = 25 /* Linux 6.1's MADV_COLLAPSE */ };

/* The sum of a field, or with no field the number of lines. */
static long total_in(const char *path, const char *field)
{
    FILE *file = fopen(path, "r");
    CHECK(file);
    long total = 0;
    for (char line[4096]; fgets(line, sizeof line, file);)
        if (!field || strncmp(line, field, strlen(field)) == 0)
            total += field ? strtol(line + strlen(field), NULL, 10) : 1;
    fclose(file);
    return total;
}

static size_t bytes_in_memory_files(void)
{
    size_t bytes = 0;
    DIR *descriptors = opendir("/proc/self/fd");
    CHECK(descriptors);
    struct stat about;
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        if (fstatat(dirfd(descriptors), entry->d_name, &about, 0) == 0 && about.st_nlink == 0)
            bytes += (size_t)about.st_blocks * 512;
    closedir(descriptors);
    return bytes;
}

/* Only for the sizes that the cases use: the key's bytes, and zeros after them. */
struct key {
    size_t size;
    char bytes[120];
};

/* All ranks import all keys. One exchange carries them, since 100,000 would take a while. */
static void many_live_allocations(am_t *am)
{
    size_t count = (size_t)number_argument(), ranks = (size_t)am_size(am);
    uint64_t **bases = allocate(count * sizeof *bases);
    am_mem_t **mems = allocate(count * sizeof(am_mem_t *));
    struct key *keys = allocate(ranks * count * sizeof *keys);
    struct key *own = keys + (size_t)am_rank(am) * count;
    for (size_t i = 0; i < count; i++) {
        const void *key;
        OK(am_mem_alloc(am, 4 * KIB, (void **)&bases[i], &mems[i]));
        OK(am_mem_export(mems[i], &key, &own[i].size));
        CHECK(own[i].size <= sizeof own[i].bytes);
        memcpy(own[i].bytes, key, own[i].size);
    }
    OK(am_allgather(am, NULL, own, keys, count * sizeof *keys, NULL));
    for (size_t i = 0; i < ranks * count; i++) {
        am_remote_t *remote;
        am_remote_info_t info;
        OK(am_mem_import(am, keys[i].bytes, keys[i].size, &remote));
        OK(am_remote_info(remote, &info));
        CHECK(info.address);
        if (i % count % 7 == 0)
            OK(am_atomic(am, remote, 0, 8, AM_ATOMIC_ADD, i % count, 0, NULL, 0, NULL));
    }
    OK(am_quiesce(am));
    BELOW(total_in("/proc/self/maps", NULL), 1000);
    for (size_t i = 0; i < count; i += 7)
        EQUAL(*bases[i], ranks * i);
    free(keys);
    free(mems);
    free(bases);
}

/* The test sets the largest file to 16 MiB. */
static void only_live_memory_counts(am_t *am)
{
    struct segment first, later;
    segment_open(am, &first, 4 * KIB, ALLOCATED);
    long descriptors = count_descriptors();
    size_t bytes = bytes_in_memory_files();
    for (uint64_t round = 1; round <= 200; round++) {
        segment_open(am, &later, MIB, ALLOCATED);
        OK(am_atomic(am, later.of[next_rank(am)], MIB - 8, 8, AM_ATOMIC_ADD, round, 0, NULL, 0,
                     NULL));
        OK(am_quiesce(am));
        CHECK(memcmp(later.base + MIB - 8, &round, 8) == 0);
        segment_close(am, &later);
    }
    BELOW(count_descriptors(), descriptors + 2);
    BELOW(bytes_in_memory_files(), bytes + MIB);
    OK(am_put(am, first.of[next_rank(am)], 0, "old", 4, 0, NULL));
    OK(am_quiesce(am));
    CHECK(strcmp((char *)first.base, "old") == 0);
    void *base;
    FAILS(am_mem_alloc(am, 17 * MIB, &base, &later.mem), AM_ERR_LIMIT);
    ERROR_SAYS("ulimit -f");
    OK(am_mem_alloc(am, 16 * MIB, &base, &later.mem));
}

static void the_limit_on_mappings_is_named(am_t *am)
{
    size_t size = 2 * (size_t)number_argument() * (size_t)getpagesize();
    char *filler = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(filler != MAP_FAILED);
    for (char *page = filler; mprotect(page, 1, PROT_READ) == 0;)
        page += (size_t)2 * (size_t)getpagesize();
    void *base;
    am_mem_t *mem;
    int status = AM_OK;
    for (int i = 0; i < 4 && status == AM_OK; i++)
        status = am_mem_alloc(am, 4 * MIB, &base, &mem);
    munmap(filler, size);
    FAILS(status, AM_ERR_NOMEM);
    ERROR_SAYS("vm.max_map_count");
    OK(am_mem_alloc(am, 4 * MIB, &base, &mem));
}

/* The test counts its instructions. Gets are outstanding, as the other rank makes no call. */
__attribute__((noinline)) static void come_and_go(am_t *am, am_remote_t *far, size_t count)
{
    char *bytes = allocate(count);
    am_mem_t **mems = allocate(2 * count * sizeof(am_mem_t *));
    am_remote_t **remotes = allocate(count * sizeof(am_remote_t *));
    am_counter_t done = AM_COUNTER_INIT;
    for (size_t i = 0; i < count; i++)
        OK(am_get(am, bytes + i, far, 0, 1, 0, &done));
    for (int order = 0; order < 3; order++) {
        for (size_t i = 0; i < count; i++) {
            void *base;
            const void *key;
            size_t key_size;
            OK(am_mem_register(am, order == 2 ? bytes : bytes + count - 1 - i, 1, &mems[i]));
            OK(am_mem_alloc(am, 8, &base, &mems[count + i]));
            OK(am_mem_export(mems[i], &key, &key_size));
            OK(am_mem_import(am, key, key_size, &remotes[i]));
        }
        for (size_t i = 0; i < count; i++) {
            size_t which = order == 1 ? count - 1 - i : i;
            OK(am_remote_release(am, remotes[which]));
            OK(am_mem_release(am, mems[which]));
            OK(am_mem_release(am, mems[count + which]));
        }
    }
    EQUAL(done.pending, count);
    leave_mark("counted");
    OK(am_counter_wait(am, &done));
    free(remotes);
    free(mems);
    free(bytes);
}

static void regions_come_and_go(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 8, REGISTERED);
    if (am_rank(am) == 0) {
        await_mark("idle", am);
        come_and_go(am, segment.of[1], (size_t)number_argument());
    } else {
        OK(am_flush(am));
        leave_mark("idle");
        await_mark("counted", NULL);
    }
    segment_close(am, &segment);
}

static void share_with_all_and_use_neighbours(am_t *am)
{
    struct segment segment;
    segment_open(am, &segment, 16, MIXED);
    long descriptors = count_descriptors();
    for (int rank = 0; rank < am_size(am); rank++) {
        am_remote_info_t info;
        OK(am_remote_info(segment.of[rank], &info));
        CHECK(info.rank == rank && info.size == 16);
    }
    BELOW(count_descriptors(), descriptors + 4); /* the share's own links may still be settling */
    int64_t rank = am_rank(am), *got = (int64_t *)(void *)segment.base;
    OK(am_put(am, segment.of[next_rank(am)], 0, &rank, 8, 0, NULL));
    OK(am_put(am, segment.of[previous_rank(am)], 8, &rank, 8, 0, NULL));
    OK(am_quiesce(am));
    CHECK(got[0] == previous_rank(am) && got[1] == next_rank(am));
    segment_close(am, &segment);
}

static long huge_kib(void)
{
    return total_in("/proc/self/smaps_rollup", "ShmemPmdMapped:") +
           total_in("/proc/self/smaps_rollup", "AnonHugePages:");
}

static bool host_gives_huge_pages(bool shared)
{
    int fd = memfd_create("probe", 0);
    char *room = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(room != MAP_FAILED && ftruncate(fd, 2 * MIB) == 0);
    char *page = room + -(uintptr_t)room % (2 * MIB);
    long before = huge_kib();
    if (shared)
        CHECK(mmap(page, 2 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == page);
    else
        madvise(page, 2 * MIB, MADV_HUGEPAGE);
    *page = 1;
    if (shared)
        madvise(page, 2 * MIB, COLLAPSE);
    bool gives = huge_kib() > before;
    munmap(room, 4 * MIB);
    close(fd);
    return gives;
}

static void large_memory_is_in_huge_pages(am_t *am)
{
    if (!host_gives_huge_pages(am_size(am) > 1)) {
        puts("no huge pages");
        return;
    }
    struct segment small, large;
    segment_open(am, &small, 4 * KIB, ALLOCATED);
    long before = huge_kib();
    if (am_size(am) > 1)
        CHECK(before >= 2048); /* the ring that this rank writes */
    segment_open(am, &large, 2 * MIB + 8, ALLOCATED);
    OK(am_put(am, large.of[next_rank(am)], 0, "huge", 5, 0, NULL));
    OK(am_quiesce(am));
    CHECK(strcmp((char *)large.base, "huge") == 0);
    CHECK(huge_kib() >= before + 2048);
}

static volatile sig_atomic_t tracers_named;

static void count_tracer(int signal)
{
    (void)signal;
    tracers_named++;
}

/* No call reads the permission back, so a filter counts the calls that would set it. */
static void count_tracers_named(am_t *am)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_prctl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PR_SET_PTRACER, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0); /* as MPI does */
    CHECK(signal(SIGSYS, count_tracer) != SIG_ERR && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){LENGTH(rules), rules}) ==
          0);
    bool refused = number_argument();
    if (refused)
        forbid_system_call(SYS_process_vm_readv); /* with Yama's error */
    am = join_job(NULL);
    struct segment segment;
    segment_open(am, &segment, 8, REGISTERED);
    segment_close(am, &segment);
    OK(am_finalize(am));
    EQUAL(tracers_named, refused);
}

static void check_filled(am_t *am, const am_msg_t *msg, void *user)
{
    CHECK(msg->size == MIB && is_filled(msg->data, MIB, 1));
    count_message(am, msg, user);
}

/* The argument's rank is not dumpable. */
static void flush_and_stay_away(am_t *am)
{
    const char *rank = getenv("PMI_RANK");
    CHECK(options.arguments[0] && rank);
    if (strcmp(rank, options.arguments[0]) == 0)
        CHECK(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0);
    am = join_job(NULL);
    long arrived = 0;
    am_id_t id = serve(am, "large", check_filled, &arrived);
    struct segment segment;
    segment_open(am, &segment, MIB, ALLOCATED);
    fill(segment.base, MIB, 1);
    if (am_rank(am) == 1) {
        OK(am_send_zc(am, 0, id, segment.base, MIB, 0, NULL));
        OK(am_flush(am));
        await_mark("arrived", NULL);
    } else {
        WAIT_UNTIL(am, arrived);
        leave_mark("arrived");
    }
    segment_close(am, &segment);
    OK(am_finalize(am));
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(many_live_allocations),
        CASE(only_live_memory_counts),
        CASE(the_limit_on_mappings_is_named),
        CASE(regions_come_and_go, .settings = "cma=no window=64M"),
        CASE(share_with_all_and_use_neighbours),
        CASE(large_memory_is_in_huge_pages, .settings = "ring_size=2M"),
        CASE(count_tracers_named, .traits = OWN_INIT),
        CASE(flush_and_stay_away, .traits = OWN_INIT),
        END_OF_CASES,
    };
    (void)argc;
    return run_named_case(cases, argv);
}
