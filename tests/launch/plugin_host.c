/* Not linked with libam: twice, a thread loads it, joins the job, unloads it and ends. */
#include <am/am.h>
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>

#define LOAD(library, name)                                                                        \
    __typeof__(name) *loaded_##name;                                                               \
    *(void **)&loaded_##name = dlsym(library, #name)

static void ignore(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am, (void)msg, (void)user;
}

static void *use_plugin(void *path)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        errx(2, "%s", dlerror());
    LOAD(library, am_init);
    LOAD(library, am_register);
    LOAD(library, am_send);
    LOAD(library, am_rank);
    LOAD(library, am_size);
    LOAD(library, am_finalize);
    LOAD(library, am_last_error);
    am_t *am;
    am_id_t id;
    if (loaded_am_init(&am, NULL) < 0 || loaded_am_register(am, "ignore", ignore, NULL, &id) < 0)
        errx(1, "%s", loaded_am_last_error());
    int rank = loaded_am_rank(am), size = loaded_am_size(am);
    if (loaded_am_send(am, (rank + 1) % size, id, NULL, 0, 0) < 0 || loaded_am_finalize(am) < 0)
        errx(1, "%s", loaded_am_last_error());
    if (dlclose(library) != 0)
        errx(2, "%s", dlerror());
    printf("joined as %d of %d\n", rank, size);
    fflush(stdout);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: plugin_host LIBRARY [main-thread]");
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        if (argc > 2)
            use_plugin(argv[1]);
        else if (pthread_create(&thread, NULL, use_plugin, argv[1]) || pthread_join(thread, NULL))
            errx(2, "cannot run a thread");
    }
    return 0;
}
