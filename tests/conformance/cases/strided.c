/* Strided puts and gets, against a block-by-block copy. */
#include "tests/conformance/cases/cases.h"

#define ROOM (512 * KIB)
enum { OFFSET = 5 };

static size_t span(const am_shape_t *shape, const size_t *strides)
{
    size_t bytes = shape->block_size;
    for (size_t dim = 0; dim < shape->dims; dim++)
        bytes += (shape->count[dim] - 1) * strides[dim];
    return bytes;
}

/* Blocks never overlap. A third of the strides leave no gap, which invites merging. */
static am_shape_t random_shape(uint64_t *state)
{
    static const size_t block_sizes[] = {1, 4, 8, 8, 16, 24, 100, 1024, 9001, 70000};
    for (;;) {
        am_shape_t shape = {.block_size = block_sizes[draw(state, LENGTH(block_sizes))]};
        size_t dims = draw(state, 4) ? 1 + draw(state, 3) : draw(state, AM_MAX_DIMS + 1);
        for (; shape.dims < dims; shape.dims++) {
            size_t dim = shape.dims;
            shape.count[dim] = 1 + draw(state, dims > 3 ? 3 : dims > 1 ? 40 : 5000);
            shape.local_stride[dim] = span(&shape, shape.local_stride) + draw(state, 3) * 4;
            shape.remote_stride[dim] = span(&shape, shape.remote_stride) + draw(state, 3) * 7;
        }
        if (span(&shape, shape.local_stride) < ROOM - 64 &&
            span(&shape, shape.remote_stride) < ROOM - 64)
            return shape;
    }
}

static void copy_blocks(char *to, const size_t *to_strides, const char *from,
                        const size_t *from_strides, const am_shape_t *shape, size_t dims)
{
    if (dims-- == 0) {
        memcpy(to, from, shape->block_size);
        return;
    }
    for (size_t i = 0; i < shape->count[dims]; i++)
        copy_blocks(to + i * to_strides[dims], to_strides, from + i * from_strides[dims],
                    from_strides, shape, dims);
}

struct exchange {
    struct segment segment;
    am_shape_t shape;
    char *expected;
    long notices;
};

static void check_notice(am_t *am, const am_msg_t *msg, void *user)
{
    struct exchange *exchange = user;
    CHECK(msg->placed == exchange->segment.base + OFFSET);
    EQUAL(msg->placed_size, span(&exchange->shape, exchange->shape.remote_stride));
    CHECK(memcmp(msg->placed, exchange->expected + OFFSET, msg->placed_size) == 0);
    CHECK(msg->size == 5 && memcmp(msg->data, "note", 5) == 0);
    count_message(am, msg, &exchange->notices);
}

static void put_and_get_back(am_t *am, struct exchange *exchange, am_id_t id, char *local)
{
    const am_shape_t *shape = &exchange->shape;
    const size_t *near = shape->local_stride, *far = shape->remote_stride;
    size_t near_size = span(shape, near) + 32, far_size = span(shape, far) + 32;
    am_remote_t *next = exchange->segment.of[next_rank(am)];
    char *expected = exchange->expected;
    fill(exchange->segment.base, far_size, 0);
    fill(expected, far_size, 0);
    fill(local, near_size, 1 + (uint64_t)previous_rank(am));
    copy_blocks(expected + OFFSET, far, local, near, shape, shape->dims);
    fill(local, near_size, 1 + (uint64_t)am_rank(am));
    exchange->notices = 0;
    OK(am_barrier(am));

    am_counter_t done = AM_COUNTER_INIT;
    OK(am_put_strided(am, next, OFFSET, local, shape, id, "note", id ? 5 : 0, 0, &done));
    OK(am_counter_wait(am, &done));
    OK(am_quiesce(am));
    EQUAL(exchange->notices, id != 0);
    CHECK(memcmp(exchange->segment.base, expected, far_size) == 0);

    memset(expected, 0, near_size);
    copy_blocks(expected, near, local, near, shape, shape->dims);
    memset(local, 0, near_size);
    OK(am_get_strided(am, local, next, OFFSET, shape, 0, &done));
    OK(am_counter_wait(am, &done));
    CHECK(memcmp(local, expected, near_size) == 0);
    OK(am_barrier(am));
}

static void random_shapes_move_their_blocks_and_nothing_else(am_t *am)
{
    struct exchange exchange = {.expected = allocate(ROOM)};
    am_id_t id = serve(am, "notice", check_notice, &exchange);
    char *local = allocate(ROOM);
    uint64_t state = options.seed;
    for (enum memory_kind kind = ALLOCATED; kind <= REGISTERED; kind++) {
        segment_open(am, &exchange.segment, ROOM, kind);
        for (long i = scaled(60); i > 0; i--) {
            exchange.shape = random_shape(&state);
            put_and_get_back(am, &exchange, i % 3 ? id : 0, local);
        }
        segment_close(am, &exchange.segment);
    }
    free(local);
    free(exchange.expected);
}

/* Wherever puts and gets need no call from the owner, neither do strided ones. */
static void shapes_move_while_the_owner_makes_no_call(am_t *am)
{
    enum { FLUSHED, ABSENT, FINISHED };
    struct board *board = board_open(am);
    struct segment segment;
    segment_open(am, &segment, ROOM, REGISTERED);
    am_remote_t *far = segment.of[last_rank(am)];
    char *local = allocate(ROOM), *expected = allocate(ROOM), *back = allocate(ROOM);
    OK(am_get(am, local, far, 0, 8, 0, NULL));
    OK(am_quiesce(am));
    OK(am_flush(am));
    /* Over datagrams, another rank's flush may need this one to acknowledge a packet again. */
    board_add(board, FLUSHED);
    board_await(board, FLUSHED, am_size(am), am);
    board_add(board, ABSENT);
    board_await(board, ABSENT, am_size(am), NULL);
    am_remote_info_t info;
    OK(am_remote_info(far, &info));
    EQUAL(!(info.needs_poll & AM_POLL_STRIDED), !(info.needs_poll & AM_POLL_TRANSFER));
    uint64_t state = options.seed;
    for (long i = scaled(40); i && am_rank(am) == 0 && !(info.needs_poll & AM_POLL_STRIDED); i--) {
        am_shape_t shape = random_shape(&state);
        const size_t *near = shape.local_stride;
        size_t near_size = span(&shape, near), far_size = span(&shape, shape.remote_stride);
        am_counter_t done = AM_COUNTER_INIT;
        fill(local, near_size, (uint64_t)i);
        copy_blocks(expected, shape.remote_stride, local, near, &shape, shape.dims);
        OK(am_put_strided(am, far, 0, local, &shape, 0, NULL, 0, 0, &done));
        OK(am_counter_wait(am, &done));
        OK(am_get(am, back, far, 0, far_size, 0, &done));
        OK(am_counter_wait(am, &done));
        CHECK(memcmp(back, expected, far_size) == 0);
        fill(local, near_size, 0);
        fill(back, near_size, 0);
        copy_blocks(local, near, expected, shape.remote_stride, &shape, shape.dims);
        OK(am_get_strided(am, back, far, 0, &shape, 0, &done));
        OK(am_counter_wait(am, &done));
        CHECK(memcmp(back, local, near_size) == 0);
    }
    board_add(board, FINISHED);
    board_await(board, FINISHED, am_size(am), NULL);
    segment_close(am, &segment);
    board_close(board);
    free(back);
    free(expected);
    free(local);
}

static void a_progress_thread_serves_everything(am_t *am)
{
    struct board *board = board_open(am);
    struct segment segment;
    segment_open(am, &segment, 64, REGISTERED);
    am_remote_t *next = segment.of[next_rank(am)];
    am_remote_info_t info;
    OK(am_remote_info(next, &info));
    EQUAL(info.needs_poll, 0);
    if (am_rank(am) == 0) {
        uint32_t words[2];
        am_counter_t done = AM_COUNTER_INIT;
        OK(am_atomic(am, next, 8, 4, AM_ATOMIC_ADD, 7, 0, NULL, 0, &done));
        OK(am_counter_wait(am, &done));
        OK(am_get_strided(am, words, next, 0, &(am_shape_t){4, 1, {2}, {4}, {8}}, 0, &done));
        OK(am_counter_wait(am, &done));
        CHECK(words[0] == 0 && words[1] == 7);
        board_add(board, 0);
    }
    board_await(board, 0, 1, NULL);
    segment_close(am, &segment);
    board_close(board);
}

static void a_put_can_transpose(am_t *am)
{
    enum { ROWS = 30, COLUMNS = 50 };
    double matrix[ROWS][COLUMNS];
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            matrix[row][column] = row * 100 + column;
    struct segment segment;
    segment_open(am, &segment, sizeof matrix, MIXED);
    am_shape_t shape = {8, 2, {COLUMNS, ROWS}, {8, 8 * COLUMNS}, {8 * ROWS, 8}};
    OK(am_put_strided(am, segment.of[next_rank(am)], 0, matrix, &shape, 0, NULL, 0, 0, NULL));
    memset(&shape, 0, sizeof shape); /* only the bulk buffer is borrowed */
    OK(am_quiesce(am));
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            CHECK(((double *)segment.base)[column * ROWS + row] == matrix[row][column]);
    segment_close(am, &segment);
}

/* Under a sanitizer, what lies between the two is forbidden. */
static void blocks_may_lie_in_separate_allocations(am_t *am)
{
    enum { BLOCK = 4096 };
    char *blocks[2] = {memset(allocate(BLOCK), 7, BLOCK), memset(allocate(BLOCK), 7, BLOCK)};
    int last = (uintptr_t)blocks[1] > (uintptr_t)blocks[0];
    size_t stride = (uintptr_t)blocks[last] - (uintptr_t)blocks[!last];
    const am_shape_t shape = {BLOCK, 1, {2}, {stride}, {BLOCK}};
    struct segment segment;
    segment_open(am, &segment, (size_t)2 * BLOCK, REGISTERED);
    am_remote_t *next = segment.of[next_rank(am)];
    am_counter_t done = AM_COUNTER_INIT;
    OK(am_put_strided(am, next, 0, blocks[!last], &shape, 0, NULL, 0, 0, &done));
    OK(am_counter_wait(am, &done));
    for (int i = 0; i < 2; i++)
        memset(blocks[i], 0, BLOCK);
    OK(am_get_strided(am, blocks[!last], next, 0, &shape, 0, &done));
    OK(am_counter_wait(am, &done));
    for (int i = 0; i < 2; i++) {
        CHECK(all_bytes_are(blocks[i], BLOCK, 7));
        free(blocks[i]);
    }
    segment_close(am, &segment);
}

static void empty_shapes_notify_and_bad_ones_are_refused(am_t *am)
{
    static const am_shape_t bad[] = {
        {8, 1, {9}, {8}, {8}},
        {8, 1, {2}, {8}, {57}},
        {8, 1, {3}, {8}, {SIZE_MAX / 2 + 1}},
        {8, 2, {SIZE_MAX / 2 + 2, 2}, {8, 8}, {8, 8}},
        {.block_size = 8, .dims = AM_MAX_DIMS + 1},
    };
    long notices = 0;
    am_id_t id = serve(am, "count", count_message, &notices);
    char data[128];
    memset(data, 1, sizeof data);
    struct segment segment;
    segment_open(am, &segment, 64, MIXED);
    am_remote_t *next = segment.of[next_rank(am)];
    for (size_t i = 0; i < LENGTH(bad); i++) {
        FAILS(am_put_strided(am, next, 0, data, &bad[i], id, NULL, 0, 0, NULL), AM_ERR_ARG);
        FAILS(am_get_strided(am, data, next, 0, &bad[i], 0, NULL), AM_ERR_ARG);
    }
    am_shape_t empty = {8, 2, {4, 0}, {8, 32}, {8, 32}};
    OK(am_put_strided(am, next, 0, data, &empty, id, NULL, 0, 0, NULL));
    OK(am_get_strided(am, data, next, 0, &empty, 0, NULL));
    OK(am_quiesce(am));
    EQUAL(notices, 1);
    CHECK(all_bytes_are(segment.base, 64, 0) && all_bytes_are(data, sizeof data, 1));
    segment_close(am, &segment);
}

const struct test_case strided_cases[] = {
    CASE(random_shapes_move_their_blocks_and_nothing_else, .traits = CORE),
    CASE(shapes_move_while_the_owner_makes_no_call, .traits = CORE, .min_ranks = 2),
    CASE(a_progress_thread_serves_everything, .traits = PROCESS, .min_ranks = 2,
         .settings = "threads=progress cma=no"),
    CASE(a_put_can_transpose),
    CASE(blocks_may_lie_in_separate_allocations, .traits = CORE),
    CASE(empty_shapes_notify_and_bad_ones_are_refused),
    END_OF_CASES,
};
