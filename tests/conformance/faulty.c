/* Commits the fault that it is given, to show that a sanitizer's finding fails a job. */
#include "tests/conformance/check.h"

#include <pthread.h>

static void *configure(void *config)
{
    for (int i = 0; i < 100; i++)
        OK(am_config_set(config, "window", "64K"));
    return NULL;
}

/* On a thread that ends, so that no stack keeps the pointer. */
static void *leak(void *unused)
{
    make_config(NULL);
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    am_t *am = join_job(NULL);
    am_config_t *config = make_config(NULL);
    char *bytes = allocate(100);
    long arrived = 0;
    am_id_t id = serve(am, "count", count_message, &arrived);
    pthread_t thread;
    if (strcmp(argv[1], "overrun") == 0) {
        OK(am_send(am, next_rank(am), id, bytes, 108, 0));
    } else if (strcmp(argv[1], "undefined") == 0) {
        OK(am_counter_add(am, (void *)(bytes + 1), 1));
    } else if (strcmp(argv[1], "race") == 0) {
        EQUAL(pthread_create(&thread, NULL, configure, config), 0);
        configure(config);
        EQUAL(pthread_join(thread, NULL), 0);
    } else if (am_rank(am) == last_rank(am)) {
        EQUAL(pthread_create(&thread, NULL, leak, NULL), 0);
        EQUAL(pthread_join(thread, NULL), 0);
    }
    OK(am_finalize(am));
    am_config_destroy(config);
    free(bytes);
    return 0;
}
