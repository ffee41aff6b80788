#include "handlers/rma/shape.h"

#include "am/mem/memory.h"

#include <string.h>

bool ami_grid_measure(struct grid grid, size_t *span, size_t *total)
{
    bool overflow = false;
    *span = *total = grid.block_size;
    for (size_t dim = 0; dim < grid.dims; dim++) {
        size_t reach;
        overflow |= __builtin_mul_overflow(*total, grid.count[dim], total);
        overflow |= __builtin_mul_overflow(grid.count[dim] - 1, grid.stride[dim], &reach);
        overflow |= __builtin_add_overflow(*span, reach, span);
    }
    return !overflow && *span <= PTRDIFF_MAX && *total <= PTRDIFF_MAX / 2;
}

am_shape_t ami_shape_simplify(const am_shape_t *given)
{
    am_shape_t shape = {.block_size = given->block_size};
    for (size_t dim = 0; dim < given->dims; dim++) {
        size_t count = given->count[dim], merged;
        if (count == 0 || shape.block_size == 0)
            return (am_shape_t){0};
        if (count == 1)
            continue;
        if (shape.dims == 0 && given->local_stride[dim] == shape.block_size &&
            given->remote_stride[dim] == shape.block_size &&
            !__builtin_mul_overflow(shape.block_size, count, &merged)) {
            shape.block_size = merged;
            continue;
        }
        shape.count[shape.dims] = count;
        shape.local_stride[shape.dims] = given->local_stride[dim];
        shape.remote_stride[shape.dims++] = given->remote_stride[dim];
    }
    return shape;
}

static size_t common_divisor(size_t a, size_t b)
{
    while (b) {
        size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Each side's blocks start at multiples of the period, so two columns of an array never meet. */
bool ami_blocks_may_meet(const am_shape_t *shape, struct span local, struct span remote)
{
    if (!overlaps(local, remote.data, remote.size))
        return false;
    size_t period = 0;
    for (size_t dim = 0; dim < shape->dims; dim++)
        period = common_divisor(common_divisor(period, shape->local_stride[dim]),
                                shape->remote_stride[dim]);
    if (!period)
        return true;
    size_t shift = (size_t)labs((long)((uintptr_t)local.data - (uintptr_t)remote.data)) % period;
    return shift < shape->block_size || period - shift < shape->block_size;
}

static inline void copy_each(char *to, size_t to_stride, const char *from, size_t from_stride,
                             size_t count, size_t size)
{
    for (; count; count--, to += to_stride, from += from_stride)
        memmove(to, from, size);
}

/* The constant sizes become single moves. */
static void copy_row(char *to, size_t to_stride, const char *from, size_t from_stride, size_t count,
                     size_t size)
{
    if (size == 8)
        copy_each(to, to_stride, from, from_stride, count, 8);
    else if (size == 4)
        copy_each(to, to_stride, from, from_stride, count, 4);
    else if (size == 16)
        copy_each(to, to_stride, from, from_stride, count, 16);
    else
        copy_each(to, to_stride, from, from_stride, count, size);
}

size_t ami_grid_offset(struct grid grid, size_t block)
{
    size_t offset = 0;
    for (size_t dim = 0; dim < grid.dims; block /= grid.count[dim++])
        offset += block % grid.count[dim] * grid.stride[dim];
    return offset;
}

void ami_grid_copy(struct grid source, const char *from, char *to, const size_t *to_stride,
                   size_t total)
{
    struct grid target = {source.block_size, source.dims, source.count, to_stride};
    size_t size = source.block_size, row = source.count[0];
    for (size_t block = 0; block < total / size; block += row)
        copy_row(to + (to_stride ? ami_grid_offset(target, block) : block * size),
                 to_stride ? to_stride[0] : size, from + ami_grid_offset(source, block),
                 source.stride[0], row, size);
}

void ami_grid_unpack(struct grid grid, char *base, const struct fragment *fragment)
{
    size_t size = grid.block_size;
    for (size_t done = 0, step; done < fragment->size; done += step) {
        size_t block = (fragment->offset + done) / size, within = (fragment->offset + done) % size;
        size_t left = fragment->size - done;
        size_t whole = within ? 0 : smaller(left / size, grid.count[0] - block % grid.count[0]);
        char *to = base + ami_grid_offset(grid, block) + within;
        step = whole ? whole * size : smaller(left, size - within);
        if (whole)
            copy_row(to, grid.stride[0], fragment->data + done, size, whole, size);
        else
            memcpy(to, fragment->data + done, step);
    }
}
