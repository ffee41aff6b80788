/* ScaLAPACK's multiply, on the squarest grid that the ranks allow. */
#include "bench/driver/system.h"
#include "bench/peers/multiply.h"

#include <mpi.h>
#include <stdlib.h>

/* ScaLAPACK installs no C header. */
void Cblacs_get(int context, int what, int *value);
void Cblacs_gridinit(int *context, const char *order, int rows, int columns);
void Cblacs_gridinfo(int context, int *rows, int *columns, int *row, int *column);
void Cblacs_gridexit(int context);
int numroc_(const int *n, const int *block, const int *me, const int *first, const int *count);
void descinit_(int *descriptor, const int *m, const int *n, const int *row_block,
               const int *column_block, const int *first_row, const int *first_column,
               const int *context, const int *leading, int *info);
void pdgemm_(const char *transpose_a, const char *transpose_b, const int *m, const int *n,
             const int *k, const double *alpha, const double *a, const int *a_row,
             const int *a_column, const int *a_descriptor, const double *b, const int *b_row,
             const int *b_column, const int *b_descriptor, const double *beta, double *c,
             const int *c_row, const int *c_column, const int *c_descriptor);

static const int zero = 0;
static const int one = 1;

/* One dimension of the block-cyclic layout. */
struct axis {
    int processes;
    int me;
    int block;
    int length; /* of this rank's part */
};

static int global_index(struct axis axis, int local)
{
    return (local / axis.block * axis.processes + axis.me) * axis.block + local % axis.block;
}

static int multiply(const struct multiply_options *options, int context)
{
    int n = options->size;
    struct axis rows = {.block = options->block};
    struct axis columns = rows;
    Cblacs_gridinfo(context, &rows.processes, &columns.processes, &rows.me, &columns.me);
    rows.length = numroc_(&n, &rows.block, &rows.me, &zero, &rows.processes);
    columns.length = numroc_(&n, &columns.block, &columns.me, &zero, &columns.processes);
    int leading = rows.length ? rows.length : 1;
    int layout[9];
    int info;
    descinit_(layout, &n, &n, &rows.block, &columns.block, &zero, &zero, &context, &leading, &info);

    size_t cells = (size_t)rows.length * (size_t)columns.length;
    double *a = allocate((3 * cells + (size_t)options->repeat) * sizeof *a);
    double *b = a + cells;
    double *c = b + cells;
    double *seconds = c + cells;
    for (int j = 0; j < columns.length; j++) {
        for (int i = 0; i < rows.length; i++) {
            a[j * leading + i] = factor_a(global_index(rows, i), global_index(columns, j));
            b[j * leading + i] = factor_b(global_index(rows, i), global_index(columns, j));
        }
    }
    for (int i = 0; i < options->repeat; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = seconds_now();
        pdgemm_("N", "N", &n, &n, &n, &(double){1}, a, &one, &one, layout, b, &one, &one, layout,
                &(double){0}, c, &one, &one, layout);
        MPI_Barrier(MPI_COMM_WORLD);
        seconds[i] = seconds_now() - start;
    }
    int correct = info == 0;
    for (int i = 0; columns.length && i < rows.length; i++) {
        int j = i % columns.length;
        correct &=
            product_is(c[j * leading + i], global_index(rows, i), global_index(columns, j), n);
    }
    MPI_Allreduce(MPI_IN_PLACE, &correct, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    int status = rows.me || columns.me ? 0 : multiply_report(options, seconds, correct);
    free(a);
    return status;
}

int main(int argc, char **argv)
{
    struct multiply_options options =
        multiply_parse(argc, argv, "Times ScaLAPACK's pdgemm. Start it under Open MPI's launcher.");
    int ranks;
    int grid[2] = {0};
    int context;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, grid);
    Cblacs_get(-1, 0, &context);
    Cblacs_gridinit(&context, "Row", grid[1], grid[0]);
    int status = multiply(&options, context);
    Cblacs_gridexit(context);
    MPI_Finalize();
    return status;
}
