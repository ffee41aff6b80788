/*
 * Moves an N-dimensional array from one block layout to another, as a parallel FFT does between its
 * passes. Who sends what to whom, and in which order, is worked out once and then run many times.
 *
 *     cc -O2 transpose.c $(pkg-config --cflags --libs libam) -o transpose && amrun -n 4 ./transpose
 */
#include <am/am.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static am_t *am;

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "transpose: %s\n", am_last_error());
        exit(1);
    }
}

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory) {
        perror("transpose");
        exit(1);
    }
    return memory;
}

/* ---- A layout gives each rank one box of the array, which may be empty ---- */

typedef uint64_t element;

struct box {
    size_t dims;
    size_t start[AM_MAX_DIMS], end[AM_MAX_DIMS];
    size_t order[AM_MAX_DIMS]; /* the dimensions, from the one that varies fastest in memory */
};

static size_t volume(const struct box *box)
{
    size_t count = 1;
    for (size_t d = 0; d < box->dims; d++)
        count *= box->end[d] > box->start[d] ? box->end[d] - box->start[d] : 0;
    return count;
}

static struct box common_part(struct box a, const struct box *b)
{
    for (size_t d = 0; d < a.dims; d++) {
        a.start[d] = a.start[d] > b->start[d] ? a.start[d] : b->start[d];
        a.end[d] = a.end[d] < b->end[d] ? a.end[d] : b->end[d];
    }
    return a;
}

/* The bytes between neighbours along a dimension. */
static size_t stride(const struct box *box, size_t dimension)
{
    size_t bytes = sizeof(element);
    for (const size_t *d = box->order; *d != dimension; d++)
        bytes *= box->end[*d] - box->start[*d];
    return bytes;
}

static size_t offset_of(const struct box *box, const size_t *point)
{
    size_t offset = 0;
    for (size_t d = 0; d < box->dims; d++)
        offset += (point[d] - box->start[d]) * stride(box, d);
    return offset;
}

/* ---- The pattern: one strided put for each rank whose new box meets this rank's old one ---- */

struct transfer {
    int rank;
    long turn; /* the schedule starts transfers in this order */
    size_t local_offset, remote_offset;
    am_shape_t shape;
};

struct pattern {
    element *from, *to; /* this rank's boxes */
    struct transfer *transfers;
    int *sources;
    size_t transfer_count, source_count;
    size_t bytes_between_hosts;
    am_remote_t **targets;
    am_id_t ready, landed;
    bool *is_ready; /* by rank: its new box may be overwritten */
    am_counter_t unfinished;
};

static struct transfer describe_transfer(const struct box *from, const struct box *to)
{
    struct box part = common_part(*from, to);
    struct transfer transfer = {.local_offset = offset_of(from, part.start),
                                .remote_offset = offset_of(to, part.start),
                                .shape.block_size = sizeof(element)};
    am_shape_t *shape = &transfer.shape;
    /* In the target's order, so that the writes are sequential. */
    for (const size_t *d = to->order; d < to->order + to->dims; d++) {
        size_t count = part.end[*d] - part.start[*d];
        size_t local = stride(from, *d), remote = stride(to, *d);
        if (shape->dims == 0 && local == shape->block_size && remote == shape->block_size) {
            shape->block_size *= count; /* contiguous at both ends */
        } else if (count > 1) {
            shape->count[shape->dims] = count;
            shape->local_stride[shape->dims] = local;
            shape->remote_stride[shape->dims++] = remote;
        }
    }
    return transfer;
}

static int host_of(int rank)
{
    am_rank_info_t info;
    check(am_rank_info(am, rank, &info));
    return info.host_index;
}

/*
 * Other hosts come first, so that the network works while this core copies within its own. Each
 * host starts with the next one, and each rank with the next rank, so that no target is everyone's
 * first. A rank's copy to itself is last, since nobody else waits for it.
 */
static long turn_of(int rank)
{
    long me = am_rank(am), ranks = am_size(am);
    long hosts_ahead = (host_of(rank) - host_of((int)me) - 1 + ranks) % ranks;
    long ranks_ahead = (rank - me - 1 + ranks) % ranks;
    return hosts_ahead * ranks + ranks_ahead;
}

static int by_turn(const void *a, const void *b)
{
    long first = ((const struct transfer *)a)->turn, second = ((const struct transfer *)b)->turn;
    return (first > second) - (first < second);
}

static void on_ready(am_t *context, const am_msg_t *msg, void *pattern)
{
    (void)context;
    ((struct pattern *)pattern)->is_ready[msg->source] = true;
}

static void on_landed(am_t *context, const am_msg_t *msg, void *pattern)
{
    (void)msg;
    check(am_counter_add(context, &((struct pattern *)pattern)->unfinished, -1));
}

/* Collective. Each rank names only its own two boxes. */
static void pattern_create(struct pattern *pattern, struct box from, struct box to)
{
    size_t ranks = (size_t)am_size(am);
    struct boxes {
        struct box from, to;
    } mine = {from, to}, *all = allocate(ranks, sizeof *all);
    check(am_allgather(am, NULL, &mine, all, sizeof mine, NULL));
    *pattern = (struct pattern){.from = allocate(volume(&from), sizeof(element)),
                                .transfers = allocate(ranks, sizeof(struct transfer)),
                                .sources = allocate(ranks, sizeof(int)),
                                .targets = allocate(ranks, sizeof(am_remote_t *)),
                                .is_ready = allocate(ranks, sizeof(bool))};
    for (int rank = 0; rank < am_size(am); rank++) {
        struct box coming = common_part(all[rank].from, &to);
        struct box going = common_part(from, &all[rank].to);
        if (volume(&coming))
            pattern->sources[pattern->source_count++] = rank;
        if (!volume(&going))
            continue;
        struct transfer *transfer = &pattern->transfers[pattern->transfer_count++];
        *transfer = describe_transfer(&from, &all[rank].to);
        transfer->rank = rank;
        transfer->turn = turn_of(rank);
        if (host_of(rank) != host_of(am_rank(am)))
            pattern->bytes_between_hosts += volume(&going) * sizeof(element);
    }
    qsort(pattern->transfers, pattern->transfer_count, sizeof(struct transfer), by_turn);
    free(all);

    void *base;
    am_mem_t *mem;
    check(am_mem_alloc(am, (volume(&to) + 1) * sizeof(element), &base, &mem));
    check(am_mem_share(am, mem, pattern->targets));
    pattern->to = base;
    check(am_register(am, "transpose.ready", on_ready, pattern, &pattern->ready));
    check(am_register(am, "transpose.landed", on_landed, pattern, &pattern->landed));
}

/* On return, to is filled and from is the caller's again. Only partners wait for each other. */
static void pattern_run(struct pattern *pattern)
{
    check(am_counter_add(am, &pattern->unfinished, (long)pattern->source_count));
    for (size_t i = 0; i < pattern->source_count; i++)
        check(am_send(am, pattern->sources[i], pattern->ready, NULL, 0, 0));
    for (size_t i = 0; i < pattern->transfer_count; i++) {
        const struct transfer *next = &pattern->transfers[i];
        while (!pattern->is_ready[next->rank])
            check(am_wait(am, -1));
        pattern->is_ready[next->rank] = false;
        check(am_put_strided(am, pattern->targets[next->rank], next->remote_offset,
                             (char *)pattern->from + next->local_offset, &next->shape,
                             pattern->landed, NULL, 0, 0, &pattern->unfinished));
    }
    check(am_counter_wait(am, &pattern->unfinished));
}

/* After am_finalize, which releases the rest. */
static void pattern_free(struct pattern *pattern)
{
    free(pattern->from);
    free(pattern->transfers);
    free(pattern->sources);
    free(pattern->targets);
    free(pattern->is_ready);
}

/* ---- Two ways to make layouts ---- */

/* The blocks of a grid go to the ranks with dimension 0 varying fastest. */
static struct box box_in_grid(struct box box, const size_t *grid)
{
    size_t rest = (size_t)am_rank(am);
    for (size_t d = 0; d < box.dims; rest /= grid[d++]) {
        box.start[d] = box.end[d] * (rest % grid[d]) / grid[d];
        box.end[d] = box.end[d] * (rest % grid[d] + 1) / grid[d];
    }
    if (rest) /* the grid has fewer blocks than the job has ranks */
        box.end[0] = box.start[0];
    /* The first dimension that is not cut becomes the contiguous one, as an FFT wants it. */
    size_t whole = 0;
    while (whole < box.dims && grid[whole] > 1)
        whole++;
    for (size_t d = 0; d < box.dims; d++)
        box.order[d] = (whole + d) % box.dims;
    return box;
}

static size_t draw_below(uint64_t *state, size_t limit)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*state >> 24) % limit;
}

/* Cuts the array and the ranks in two, anywhere, until one rank is left. Ranks differ in order. */
static struct box box_at_random(struct box box, uint64_t state)
{
    size_t first = 0, count = (size_t)am_size(am);
    while (count > 1) {
        size_t d = draw_below(&state, box.dims), lower = 1 + draw_below(&state, count - 1);
        size_t cut = box.start[d] + draw_below(&state, box.end[d] - box.start[d] + 1);
        if ((size_t)am_rank(am) < first + lower) {
            box.end[d] = cut;
            count = lower;
        } else {
            box.start[d] = cut;
            first += lower;
            count -= lower;
            state = ~state;
        }
    }
    for (size_t d = 0; d < box.dims; d++) {
        size_t other = draw_below(&state, d + 1);
        box.order[d] = box.order[other];
        box.order[other] = d;
    }
    return box;
}

/* ---- The check: an element holds its own index in the whole array, plus the round's mark ---- */

/* Walks the box in memory's order, without stride() and offset_of(), and writes what belongs. */
static void fill(element *data, const struct box *box, const struct box *array, element mark)
{
    size_t point[AM_MAX_DIMS];
    memcpy(point, box->start, sizeof point);
    for (size_t i = 0, count = volume(box); i < count; i++) {
        element index = 0;
        for (size_t d = 0; d < box->dims; d++)
            index = index * array->end[d] + point[d];
        data[i] = mark + index;
        for (const size_t *d = box->order; d < box->order + box->dims; d++) {
            if (++point[*d] < box->end[*d])
                break;
            point[*d] = box->start[*d];
        }
    }
}

/* ---- The command line ---- */

#define MOST_ELEMENTS ((size_t)1 << 40)

static const char usage[] = "usage: transpose [--shape 64x64x64] [--repeat 10] "
                            "[--from GRID --to GRID | --random SEED]\n"
                            "A grid such as 1x2x4 says into how many blocks each dimension is cut.";

struct options {
    struct box array;
    size_t from[AM_MAX_DIMS], to[AM_MAX_DIMS];
    size_t repeats, seed;
};

/* Every rank comes to the same conclusion. */
static void refuse_if(bool wrong, const char *subject, const char *reason)
{
    if (!wrong)
        return;
    if (am_rank(am) == 0)
        fprintf(stderr, "transpose: %s %s\n%s\n", subject, reason, usage);
    check(am_finalize(am));
    exit(2);
}

/* Reads up to room numbers, as in 4x2x1. Returns how many. */
static size_t parse_numbers(char **option, size_t *numbers, size_t room)
{
    size_t most = MOST_ELEMENTS;
    char *text = option[1];
    refuse_if(!text, *option, "needs a value");
    for (size_t count = 0;; text++) {
        refuse_if(count == room, *option, "has too many numbers");
        size_t number = *text >= '0' && *text <= '9' ? strtoull(text, &text, 10) : 0;
        refuse_if(!number || !strchr("xX,", *text), *option, "takes whole numbers from 1 up");
        refuse_if(number > most, *option, "is too large");
        most /= number;
        numbers[count++] = number;
        if (!*text)
            return count;
    }
}

/* By default, slabs: the last dimension is cut, and then the first. */
static void complete_grid(const char *name, size_t *grid, size_t given, size_t dims, size_t cut)
{
    refuse_if(given && given != dims, name, "needs a number for each dimension of the shape");
    size_t blocks = 1;
    for (size_t d = 0; d < dims; blocks *= grid[d++])
        if (!given)
            grid[d] = d == cut ? (size_t)am_size(am) : 1;
    refuse_if(blocks > (size_t)am_size(am), name, "has more blocks than the job has ranks");
}

static struct options parse_options(char **argv)
{
    struct options options = {.array = {.dims = 3, .end = {64, 64, 64}}, .repeats = 10};
    size_t from_dims = 0, to_dims = 0;
    for (char **option = argv + 1; *option; option += 2) {
        if (strcmp(*option, "--shape") == 0)
            options.array.dims = parse_numbers(option, options.array.end, AM_MAX_DIMS);
        else if (strcmp(*option, "--from") == 0)
            from_dims = parse_numbers(option, options.from, AM_MAX_DIMS);
        else if (strcmp(*option, "--to") == 0)
            to_dims = parse_numbers(option, options.to, AM_MAX_DIMS);
        else if (strcmp(*option, "--repeat") == 0)
            parse_numbers(option, &options.repeats, 1);
        else if (strcmp(*option, "--random") == 0)
            parse_numbers(option, &options.seed, 1);
        else
            refuse_if(true, *option, "is not an option");
    }
    refuse_if(options.seed && (from_dims || to_dims), "--random", "takes the place of grids");
    size_t dims = options.array.dims;
    complete_grid("--from", options.from, from_dims, dims, dims - 1);
    complete_grid("--to", options.to, to_dims, dims, 0);
    return options;
}

static double seconds_now(void)
{
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static uint64_t sum_of(uint64_t value)
{
    check(am_allreduce(am, NULL, &value, &value, 1, AM_UINT64, AM_SUM, NULL));
    return value;
}

int main(int argc, char **argv)
{
    (void)argc;
    check(am_init(&am, NULL));
    struct options options = parse_options(argv);
    const struct box *array = &options.array;
    uint64_t seed = options.seed;
    struct box from = seed ? box_at_random(*array, seed) : box_in_grid(*array, options.from);
    struct box to = seed ? box_at_random(*array, ~seed) : box_in_grid(*array, options.to);
    struct pattern pattern;
    pattern_create(&pattern, from, to);

    element *expected = allocate(volume(&to), sizeof(element));
    bool wrong = sum_of(volume(&from)) != volume(array) || sum_of(volume(&to)) != volume(array);
    double seconds = 0;
    for (size_t round = 1; round <= options.repeats; round++) {
        fill(pattern.from, &from, array, round * volume(array));
        fill(expected, &to, array, round * volume(array));
        check(am_barrier(am)); /* only for the clock */
        double start = seconds_now();
        pattern_run(&pattern);
        seconds += seconds_now() - start;
        wrong |= memcmp(pattern.to, expected, volume(&to) * sizeof(element)) != 0;
    }

    check(am_allreduce(am, NULL, &seconds, &seconds, 1, AM_DOUBLE, AM_MAX, NULL));
    uint64_t transfers = sum_of(pattern.transfer_count), far = sum_of(pattern.bytes_between_hosts);
    wrong = sum_of(wrong) != 0;
    if (am_rank(am) == 0) {
        printf("ranks: %d\nelements: %zu\ntransfers: %" PRIu64 "\nbytes_between_hosts: %" PRIu64
               "\nschedule_of_rank_0:",
               am_size(am), volume(array), transfers, far);
        for (size_t i = 0; i < pattern.transfer_count; i++)
            printf(" %d", pattern.transfers[i].rank);
        printf("\nmicroseconds_per_exchange: %.1f\ncheck: %s\n",
               seconds * 1e6 / (double)options.repeats, wrong ? "FAILED" : "passed");
    }
    check(am_finalize(am));
    pattern_free(&pattern);
    free(expected);
    return wrong;
}
