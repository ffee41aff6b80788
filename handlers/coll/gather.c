/* am_gather and am_scatter. */
#include "handlers/coll/blocks.h"
#include "handlers/coll/rooted.h"

#include "am/mem/memory.h"

/* The root has a block for each member in all. action is what it does with the others' blocks. */
struct exchange {
    enum action action;
    char *own, *all;
    size_t size;
    int root;
};

static void add_transfer(struct collective *collective, enum action action, int member, char *data,
                         size_t size)
{
    ami_add_step(collective, action, rank_at(&collective->team->members, member), 0,
                 action == SEND ? data : NULL, data, size);
}

/* Copies from the first to the second in a gather, and the other way in a scatter. */
static void add_move(struct collective *collective, const struct exchange *exchange, char *first,
                     char *second, size_t size)
{
    if (exchange->action == RECEIVE)
        add_copy(collective, second, first, size);
    else
        add_copy(collective, first, second, size);
}

static void add_direct(struct collective *collective, const struct exchange *exchange)
{
    const struct subgroup *group = &collective->team->members;
    size_t size = exchange->size;
    if (group->index != exchange->root) {
        add_transfer(collective, opposite(exchange->action), exchange->root, exchange->own, size);
        return;
    }
    char *own_block = exchange->all + (size_t)group->index * size;
    if (exchange->action == RECEIVE)
        add_copy(collective, own_block, exchange->own, size);
    for (int apart = 1; apart < group->count; apart++) {
        int member = wrap(group, group->index + apart);
        add_transfer(collective, exchange->action, member, exchange->all + (size_t)member * size,
                     size);
    }
    if (overlaps((struct span){exchange->all, (size_t)group->count * size}, exchange->own, size))
        add_fence(collective);
    if (exchange->action == SEND)
        add_copy(collective, exchange->own, own_block, size);
}

/* The work space has the blocks of this rank's subtree, starting with its own. */
static void add_upwards(struct collective *collective, const struct exchange *exchange, char *work,
                        int reach, size_t subtree_size)
{
    const struct subgroup *group = &collective->team->members;
    size_t before = (size_t)group->index * exchange->size;
    add_fence(collective);
    if (group->index == exchange->root) {
        add_move(collective, exchange, work, exchange->all + before, subtree_size - before);
        add_move(collective, exchange, work + subtree_size - before, exchange->all, before);
    } else {
        add_transfer(collective, opposite(exchange->action), group->index - reach, work,
                     subtree_size);
    }
    add_fence(collective);
}

static void add_tree(struct collective *collective, const struct exchange *exchange)
{
    const struct subgroup *group = &collective->team->members;
    int position = wrap(group, group->index - exchange->root);
    int reach = tree_reach(position, group->count);
    size_t size = exchange->size, blocks = smaller(reach, group->count - position);
    char *work = ami_scratch(collective, blocks * size);
    if (!work)
        return;
    if (exchange->action == SEND)
        add_upwards(collective, exchange, work, reach, blocks * size);
    add_move(collective, exchange, exchange->own, work, size);
    for (size_t apart = (size_t)reach / 2; apart; apart /= 2)
        if (apart < blocks)
            add_transfer(collective, exchange->action, group->index + (int)apart,
                         work + apart * size, smaller(apart, blocks - apart) * size);
    if (exchange->action == RECEIVE)
        add_upwards(collective, exchange, work, reach, blocks * size);
}

static int run(am_t *am, am_team_t *team, enum call call, struct exchange exchange,
               am_counter_t *done)
{
    size_t size = exchange.size;
    int root = exchange.root;
    int status = check_arguments(ami_call_names[call], team, exchange.own,
                                 root == team->members.index ? exchange.all : exchange.own, size,
                                 (size_t)team->members.count, root);
    struct collective *collective;
    union signature signature = {{!done, call, .root = (unsigned)root, .size = size}};
    if (status == AM_OK)
        status = ami_collective_create(am, team, signature, &collective);
    if (status != AM_OK)
        return status;
    if (are_forwarded(team, size))
        add_tree(collective, &exchange);
    else
        add_direct(collective, &exchange);
    return ami_collective_run(am, collective, done);
}

int am_gather(am_t *am, am_team_t *team, const void *in, void *out, size_t size, int root,
              am_counter_t *done)
{
    ENTER(am);
    return run(am, team_or_world(am, team), CALL_GATHER,
               (struct exchange){RECEIVE, (char *)in, out, size, root}, done);
}

int am_scatter(am_t *am, am_team_t *team, const void *in, void *out, size_t size, int root,
               am_counter_t *done)
{
    ENTER(am);
    return run(am, team_or_world(am, team), CALL_SCATTER,
               (struct exchange){SEND, out, (char *)in, size, root}, done);
}
