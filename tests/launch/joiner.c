/* A rank that joins its job in the way that its argument names, and checks that the job works. */
#include <am/am.h>
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : errx(3, "line %d: %s", __LINE__, #condition))

static void check(int status)
{
    if (status >= 0)
        return;
    printf("status %d: %s\n", status, am_last_error());
    exit(1);
}

static void note_sender(am_t *am, const am_msg_t *msg, void *sender)
{
    (void)am;
    *(int *)sender = msg->source;
}

static am_t *join(const am_config_t *config)
{
    am_t *am;
    check(am_init(&am, config));
    int rank = am_rank(am);
    int size = am_size(am);
    int sender = -1;
    am_id_t id;
    check(am_register(am, "note", note_sender, &sender, &id));
    check(am_send(am, (rank + 1) % size, id, NULL, 0, 0));
    check(am_quiesce(am));
    EXPECT(sender == (rank + size - 1) % size);
    printf("joined as %d of %d\n", rank, size);
    fflush(stdout);
    return am;
}

static void once(void)
{
    check(am_finalize(join(NULL)));
}

/* Once after a finalize, and once beside a live am_t. */
static void thrice(void)
{
    once();
    am_t *first = join(NULL);
    once();
    check(am_finalize(first));
}

static void fork_between(void)
{
    once();
    pid_t child = fork();
    if (child == 0) {
        am_t *am;
        EXPECT(am_init(&am, NULL) == AM_ERR_STATE);
        exit(0); /* runs the destructor, which must not speak for the parent */
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    once();
}

static int launcher_descriptor(void)
{
    const char *number = getenv("PMI_FD");
    EXPECT(number);
    return (int)strtol(number, NULL, 10);
}

static void reuse_descriptor(void)
{
    once();
    int fd = launcher_descriptor();
    EXPECT(fcntl(fd, F_GETFD) == FD_CLOEXEC);
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && dup2(ends[0], fd) == fd);
    am_t *am;
    char byte;
    EXPECT(am_init(&am, NULL) == AM_ERR_CONFIG);
    EXPECT(recv(ends[1], &byte, 1, MSG_DONTWAIT) < 0);
}

static void lose_launcher(void)
{
    int ends[2];
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    EXPECT(dup2(ends[0], launcher_descriptor()) >= 0 && close(ends[1]) == 0);
    once();
}

/* Rank 1 leaves with success but without am_finalize, while the others are busy elsewhere. */
static void desert(void)
{
    if (am_rank(join(NULL)) != 1)
        pause();
}

static void desert_second_time(void)
{
    once();
    join(NULL);
}

static void skip_destructors(void)
{
    thrice();
    _exit(0);
}

static void crash(void)
{
    printf("before joining\n");
    am_t *am = join(NULL);
    printf("last words of %d\n", am_rank(am));
    check(am_barrier(am));
    raise(SIGKILL);
}

static void abort_now(am_t *am, const am_msg_t *msg, void *user)
{
    (void)msg, (void)user;
    const char *status = getenv("STATUS");
    EXPECT(status);
    printf("an unfinished line");
    am_abort(am, (int)strtol(status, NULL, 10));
}

/* The last rank aborts in a handler. The others never call the library again. */
static void abort_job(void)
{
    am_t *am = join(NULL);
    am_id_t id;
    check(am_register(am, "abort", abort_now, NULL, &id));
    if (am_rank(am) == am_size(am) - 1) {
        check(am_send(am, am_rank(am), id, NULL, 0, 0));
        check(am_wait(am, -1));
    }
    for (;;)
        pause();
}

static void abort_unjoined(void)
{
    abort_now(NULL, NULL, NULL);
}

static void run_helper(void)
{
    const char *command = getenv("HELPER");
    EXPECT(command);
    printf("helper: %d\n", WEXITSTATUS(system(command))); // NOLINT(cert-env33-c)
    fflush(stdout);
}

/* Only one rank runs it, so a helper that took that rank's place would wait for the others. */
static void help_after_joining(void)
{
    am_t *am = join(NULL);
    if (am_rank(am) == 0)
        run_helper();
    check(am_finalize(am));
}

static void help_before_joining(void)
{
    run_helper();
    once();
}

static void join_in_child(void)
{
    pid_t child = fork();
    int status;
    if (child == 0)
        once();
    else
        EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

static int gather_alone(const void *mine, void *all, size_t size, void *result)
{
    memmove(all, mine, size);
    return *(int *)result;
}

static void join_by_allgather(int result)
{
    am_config_t *config;
    check(am_config_create(&config, NULL));
    check(am_config_set_allgather(config, 0, 1, gather_alone, &result));
    check(am_finalize(join(config)));
    am_config_destroy(config);
}

static void own_allgather(void)
{
    join_by_allgather(0);
}

static void failing_allgather(void)
{
    join_by_allgather(17);
}

/* Plays a second process too, whose first word, after the entry's own two, is a later version's. */
static int gather_with_later_version(const void *mine, void *all, size_t size, void *unused)
{
    (void)unused;
    unsigned char *theirs = (unsigned char *)all + size;
    memcpy(all, mine, size);
    memcpy(theirs, mine, size);
    theirs[8]++;
    return 0;
}

static void other_version(void)
{
    am_config_t *config;
    check(am_config_create(&config, NULL));
    check(am_config_set_allgather(config, 0, 2, gather_with_later_version, NULL));
    check(am_finalize(join(config)));
}

static void list_hosts(void)
{
    am_t *am = join(NULL);
    am_rank_info_t info;
    printf("hosts:");
    for (int rank = 0; am_rank_info(am, rank, &info) == 1; rank++)
        printf(" %s=%d", info.host, info.host_index);
    printf("\n");
    check(am_finalize(am));
}

static void list_libraries(void)
{
    once();
    FILE *maps = fopen("/proc/self/maps", "r");
    EXPECT(maps);
    for (char line[4096]; fgets(line, sizeof line, maps);)
        fputs(line, stdout);
    fclose(maps);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"once", once},
                {"thrice", thrice},
                {"fork", fork_between},
                {"reuse-descriptor", reuse_descriptor},
                {"lose-launcher", lose_launcher},
                {"desert", desert},
                {"desert-second-time", desert_second_time},
                {"skip-destructors", skip_destructors},
                {"crash", crash},
                {"abort", abort_job},
                {"abort-unjoined", abort_unjoined},
                {"help-after-joining", help_after_joining},
                {"help-before-joining", help_before_joining},
                {"join-in-child", join_in_child},
                {"own-allgather", own_allgather},
                {"failing-allgather", failing_allgather},
                {"other-version", other_version},
                {"list-hosts", list_hosts},
                {"list-libraries", list_libraries}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        if (strcmp(argc > 1 ? argv[1] : "once", ways[i].name) == 0) {
            ways[i].run();
            return 0;
        }
    }
    errx(2, "no way to join is called %s", argv[1]);
}
