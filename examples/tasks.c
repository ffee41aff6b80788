/*
 * A small task runtime (remote calls that return values, work stealing and termination), searching
 * an unbalanced tree of known size.
 *
 *     cc tasks.c $(pkg-config --cflags --libs libam) -o tasks && amrun -n 4 ./tasks
 */
#include <am/am.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "tasks: %s\n", am_last_error());
        exit(1);
    }
}

/* ---- Remote calls. A request carries its future's address, and the reply brings it back. ---- */

struct future {
    am_counter_t ready;
    void *value;
    size_t size;
};

struct envelope {
    struct future *future;
};

static am_id_t reply_id;

/* The result goes to value, which must have room for the largest that the procedure returns. */
static void call(am_t *am, int rank, am_id_t procedure, struct future *future, void *value)
{
    *future = (struct future){AM_COUNTER_INIT, value, 0};
    check(am_counter_add(am, &future->ready, 1));
    struct envelope envelope = {future};
    check(am_send(am, rank, procedure, &envelope, sizeof envelope, 0));
}

static void reply(am_t *am, const am_msg_t *request, const void *value, size_t size)
{
    void *buffer;
    check(am_reserve(am, request->source, reply_id, sizeof(struct envelope) + size, 0, &buffer));
    struct envelope *envelope = memcpy(buffer, request->data, sizeof *envelope);
    memcpy(envelope + 1, value, size);
    check(am_commit(am, sizeof *envelope + size));
}

static void on_reply(am_t *am, const am_msg_t *msg, void *user)
{
    (void)user;
    const struct envelope *envelope = msg->data;
    struct future *future = envelope->future;
    future->size = msg->size - sizeof *envelope;
    memcpy(future->value, envelope + 1, future->size);
    check(am_counter_add(am, &future->ready, -1));
}

/* Returns the result's size. Other ranks' calls are served meanwhile. */
static size_t await(am_t *am, struct future *future)
{
    check(am_counter_wait(am, &future->ready));
    return future->size;
}

/* ---- The tree. A node owns a range of numbers, keeps the first and splits the rest. ---- */

enum { TREE_SIZE = 20000000 };

struct node {
    uint64_t number, subtree_size;
};

struct tally {
    uint64_t nodes, sum_of_numbers, loots;
};

static uint64_t hash(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15 + 1;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 32;
}

/* Lopsided: one child gets anything from all of the rest to a 128th of it. */
static void split(struct node node, struct node children[2])
{
    uint64_t random = hash(node.number), rest = node.subtree_size - 1;
    uint64_t first = (random >> 8) % (rest + 1) >> random % 8;
    children[0] = (struct node){node.number + 1 + first, rest - first};
    children[1] = (struct node){node.number + 1, first};
}

/* ---- The scheduler ---- */

enum { NODES_PER_POLL = 512, STEAL_ATTEMPTS = 2, MAX_LOOT = 32, MAX_LIFELINES = 31 };

struct worker {
    am_t *am;
    am_id_t steal, hunger, gift, report;
    am_counter_t work; /* 1 while this rank has nodes or is looking for some */
    struct node *stack;
    size_t height, capacity;
    uint64_t random;
    bool hungry[MAX_LIFELINES]; /* i: the rank 2^i places before this one waits for a gift */
    struct tally tally;
};

static void push(struct worker *worker, const struct node *nodes, size_t count)
{
    if (worker->height + count > worker->capacity) {
        worker->capacity = 2 * (worker->height + count);
        struct node *grown = realloc(worker->stack, worker->capacity * sizeof *nodes);
        if (!grown) {
            perror("tasks");
            exit(1);
        }
        worker->stack = grown;
    }
    for (size_t i = 0; i < count; i++)
        worker->stack[worker->height++] = nodes[i];
}

static void explore(struct worker *worker)
{
    for (int i = 0; i < NODES_PER_POLL && worker->height > 0; i++) {
        struct node node = worker->stack[--worker->height], children[2];
        worker->tally.nodes++;
        worker->tally.sum_of_numbers += node.number;
        split(node, children);
        for (int child = 0; child < 2; child++)
            if (children[child].subtree_size > 0)
                push(worker, &children[child], 1);
    }
}

/* Takes half of the stack from the bottom, where the large subtrees are. Returns its bytes. */
static size_t take_loot(struct worker *worker, struct node loot[MAX_LOOT])
{
    size_t count = worker->height / 2 < MAX_LOOT ? worker->height / 2 : MAX_LOOT;
    if (count > 0) {
        worker->height -= count;
        memcpy(loot, worker->stack, count * sizeof *loot);
        memmove(worker->stack, worker->stack + count, worker->height * sizeof *loot);
        worker->tally.loots++;
    }
    return count * sizeof *loot;
}

static void on_steal(am_t *am, const am_msg_t *request, void *worker)
{
    struct node loot[MAX_LOOT];
    reply(am, request, loot, take_loot(worker, loot));
}

static void steal(struct worker *worker)
{
    am_t *am = worker->am;
    uint64_t others = (uint64_t)am_size(am) - 1;
    for (int i = 0; i < STEAL_ATTEMPTS && others > 0 && worker->height == 0; i++) {
        worker->random = hash(worker->random);
        int victim = (am_rank(am) + 1 + (int)(worker->random % others)) % am_size(am);
        struct future future;
        struct node loot[MAX_LOOT];
        call(am, victim, worker->steal, &future, loot);
        push(worker, loot, await(am, &future) / sizeof *loot);
    }
}

/*
 * A thief that never gave up would keep the job from falling quiet. So it leaves word with a few
 * ranks, its lifelines, and sleeps until one of them has nodes to spare.
 */
static void call_lifelines(struct worker *worker)
{
    am_t *am = worker->am;
    for (int line = 0; 1L << line < am_size(am); line++) {
        int rank = (int)((am_rank(am) + (1L << line)) % am_size(am));
        check(am_send(am, rank, worker->hunger, &line, sizeof line, 0));
    }
}

static void on_hunger(am_t *am, const am_msg_t *msg, void *user)
{
    (void)am;
    struct worker *worker = user;
    worker->hungry[*(const int *)msg->data] = true;
}

static void feed_the_hungry(struct worker *worker)
{
    am_t *am = worker->am;
    for (int line = 0; 1L << line < am_size(am) && worker->height > 1; line++) {
        if (worker->hungry[line]) {
            worker->hungry[line] = false;
            struct node loot[MAX_LOOT];
            int rank = (int)((am_rank(am) - (1L << line) + am_size(am)) % am_size(am));
            check(am_send(am, rank, worker->gift, loot, take_loot(worker, loot), 0));
        }
    }
}

static void on_gift(am_t *am, const am_msg_t *msg, void *user)
{
    struct worker *worker = user;
    push(worker, msg->data, msg->size / sizeof(struct node));
    if (worker->work.pending == 0)
        check(am_counter_add(am, &worker->work, 1));
}

/* Returns once no rank has work and no message is in flight. */
static void run(struct worker *worker)
{
    am_t *am = worker->am;
    am_counter_t finished = AM_COUNTER_INIT;
    check(am_counter_add(am, &worker->work, 1));
    check(am_quiesce_start(am, &worker->work, &finished));
    while (finished.pending > 0) {
        if (worker->work.pending == 0) {
            check(am_wait(am, -1));
        } else if (worker->height > 0) {
            explore(worker);
            check(am_poll(am));
            feed_the_hungry(worker);
        } else {
            steal(worker);
            if (worker->height == 0)
                call_lifelines(worker);
            if (worker->height == 0) /* a send may run handlers, and so bring a gift */
                check(am_counter_add(am, &worker->work, -1));
        }
    }
    check(finished.status);
}

/* ---- The result, fetched by remote calls ---- */

static void on_report(am_t *am, const am_msg_t *request, void *user)
{
    struct worker *worker = user;
    reply(am, request, &worker->tally, sizeof worker->tally);
}

static bool report(const struct worker *worker)
{
    struct tally total = {0};
    uint64_t most = 0;
    for (int rank = 0; rank < am_size(worker->am); rank++) {
        struct future future;
        struct tally tally = {0};
        call(worker->am, rank, worker->report, &future, &tally);
        await(worker->am, &future);
        total.nodes += tally.nodes;
        total.sum_of_numbers += tally.sum_of_numbers;
        total.loots += tally.loots;
        most = tally.nodes > most ? tally.nodes : most;
    }
    bool right = total.nodes == TREE_SIZE &&
                 total.sum_of_numbers == (uint64_t)TREE_SIZE * (TREE_SIZE - 1) / 2;
    printf("ranks: %d\nnodes: %" PRIu64 "\nmost_on_one_rank: %" PRIu64 "\nsteals: %" PRIu64
           "\ncheck: %s\n",
           am_size(worker->am), total.nodes, most, total.loots, right ? "passed" : "FAILED");
    return right;
}

int main(void)
{
    am_t *am;
    check(am_init(&am, NULL));
    struct worker worker = {.am = am, .work = AM_COUNTER_INIT, .random = (uint64_t)am_rank(am)};
    check(am_register(am, "reply", on_reply, NULL, &reply_id));
    check(am_register(am, "steal", on_steal, &worker, &worker.steal));
    check(am_register(am, "hunger", on_hunger, &worker, &worker.hunger));
    check(am_register(am, "gift", on_gift, &worker, &worker.gift));
    check(am_register(am, "report", on_report, &worker, &worker.report));

    if (am_rank(am) == 0)
        push(&worker, &(struct node){0, TREE_SIZE}, 1);
    run(&worker);
    bool right = am_rank(am) != 0 || report(&worker);
    check(am_finalize(am)); /* the other ranks answer rank 0's calls in here */
    free(worker.stack);
    return !right;
}
