/* Calls handlers: for whole messages, for runs, and for messages that come in fragments. */
#include "am/msg/receive.h"

#include "am/trace/observe.h"

#include <stdlib.h>
#include <string.h>

/* A buffer that is kept for the next message saves its page faults, but hides its misuse. */
#define SPARE_MAX ((size_t)32 << 20)

/* Messages that are held for a name go first, so until then the name counts as unbound. */
static bool find_binding(am_t *am, am_id_t id, struct binding *binding)
{
    const struct binding *cached = cached_binding(am, id);
    if (likely(cached)) {
        *binding = *cached;
        return true;
    }
    const struct name *name = ami_names_find(am, id, binding);
    return binding->handler && !name->first_unexpected;
}

void ami_dispatch_whole(am_t *am, am_id_t id, const am_msg_t *msg)
{
    struct binding binding;
    if (likely(find_binding(am, id, &binding)))
        run_handler(am, &binding, msg);
    else
        ami_unexpected_keep(am, msg, id);
}

void *ami_ask_placer(am_t *am, int source, am_id_t id, size_t total)
{
    struct binding binding;
    if (!find_binding(am, id, &binding) || !binding.placer)
        return NULL;
    return binding.placer(am, source, total, binding.user);
}

void ami_assembly_begin(am_t *am, struct peer *peer, void *buffer, size_t total)
{
    size_t capacity = 0;
    ami_assembly_end(am, &peer->assembly);
    if (!buffer && am->receive.spare.capacity >= total) {
        buffer = am->receive.spare.buffer;
        capacity = am->receive.spare.capacity;
        am->receive.spare = (struct assembly){0};
    } else if (!buffer && total <= PTRDIFF_MAX && (buffer = malloc(total))) {
        capacity = total;
    } else if (!buffer) {
        ami_lose_message(am, peer->link.rank, total);
    }
    peer->assembly = (struct assembly){buffer, capacity, total, 0};
}

bool ami_assembly_add(struct assembly *assembly, const struct fragment *fragment)
{
    /* After a fragment that was lost, and reported, the rest of its message is dropped. */
    if (fragment->total != assembly->total)
        return false;
    if (fragment->offset == assembly->filled) {
        if (assembly->buffer)
            memcpy(assembly->buffer + fragment->offset, fragment->data, fragment->size);
        assembly->filled += fragment->size;
    }
    return assembly->filled == assembly->total;
}

void ami_assembly_end(am_t *am, struct assembly *assembly)
{
    if (assembly->capacity > am->receive.spare.capacity && assembly->capacity <= SPARE_MAX &&
        !am->checked) {
        free(am->receive.spare.buffer);
        am->receive.spare = *assembly;
    } else if (assembly->capacity) {
        free(assembly->buffer);
    }
    *assembly = (struct assembly){0};
}

void ami_assembly_dispatch(am_t *am, struct peer *peer, am_id_t id, void *placed,
                           size_t placed_size)
{
    struct assembly *assembly = &peer->assembly;
    am_msg_t msg = {peer->link.rank, assembly->buffer, assembly->total, placed, placed_size, 1};
    if (assembly->buffer)
        ami_dispatch_whole(am, id, &msg);
    ami_assembly_end(am, assembly);
}

void ami_dispatch(am_t *am, const struct fragment *fragment, void *placed, size_t placed_size)
{
    if (likely(fragment->size == fragment->total)) {
        ami_dispatch_whole(
            am, fragment->id,
            &(am_msg_t){fragment->source, fragment->data, fragment->size, placed, placed_size, 1});
        return;
    }
    struct peer *peer = peer_of(am, fragment->source);
    struct assembly *assembly = &peer->assembly;
    if (fragment->offset == 0)
        ami_assembly_begin(am, peer,
                           ami_ask_placer(am, fragment->source, fragment->id, fragment->total),
                           fragment->total);
    if (ami_assembly_add(assembly, fragment))
        ami_assembly_dispatch(am, peer, fragment->id, placed, placed_size);
}

static bool message_run(am_t *am, const struct fragment *fragment)
{
    ami_dispatch(am, fragment, NULL, 0);
    return true;
}

/* The observer times these calls as one. They end early if a handler changes the name. */
__attribute__((noinline)) static const char *dispatch_observed(am_t *am, struct tally *tally,
                                                               am_msg_t *msg, const char *end)
{
    size_t stride = run_stride(msg->size), most = msg->count;
    const char *data = msg->data;
    const am_id_t id = tally->id;
    const struct binding binding = tally->binding;
    size_t count = 0;
    msg->count = 1;
    ami_observe_calls_start(am, tally, msg, most);
    for (bool bound = true; bound && data < end && !turn_is_over(am); spend_budget(am)) {
        size_t allowed = smaller(budget_allowance(am), most - count), left = allowed;
        do {
            msg->data = data;
            data += stride;
            count_events(am, 1);
            binding.handler(am, msg, binding.user);
        } while (--left && likely(cached_binding(am, id)));
        count += allowed - left;
        bound = cached_binding(am, id);
    }
    ami_observe_calls_end(am, count);
    return data;
}

/* Runs the messages from data on. Returns where the turn ended, or else the run's end. */
static const char *dispatch_run(am_t *am, int source, const struct run *run, const char *data)
{
    size_t stride = run_stride(run->size);
    const char *end = (const char *)(run + 1) + run->count * stride;
    am_id_t id = run->id;
    am_msg_t msg = {source, data, run->size, NULL, 0, (size_t)(end - data) / stride};
    struct binding binding;
    am->origin = (uint64_t)run->origin << PACKET_ORIGIN_SHIFT;
    if (find_binding(am, id, &binding)) {
        if (binding.takes_runs) {
            run_handler(am, &binding, &msg);
            return end;
        }
        if (unlikely(binding.observed))
            data = dispatch_observed(am, binding.user, &msg, end);
    }
    for (msg.count = 1; data < end && !turn_is_over(am); spend_budget(am)) {
        const char *stop = data + smaller(budget_allowance(am) * stride, (size_t)(end - data));
        /* The name is looked up each time, since a handler may change it. */
        for (; data < stop; data += stride) {
            const struct binding *cached = cached_binding(am, id);
            msg.data = data;
            if (likely(cached)) {
                count_events(am, 1);
                cached->handler(am, &msg, cached->user);
            } else {
                ami_dispatch_whole(am, id, &msg);
            }
        }
    }
    return data;
}

bool ami_dispatch_runs(am_t *am, struct peer *hop, int source, struct span batch)
{
    struct deferred_queue *deferred = &hop->deferred;
    const char *data = batch.data;
    size_t done = deferred->batch_done;
    deferred->batch_done = 0;
    for (size_t at = 0; at < batch.size;) {
        const struct run *run = (const struct run *)(const void *)(data + at);
        size_t first = at += sizeof *run;
        if (at <= batch.size)
            at += run->count * run_stride(run->size);
        if (at > batch.size || run->origin >= (uint32_t)am->size) {
            ami_reject_packet(am, hop->link.rank);
            break;
        }
        done = done > first ? done : first;
        if (done < at && !turn_is_over(am))
            done = (size_t)(dispatch_run(am, source, run, data + done) - data);
        if (done < at) {
            deferred->batch_done = done;
            return false;
        }
    }
    return true;
}

static bool batch_run(am_t *am, const struct fragment *fragment)
{
    return ami_dispatch_runs(am, peer_of(am, fragment->source), fragment->source,
                             (struct span){fragment->data, fragment->size});
}

int am_msg_keep(am_t *am, const am_msg_t *msg, void **data)
{
    ENTER(am);
    if (!msg || !data || msg->source < 0 || msg->source >= am->size)
        return ami_fail(AM_ERR_ARG, "am_msg_keep: data is NULL, or msg is not a handler's");
    if (!in_handler(am))
        return ami_fail(AM_ERR_STATE, "am_msg_keep: only a message's handler can keep it");
    const struct assembly *assembly = &peer_at(am, msg->source)->assembly;
    if (assembly->capacity && assembly->buffer == msg->data) {
        *data = assembly->buffer;
        peer_of(am, msg->source)->assembly.capacity = 0;
        return AM_OK;
    }
    size_t size = msg->count > 1 ? msg->count * pad8(msg->size) : msg->size;
    *data = malloc(size ? size : 1);
    if (!*data)
        return ami_fail_errno("am_msg_keep");
    memcpy(*data, msg->data, size);
    return AM_OK;
}

const struct protocol ami_message_protocol = {.run = message_run};
const struct protocol ami_batch_protocol = {.run = batch_run};
