/*
 * Conjugate gradients on a 3-D Poisson problem, inside an MPI program. The halos travel by
 * am_put_notify while the interior is computed. With --mpi they and the sums go by MPI instead.
 *
 *     mpicc -O3 solver.c $(pkg-config --cflags --libs libam) -lm -o solver
 *     mpirun -n 2 ./solver [--mpi] [--size POINTS_PER_EDGE]
 */
#include <am/am_mpi.h>
#include <math.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FACES = 6, DEFAULT_EDGE = 16, MAX_EDGE = 1024, MAX_ITERATIONS = 20000 };
static const double TOLERANCE = 1e-10, MAX_ERROR = 1e-6, SECONDS_OF_TIMING = 0.3;

/* A cube of edge^3 points for each rank, stored with a border of zeros. */
struct grid {
    MPI_Comm comm;
    int rank, ranks, dims[3], coords[3];
    size_t edge, stride[3], stored, face_points;
    int neighbour[FACES]; /* face 2d is the low side of dimension d; MPI_PROC_NULL at a wall */
};

struct exchange {
    const struct grid *grid;
    double *outgoing, *incoming; /* a packed face for each side */

    am_t *am; /* NULL with --mpi */
    am_remote_t **landing;
    am_id_t face_id;
    am_counter_t unfinished; /* puts that have not left and faces that have not come */

    MPI_Request requests[2 * FACES];
    int request_count;
};

static void check(int status)
{
    if (status < 0) {
        fprintf(stderr, "solver: %s\n", am_last_error());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory) {
        perror("solver");
        exit(1);
    }
    return memory;
}

static void make_grid(struct grid *grid, size_t edge)
{
    size_t side = edge + 2;
    *grid = (struct grid){.edge = edge,
                          .stride = {side * side, side, 1},
                          .stored = side * side * side,
                          .face_points = edge * edge};
    MPI_Comm_size(MPI_COMM_WORLD, &grid->ranks);
    MPI_Dims_create(grid->ranks, 3, grid->dims);
    MPI_Cart_create(MPI_COMM_WORLD, 3, grid->dims, (int[]){0, 0, 0}, 1, &grid->comm);
    MPI_Comm_rank(grid->comm, &grid->rank);
    MPI_Cart_coords(grid->comm, grid->rank, 3, grid->coords);
    for (int dim = 0; dim < 3; dim++)
        MPI_Cart_shift(grid->comm, dim, 1, &grid->neighbour[2 * dim],
                       &grid->neighbour[2 * dim + 1]);
}

/* ---- The exchange: the only part that differs between the two modes ---- */

static void on_face(am_t *am, const am_msg_t *msg, void *unfinished)
{
    (void)msg;
    check(am_counter_add(am, unfinished, -1));
}

static void open_with_libam(struct exchange *exchange)
{
    const struct grid *grid = exchange->grid;
    size_t points = FACES * grid->face_points;
    void *base;
    am_mem_t *mem;
    check(am_init_mpi(&exchange->am, grid->comm, NULL));
    check(am_register(exchange->am, "face", on_face, &exchange->unfinished, &exchange->face_id));
    check(am_mem_alloc(exchange->am, 2 * points * sizeof(double), &base, &mem));
    exchange->incoming = base;
    exchange->outgoing = exchange->incoming + points;
    exchange->landing = zeroed((size_t)grid->ranks, sizeof(am_remote_t *));
    check(am_mem_share(exchange->am, mem, exchange->landing));
}

/* Persistent requests on packed buffers, with the receives first. */
static void open_with_mpi(struct exchange *exchange)
{
    const struct grid *grid = exchange->grid;
    size_t points = FACES * grid->face_points;
    MPI_Alloc_mem((MPI_Aint)(2 * points * sizeof(double)), MPI_INFO_NULL, &exchange->incoming);
    exchange->outgoing = exchange->incoming + points;
    for (int face = 0; face < FACES; face++)
        if (grid->neighbour[face] != MPI_PROC_NULL)
            MPI_Recv_init(exchange->incoming + face * grid->face_points, (int)grid->face_points,
                          MPI_DOUBLE, grid->neighbour[face], face, grid->comm,
                          &exchange->requests[exchange->request_count++]);
    for (int face = 0; face < FACES; face++)
        if (grid->neighbour[face] != MPI_PROC_NULL)
            MPI_Send_init(exchange->outgoing + face * grid->face_points, (int)grid->face_points,
                          MPI_DOUBLE, grid->neighbour[face], face ^ 1, grid->comm,
                          &exchange->requests[exchange->request_count++]);
}

static void close_exchange(struct exchange *exchange)
{
    if (exchange->am) {
        check(am_finalize(exchange->am));
        free(exchange->landing);
        return;
    }
    for (int i = 0; i < exchange->request_count; i++)
        MPI_Request_free(&exchange->requests[i]);
    MPI_Free_mem(exchange->incoming);
}

/*
 * A global sum lies between any two exchanges. So the neighbours have finished with their last
 * faces, and none of their next ones is announced here before this rank has counted it.
 */
static void start_exchange(struct exchange *exchange)
{
    if (!exchange->am) {
        MPI_Startall(exchange->request_count, exchange->requests);
        return;
    }
    const struct grid *grid = exchange->grid;
    size_t bytes = grid->face_points * sizeof(double);
    long neighbours = 0;
    for (int face = 0; face < FACES; face++)
        neighbours += grid->neighbour[face] != MPI_PROC_NULL;
    check(am_counter_add(exchange->am, &exchange->unfinished, neighbours));
    for (int face = 0; face < FACES; face++)
        if (grid->neighbour[face] != MPI_PROC_NULL)
            check(am_put_notify(exchange->am, exchange->landing[grid->neighbour[face]],
                                (face ^ 1) * bytes, exchange->outgoing + face * grid->face_points,
                                bytes, exchange->face_id, NULL, 0, 0, &exchange->unfinished));
}

static void finish_exchange(struct exchange *exchange)
{
    MPI_Status statuses[2 * FACES];
    if (exchange->am)
        check(am_counter_wait(exchange->am, &exchange->unfinished));
    else /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it knows no MPI_Startall */
        MPI_Waitall(exchange->request_count, exchange->requests, statuses);
}

static double global_sum(struct exchange *exchange, double mine)
{
    double sum;
    if (exchange->am)
        check(am_allreduce(exchange->am, NULL, &mine, &sum, 1, AM_DOUBLE, AM_SUM, NULL));
    else
        MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, exchange->grid->comm);
    return sum;
}

/* ---- The seven-point Laplacian ---- */

static size_t index_of(const struct grid *grid, size_t i, size_t j, size_t k)
{
    return (i + 1) * grid->stride[0] + (j + 1) * grid->stride[1] + k + 1;
}

struct plane {
    size_t first, row_stride, column_stride;
};

static struct plane plane_of(const struct grid *grid, int face)
{
    int dim = face / 2;
    return (struct plane){index_of(grid, 0, 0, 0) + face % 2 * (grid->edge - 1) * grid->stride[dim],
                          grid->stride[dim == 0 ? 1 : 0], grid->stride[dim == 2 ? 1 : 2]};
}

static void pack_face(const struct grid *grid, int face, const double *restrict in,
                      double *restrict packed)
{
    struct plane plane = plane_of(grid, face);
    for (size_t row = 0; row < grid->edge; row++)
        for (size_t column = 0; column < grid->edge; column++)
            *packed++ = in[plane.first + row * plane.row_stride + column * plane.column_stride];
}

static void subtract_face(const struct grid *grid, int face, const double *restrict packed,
                          double *restrict out)
{
    struct plane plane = plane_of(grid, face);
    for (size_t row = 0; row < grid->edge; row++)
        for (size_t column = 0; column < grid->edge; column++)
            out[plane.first + row * plane.row_stride + column * plane.column_stride] -= *packed++;
}

static void apply_locally(const struct grid *grid, const double *restrict in, double *restrict out)
{
    size_t plane = grid->stride[0], row = grid->stride[1];
    for (size_t i = 0; i < grid->edge; i++) {
        for (size_t j = 0; j < grid->edge; j++) {
            size_t first = index_of(grid, i, j, 0);
            for (size_t at = first; at < first + grid->edge; at++)
                out[at] = 6 * in[at] - (in[at - 1] + in[at + 1]) - (in[at - row] + in[at + row]) -
                          (in[at - plane] + in[at + plane]);
        }
    }
}

/* All terms from this rank's own points are computed while the faces travel. */
static void apply(struct exchange *exchange, const double *in, double *out)
{
    const struct grid *grid = exchange->grid;
    for (int face = 0; face < FACES; face++)
        if (grid->neighbour[face] != MPI_PROC_NULL)
            pack_face(grid, face, in, exchange->outgoing + face * grid->face_points);
    start_exchange(exchange);
    apply_locally(grid, in, out);
    finish_exchange(exchange);
    for (int face = 0; face < FACES; face++)
        if (grid->neighbour[face] != MPI_PROC_NULL)
            subtract_face(grid, face, exchange->incoming + face * grid->face_points, out);
}

/* ---- Conjugate gradients ---- */

/* Separate partial sums let the compiler use vector instructions. */
static double dot(struct exchange *exchange, const double *a, const double *b)
{
    enum { LANES = 8 };
    double sums[LANES] = {0}, sum = 0;
    size_t at = 0, count = exchange->grid->stored;
    for (; at + LANES <= count; at += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            sums[lane] += a[at + lane] * b[at + lane];
    for (; at < count; at++)
        sum += a[at] * b[at];
    for (size_t lane = 0; lane < LANES; lane++)
        sum += sums[lane];
    return global_sum(exchange, sum);
}

struct vectors {
    double *exact, *b, *x, *r, *p, *q;
};

/* Returns the number of iterations. */
static int solve(struct exchange *exchange, const struct vectors *vectors)
{
    size_t count = exchange->grid->stored;
    double *restrict x = vectors->x, *restrict r = vectors->r;
    double *restrict p = vectors->p, *restrict q = vectors->q;
    for (size_t at = 0; at < count; at++) {
        x[at] = 0;
        p[at] = r[at] = vectors->b[at];
    }
    double rho = dot(exchange, r, r), goal = rho * TOLERANCE * TOLERANCE;
    int iterations = 0;
    for (; rho > goal && iterations < MAX_ITERATIONS; iterations++) {
        apply(exchange, p, q);
        double alpha = rho / dot(exchange, p, q);
        for (size_t at = 0; at < count; at++) {
            x[at] += alpha * p[at];
            r[at] -= alpha * q[at];
        }
        double next_rho = dot(exchange, r, r), beta = next_rho / rho;
        for (size_t at = 0; at < count; at++)
            p[at] = r[at] + beta * p[at];
        rho = next_rho;
    }
    return iterations;
}

/* The chosen solution, at a point that may lie one step outside this rank's cube. */
static double exact_at(const struct grid *grid, const long point[3])
{
    double phase = 1;
    for (int dim = 0; dim < 3; dim++) {
        long global = grid->coords[dim] * (long)grid->edge + point[dim];
        if (global < 0 || global >= grid->dims[dim] * (long)grid->edge)
            return 0;
        phase += (0.1 + 0.07 * dim) * (double)global;
    }
    return sin(phase * phase / 4);
}

/* The right-hand side comes from the formula alone, so a wrong exchange gives a wrong answer. */
static void pose_problem(const struct grid *grid, const struct vectors *vectors)
{
    long edge = (long)grid->edge;
    for (long n = 0; n < edge * edge * edge; n++) {
        long point[3] = {n / (edge * edge), n / edge % edge, n % edge};
        size_t at = index_of(grid, (size_t)point[0], (size_t)point[1], (size_t)point[2]);
        vectors->exact[at] = exact_at(grid, point);
        vectors->b[at] = 6 * vectors->exact[at];
        for (int face = 0; face < FACES; face++) {
            long beside[3] = {point[0], point[1], point[2]};
            beside[face / 2] += face % 2 ? 1 : -1;
            vectors->b[at] -= exact_at(grid, beside);
        }
    }
}

/* A rank that blocks in MPI makes no libam calls, so it first settles what it owes. */
static double slowest(struct exchange *exchange, double seconds)
{
    if (exchange->am)
        check(am_flush(exchange->am));
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, exchange->grid->comm);
    return seconds;
}

static bool solve_and_report(struct exchange *exchange, const struct vectors *vectors)
{
    const struct grid *grid = exchange->grid;
    int iterations = 0;
    double best = INFINITY, spent = slowest(exchange, 0);
    while (spent < SECONDS_OF_TIMING) {
        double start = MPI_Wtime();
        iterations = solve(exchange, vectors);
        double seconds = slowest(exchange, MPI_Wtime() - start);
        best = fmin(best, seconds);
        spent += seconds;
    }
    for (size_t at = 0; at < grid->stored; at++)
        vectors->r[at] = vectors->x[at] - vectors->exact[at];
    double error =
        sqrt(dot(exchange, vectors->r, vectors->r) / dot(exchange, vectors->exact, vectors->exact));
    bool right = error < MAX_ERROR;
    if (grid->rank == 0)
        printf("mode: %s\nranks: %d\npoints_per_rank: %zu\niterations: %d\nrelative_error: %.2e\n"
               "microseconds_per_iteration: %.3f\ncheck: %s\n",
               exchange->am ? "libam" : "mpi", grid->ranks, grid->face_points * grid->edge,
               iterations, error, best / iterations * 1e6, right ? "passed" : "FAILED");
    return right;
}

static bool parse_arguments(int argc, char **argv, bool *use_mpi, long *edge)
{
    for (int i = 1; i < argc; i++) {
        char *end = NULL;
        if (strcmp(argv[i], "--mpi") == 0)
            *use_mpi = true;
        else if (strcmp(argv[i], "--size") == 0 && i + 1 < argc)
            *edge = strtol(argv[++i], &end, 10);
        else
            return false;
        if (end && *end)
            return false;
    }
    return *edge >= 1 && *edge <= MAX_EDGE;
}

int main(int argc, char **argv)
{
    bool use_mpi = false;
    long edge = DEFAULT_EDGE;
    if (!parse_arguments(argc, argv, &use_mpi, &edge)) {
        fprintf(stderr, "usage: solver [--mpi] [--size N], for N^3 points a rank, N from 1 to %d\n",
                MAX_EDGE);
        return 2;
    }
    MPI_Init(&argc, &argv);
    struct grid grid;
    make_grid(&grid, (size_t)edge);
    size_t count = grid.stored;
    double *all = zeroed(6 * count, sizeof *all);
    struct vectors vectors = {
        all, all + count, all + 2 * count, all + 3 * count, all + 4 * count, all + 5 * count};
    pose_problem(&grid, &vectors);

    struct exchange exchange = {.grid = &grid, .unfinished = AM_COUNTER_INIT};
    if (use_mpi)
        open_with_mpi(&exchange);
    else
        open_with_libam(&exchange);
    bool right = solve_and_report(&exchange, &vectors);
    close_exchange(&exchange);

    free(all);
    MPI_Comm_free(&grid.comm);
    MPI_Finalize();
    return !right;
}
