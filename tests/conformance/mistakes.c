/* Makes the mistake that it is given with a message or a buffer, or "none", for a memory checker.
 */
#include <am/am.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SMALL = 24, LARGE = 1 << 20, MESSAGES = 3000 };

static const char *mistake;
static const volatile char *kept;
static volatile char sink;

static int is(const char *name)
{
    return strcmp(mistake, name) == 0;
}

static void must(int status)
{
    if (status < 0) {
        fprintf(stderr, "%s\n", am_last_error());
        exit(3);
    }
}

static void receive(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)user;
    kept = msg->data;
    sink = kept[strncmp(mistake, "overrun", strlen("overrun")) == 0 ? msg->size : 0];
}

/* Nothing here is a mistake: padding is sent, and a put fills memory that its owner never wrote. */
static void behave(am_t *am, am_id_t id, char *buffer)
{
    int other = 1 - am_rank(am);
    buffer[0] = 1;
    for (int i = 0; i < MESSAGES; i++)
        must(am_send(am, i % 2, id, buffer, 1 + (size_t)i % 700, 0));
    am_mem_t *mem;
    am_remote_t *remotes[2];
    char *source = calloc(1, LARGE);
    must(am_mem_register(am, buffer, LARGE, &mem));
    must(am_mem_share(am, mem, remotes));
    must(am_put(am, remotes[other], 0, source, LARGE, 0, NULL));
    must(am_quiesce(am));
    if (buffer[LARGE / 2])
        exit(4);
    must(am_mem_release(am, mem));
    free(source);
}

int main(int argc, char **argv)
{
    mistake = argv[argc - 1];
    am_t *am;
    am_id_t id;
    am_counter_t done = AM_COUNTER_INIT;
    must(am_init(&am, NULL));
    must(am_register(am, "receive", receive, NULL, &id));
    char *buffer = is("none") ? malloc(LARGE) : calloc(1, LARGE);
    if (is("none")) {
        behave(am, id, buffer);
    } else if (is("free")) {
        while (!done.pending) /* a socket may take all of it at once */
            must(am_send_zc(am, 1 - am_rank(am), id, buffer, LARGE, 0, &done));
        free(buffer);
        buffer = NULL;
    } else {
        must(am_send(am, 1 - am_rank(am), id, buffer, strstr(mistake, "large") ? LARGE : SMALL,
                     strstr(mistake, "batched") ? AM_BATCH : 0));
    }
    must(am_quiesce(am));
    if (strncmp(mistake, "keep", strlen("keep")) == 0)
        sink = *kept;
    must(am_finalize(am));
    free(buffer);
    return 0;
}
