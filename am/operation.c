#include "am/operation.h"

#include "am/memory.h"
#include "am/outbox.h"
#include "am/peers.h"

#include <stdlib.h>

struct operation *ami_operation_create(am_t *am, int rank)
{
    struct operation *operation = am->free_operations;
    if (operation)
        am->free_operations = operation->next_free;
    else
        operation = malloc(sizeof *operation);
    uint64_t token = operation ? ami_slots_add(&am->operations, operation) : 0;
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
    ami_slots_remove(&am->operations, operation->token);
    free(operation->shape);
    operation->next_free = am->free_operations;
    am->free_operations = operation;
}

int ami_operation_begin(am_t *am, struct operation *operation, int outcome)
{
    if (outcome != TRANSFER_STARTED) {
        discard(am, operation);
        return outcome;
    }
    am->operation_count++;
    am->operations_needing_calls += operation->needs_calls;
    ami_counter_raise(am, operation->counter);
    if (operation->mem)
        operation->mem->operations++;
    if (operation->remote)
        operation->remote->references++;
    ami_throttle_add(am, &am->peers[operation->transfer.rank].operations, sizeof *operation,
                     cause(am));
    return outcome;
}

int ami_operation_stream(am_t *am, struct operation *operation, const struct letter *letter)
{
    struct peer *peer = &am->peers[operation->transfer.rank];
    int status = ami_post(am, peer, letter, POST_BORROW);
    if (status < 0 || !peer->outbox)
        return ami_operation_begin(am, operation, status);
    operation->parcel = peer->last_parcel;
    operation->parcel->operation = operation;
    return ami_operation_begin(am, operation, TRANSFER_STARTED);
}

void ami_operation_finish(am_t *am, struct operation *operation, int status)
{
    am->moves++;
    am->operation_count--;
    am->operations_needing_calls -= operation->needs_calls;
    ami_throttle_remove(am, &am->peers[operation->transfer.rank].operations, sizeof *operation);
    if (operation->parcel && operation->parcel->blocked) {
        operation->parcel->blocked = false;
        operation->parcel->operation = NULL;
        operation->parcel->cancelled = status < 0;
    }
    if (operation->mem)
        operation->mem->operations--;
    if (operation->remote)
        ami_remote_unreference(operation->remote);
    if (operation->finish) {
        operation->finish(am, operation, status);
    } else {
        am->events++;
        ami_counter_lower(am, operation->counter, status);
    }
    discard(am, operation);
}

void ami_transfer_finished(void *core, struct transfer *transfer, int status)
{
    ami_operation_finish(core, (struct operation *)transfer, status);
}

void ami_operations_fail(am_t *am, const struct peer *peer)
{
    for (uint32_t i = 0; i < am->operations.count; i++) {
        struct operation *operation = am->operations.all[i].object;
        if (operation && (operation->awaits_reply || operation->needs_calls) &&
            operation->transfer.rank == peer->link.rank)
            ami_operation_finish(am, operation, ami_fail_gone(am, peer));
    }
}

void ami_operations_destroy(am_t *am)
{
    for (uint32_t i = 0; i < am->operations.count; i++)
        if (am->operations.all[i].object)
            discard(am, am->operations.all[i].object);
    FREE_CHAIN(am->free_operations, next_free);
    free(am->operations.all);
}
