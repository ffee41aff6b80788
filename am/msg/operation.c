#include "am/msg/operation.h"

#include "am/mem/memory.h"
#include "am/msg/flow.h"
#include "am/msg/pending.h"
#include "base/checker.h"

#include <stdlib.h>

struct operation *ami_operation_create(am_t *am, int rank)
{
    struct operation *operation = am->operations.spare;
    if (operation)
        am->operations.spare = operation->next_free;
    else
        operation = malloc(sizeof *operation);
    uint64_t token = operation ? ami_handle_add(&am->operations.handles, operation) : 0;
    if (!token) {
        free(operation);
        ami_set_error("out of memory for an operation on rank %d", rank);
        return NULL;
    }
    *operation = (struct operation){.transfer.rank = rank, .token = token};
    return operation;
}

static void discard(am_t *am, struct operation *operation)
{
    ami_handle_remove(&am->operations.handles, operation->token);
    free(operation->shape);
    free(operation->copy);
    operation->next_free = am->operations.spare;
    am->operations.spare = operation;
}

int ami_operation_begin(am_t *am, struct operation *operation, int outcome)
{
    if (outcome != TRANSFER_STARTED) {
        discard(am, operation);
        return outcome;
    }
    am->operations.count++;
    am->operations.needing_calls += operation->needs_calls;
    ami_counter_raise(am, operation->counter);
    if (operation->mem)
        operation->mem->operations++;
    if (!(operation->mem && operation->mem->allocation.size) &&
        ami_mem_touches_allocation(am, operation->transfer.local, operation->transfer.size))
        LIST_INSERT_HEAD(&am->operations.straddling, operation, straddling);
    if (operation->remote)
        operation->remote->references++;
    ami_gauge_add(am, &peer_of(am, operation->transfer.rank)->operations, sizeof *operation,
                  cause(am), false);
    return outcome;
}

/* What lies between the blocks is not the transfer's. */
static void show_blocks(const am_shape_t *shape, size_t dims, const char *start, bool written)
{
    if (dims) {
        for (size_t i = 0; i < shape->count[dims - 1]; i++)
            show_blocks(shape, dims - 1, start + i * shape->local_stride[dims - 1], written);
        return;
    }
    ami_checker_expect_live(start, shape->block_size);
    if (written)
        ami_checker_mark_written(start, shape->block_size);
}

/* The peer or a device used the buffer, so a checker has not seen it, nor whether it was freed. */
__attribute__((cold, noinline)) static void
show_buffer_to_checker(const struct operation *operation)
{
    const struct transfer *transfer = &operation->transfer;
    const am_shape_t whole = {.block_size = transfer->size};
    const am_shape_t *shape = operation->shape ? operation->shape : &whole;
    show_blocks(shape, shape->dims, transfer->local, transfer->kind != TRANSFER_PUT);
}

void ami_operation_finish(am_t *am, struct operation *operation, int status)
{
    note_progress(am);
    if (unlikely(am->checked) && status == AM_OK && !operation->has_returned_source)
        show_buffer_to_checker(operation);
    am->operations.count--;
    am->operations.needing_calls -= operation->needs_calls;
    ami_gauge_remove(am, &peer_of(am, operation->transfer.rank)->operations, sizeof *operation);
    if (operation->pending && operation->pending->blocked) {
        operation->pending->blocked = false;
        operation->pending->operation = NULL;
        operation->pending->cancelled |= status < 0;
    }
    peer_of(am, operation->transfer.rank)->fenced_writes -= operation->is_fenced;
    if (operation->mem)
        operation->mem->operations--;
    if (operation->straddling.le_prev)
        LIST_REMOVE(operation, straddling);
    if (operation->remote)
        ami_remote_unreference(operation->remote);
    if (operation->finish) {
        operation->finish(am, operation, status);
    } else {
        count_events(am, 1);
        ami_counter_lower(am, operation->counter, status);
    }
    discard(am, operation);
}

void ami_operation_fence(am_t *am, struct operation *operation)
{
    operation->is_fenced = true;
    peer_of(am, operation->transfer.rank)->fenced_writes++;
}

void ami_transfer_finished(void *core, struct transfer *transfer, int status)
{
    ami_operation_finish(core, (struct operation *)transfer, status);
}

void ami_operations_fail(am_t *am, const struct peer *peer)
{
    for (uint32_t i = 0; i < am->operations.handles.count; i++) {
        struct operation *operation = am->operations.handles.all[i].object;
        if (operation && (operation->awaits_reply || operation->needs_calls) &&
            operation->transfer.rank == peer->link.rank)
            ami_operation_finish(am, operation, ami_fail_gone(am, peer));
    }
}

bool ami_operations_use(const am_t *am, struct span memory)
{
    const struct operation *operation;
    LIST_FOREACH (operation, &am->operations.straddling, straddling)
        if (overlaps(memory, operation->transfer.local, operation->transfer.size))
            return true;
    return false;
}

void ami_operations_destroy(am_t *am)
{
    for (uint32_t i = 0; i < am->operations.handles.count; i++)
        if (am->operations.handles.all[i].object)
            discard(am, am->operations.handles.all[i].object);
    FREE_CHAIN(am->operations.spare, next_free);
    free(am->operations.handles.all);
}
