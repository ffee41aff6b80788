/*
 * Wraps the user's handlers, placers and done functions, where something must happen around them:
 * with threads the lock is let go, so that other threads can send, the watchdog is told, and a
 * memory checker is shown where a message ends.
 */
#include "am/progress/threads.h"

#include "am/msg/names.h"
#include "base/checker.h"

#include <string.h>

static inline void advance_serial(struct callback *callback)
{
    /* Release: pairs with the acquire in ami_watch_callbacks. Only the poller stores here. */
    atomic_store_explicit(&callback->serial,
                          atomic_load_explicit(&callback->serial, memory_order_relaxed) + 1,
                          memory_order_release);
}

/* Returns how deep the lock was held, or 0 if it is kept. */
static inline unsigned begin(am_t *am, const char *name, int source)
{
    struct callback *callback = &am->threads->callback;
    /* Relaxed: advance_serial publishes them. */
    atomic_store_explicit(&callback->name, name, memory_order_relaxed);
    atomic_store_explicit(&callback->source, source, memory_order_relaxed);
    advance_serial(callback);
    if (!am->lock.threaded)
        return 0;
    callback->thread = this_thread();
    return am->lock.mutex_depth ? ami_step_out(am) : step_out_of_bias(am);
}

static inline void end(am_t *am, unsigned depth)
{
    if (depth && unlikely(!lock_by_bias(am, depth))) {
        ami_step_in_unbiased(am, depth);
        note_progress(am); /* for threads that went to sleep meanwhile */
    }
    am->threads->callback.thread = 0;
    advance_serial(&am->threads->callback);
}

static void run_handler(am_t *am, const am_msg_t *msg, void *user)
{
    const struct name *name = user;
    unsigned depth = begin(am, name->text, msg->source);
    name->wrapped.handler(am, msg, name->wrapped.user);
    end(am, depth);
}

/* The checker knows the bounds and the life of a block from malloc, but not of a packet. */
static void run_handler_on_a_copy(am_t *am, const am_msg_t *msg, void *user)
{
    const struct name *name = user;
    const struct assembly *assembly = &peer_at(am, msg->source)->assembly;
    bool in_own_block =
        assembly->buffer == msg->data && (assembly->capacity || name->wrapped.placer);
    size_t size = msg->count > 1 ? msg->count * pad8(msg->size) : msg->size;
    void *block =
        in_own_block ? NULL : malloc(size); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
    am_msg_t copy = *msg;
    if (block)
        copy.data = memcpy(block, msg->data, size);
    ami_checker_mark_written(copy.data, size);
    ami_checker_mark_written(msg->placed, msg->placed_size);
    run_handler(am, &copy, user);
    free(block);
}

static void *run_placer(am_t *am, int source, size_t size, void *user)
{
    const struct name *name = user;
    unsigned depth = begin(am, name->text, source);
    void *place = name->wrapped.placer(am, source, size, name->wrapped.user);
    end(am, depth);
    return place;
}

void ami_wrap_binding(const am_t *am, struct name *name, struct binding *binding)
{
    name->wrapped = *binding;
    binding->handler = am->checked ? run_handler_on_a_copy : run_handler;
    binding->placer = binding->placer ? run_placer : NULL;
    binding->user = name;
}

void ami_run_done(am_t *am, am_counter_t *counter)
{
    void (*done)(am_t *, am_counter_t *) = counter->done;
    unsigned depth = begin(am, NULL, am->rank);
    done(am, counter);
    end(am, depth);
}
