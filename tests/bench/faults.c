/* Stands in front of libam, and damages what it moves as little as possible. */
#include <am/am.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define DAMAGED_UPDATE 100

/* A batched word is damaged once in the whole run; other messages, in their last bit. */
int am_send(am_t *am, int rank, am_id_t id, const void *data, size_t size, unsigned flags)
{
    static unsigned long batched;
    if (!size || ((flags & AM_BATCH) && (am_rank(am) || ++batched != DAMAGED_UPDATE)))
        return REAL(am_send)(am, rank, id, data, size, flags);
    char *copy = malloc(size);
    if (!copy)
        return AM_ERR_NOMEM;
    memcpy(copy, data, size);
    copy[size - 1] ^= 1;
    int status = REAL(am_send)(am, rank, id, copy, size, flags);
    free(copy);
    return status;
}

int am_put(am_t *am, am_remote_t *to, size_t offset, const void *from, size_t size, unsigned flags,
           am_counter_t *done)
{
    return REAL(am_put)(am, to, offset, from, size / 2, flags, done);
}

int am_put_strided(am_t *am, am_remote_t *to, size_t offset, const void *from,
                   const am_shape_t *shape, am_id_t id, const void *data, size_t data_size,
                   unsigned flags, am_counter_t *done)
{
    am_shape_t longer = *shape;
    longer.count[0]++;
    return REAL(am_put_strided)(am, to, offset, from, &longer, id, data, data_size, flags, done);
}

int am_atomic(am_t *am, am_remote_t *at, size_t offset, size_t width, am_atomic_op_t op,
              uint64_t operand, uint64_t expected, void *old, unsigned flags, am_counter_t *done)
{
    return REAL(am_atomic)(am, at, offset, width, op, operand + 1, expected, old, flags, done);
}

int am_allreduce(am_t *am, am_team_t *team, const void *in, void *out, size_t count, am_type_t type,
                 am_op_t op, am_counter_t *done)
{
    return REAL(am_allreduce)(am, team, in, out, count, type, type == AM_DOUBLE ? AM_MAX : op,
                              done);
}
