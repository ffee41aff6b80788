/* Strided puts and gets. */
#include "shmem/network.h"

#define STRIDE_MAX ((ptrdiff_t)1 << 48)

/* Strides count elements. Negative ones work too, although the specification has none. */
static struct blocks blocks_of(const char *call, size_t element, ptrdiff_t dst, ptrdiff_t sst,
                               size_t bsize, size_t count)
{
    if (dst > STRIDE_MAX || dst < -STRIDE_MAX || sst > STRIDE_MAX || sst < -STRIDE_MAX)
        amsh_fail(call, "no object has room for strides of %td and %td", dst, sst);
    struct blocks blocks = {bytes_of(bsize, element), bsize ? count : 0, dst * (ptrdiff_t)element,
                            sst * (ptrdiff_t)element};
    if (blocks.count && dst == sst && dst == (ptrdiff_t)bsize)
        return (struct blocks){bytes_of(blocks.size, count), 1, 0, 0};
    return blocks;
}

/* Checks that all the blocks are symmetric. Returns where the first is mapped, or NULL. */
static char *map_blocks(const char *call, const char *first, ptrdiff_t stride, struct blocks blocks,
                        int pe)
{
    require_pe(call, pe, amsh_job.size);
    if (blocks.count == 0)
        return NULL;
    size_t reach = bytes_of(blocks.count - 1, (size_t)(stride < 0 ? -stride : stride));
    size_t span = reach + blocks.size < reach ? SIZE_MAX : reach + blocks.size;
    size_t before = stride < 0 ? reach : 0;
    const char *lowest = (const char *)((uintptr_t)first - before);
    char *mapped = find_mapped(lowest, span, pe);
    if (!mapped && !amsh_is_constant(lowest, span))
        require_symmetric(call, lowest, span);
    return mapped ? mapped + before : NULL;
}

void amsh_copy_blocks(char *dest, const char *source, struct blocks blocks)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)blocks.count; i++)
        copy(dest + i * blocks.dest_stride, source + i * blocks.source_stride, blocks.size);
}

static void put_blocks(char *dest, const char *source, struct blocks blocks, int pe,
                       const char *call, shmem_ctx_t ctx)
{
    char *mapped = map_blocks(call, dest, blocks.dest_stride, blocks, pe);
    if (mapped) {
        amsh_copy_blocks(mapped, source, blocks);
        return;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)blocks.count; i++)
        amsh_network_put(dest + i * blocks.dest_stride, source + i * blocks.source_stride,
                         blocks.size, pe, call, ctx, BLOCKING);
}

void amsh_get_blocks(char *dest, const char *source, struct blocks blocks, int pe, const char *call,
                     shmem_ctx_t ctx)
{
    const char *mapped = map_blocks(call, source, blocks.source_stride, blocks, pe);
    if (mapped) {
        amsh_copy_blocks(dest, mapped, blocks);
        atomic_thread_fence(memory_order_acquire); /* as in get */
        return;
    }
    for (ptrdiff_t i = 0; i < (ptrdiff_t)blocks.count; i++)
        amsh_network_get(dest + i * blocks.dest_stride, source + i * blocks.source_stride,
                         blocks.size, pe, call, ctx, NON_BLOCKING);
    amsh_quiet(call, context_of(ctx));
}

__attribute__((noinline)) static void move(void *dest, const void *source, ptrdiff_t dst,
                                           ptrdiff_t sst, size_t bsize, size_t count, int pe,
                                           size_t element, bool is_put, const char *call,
                                           shmem_ctx_t ctx)
{
    struct blocks blocks = blocks_of(call, element, dst, sst, bsize, count);
    (is_put ? put_blocks : amsh_get_blocks)(dest, source, blocks, pe, call, ctx);
}

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): T is a type */
#define STRIDED(T, size, elements, blocks, is_put) \
    WITH_CONTEXT(void, elements, \
                 (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
                 move(dest, source, dst, sst, 1, nelems, pe, size, is_put, CALL, ctx)) \
    WITH_CONTEXT(void, blocks, \
                 (T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize, \
                  size_t nblocks), \
                 move(dest, source, dst, sst, bsize, nblocks, pe, size, is_put, CALL, ctx))
#define TYPED(T, N, unused) \
    STRIDED(T, sizeof(T), N##_iput, N##_ibput, true) \
    STRIDED(T, sizeof(T), N##_iget, N##_ibget, false)
#define SIZED(bits) \
    STRIDED(void, bits / 8, _iput##bits, _ibput##bits, true) \
    STRIDED(void, bits / 8, _iget##bits, _ibget##bits, false)
/* NOLINTEND(bugprone-macro-parentheses) */

AM_SHMEM_RMA(TYPED, )
AM_SHMEM_BITS(SIZED)
/* clang-format on */
