#include <am/am.h>
#include <stdio.h>

static void greet(am_t *am, const am_msg_t *msg, void *user)
{
    (void)user;
    printf("rank %d got \"%s\" from rank %d\n", am_rank(am), (const char *)msg->data, msg->source);
}

int main(void)
{
    am_t *am;
    am_id_t id;
    if (am_init(&am, NULL) < 0 || am_register(am, "greet", greet, NULL, &id) < 0 ||
        am_send(am, (am_rank(am) + 1) % am_size(am), id, "hello", sizeof "hello", 0) < 0 ||
        am_finalize(am) < 0) { /* finalize first runs every message in flight */
        fprintf(stderr, "hello: %s\n", am_last_error());
        return 1;
    }
    return 0;
}
