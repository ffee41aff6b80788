/* Measures and copies strided memory. */
#ifndef HANDLERS_RMA_SHAPE_H
#define HANDLERS_RMA_SHAPE_H

#include "am/packet.h"

/* One side of a shape. */
struct grid {
    size_t block_size, dims;
    const size_t *count, *stride;
};

/* Merges what is contiguous on both sides, and turns every empty shape into one empty block. */
am_shape_t ami_shape_simplify(const am_shape_t *given);
/* The bytes from the first block's start to the last one's end, and in the blocks. */
bool ami_grid_measure(struct grid grid, size_t *span, size_t *total);
/* False only if no block of one side shares a byte with the other. The spans are the sides'. */
bool ami_blocks_may_meet(const am_shape_t *shape, struct span local, struct span remote);
/* Where a block starts. Dimension 0 counts fastest. */
size_t ami_grid_offset(struct grid grid, size_t block);
/* A NULL to_stride packs the blocks. */
void ami_grid_copy(struct grid source, const char *from, char *to, const size_t *to_stride,
                   size_t total);
/* Spreads a fragment of the packed blocks, which may begin and end inside one. */
void ami_grid_unpack(struct grid grid, char *base, const struct fragment *fragment);

static inline struct grid local_grid(const am_shape_t *shape)
{
    return (struct grid){shape->block_size, shape->dims, shape->count, shape->local_stride};
}

static inline struct grid remote_grid(const am_shape_t *shape)
{
    return (struct grid){shape->block_size, shape->dims, shape->count, shape->remote_stride};
}

#endif
