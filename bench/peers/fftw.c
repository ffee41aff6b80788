/* FFTW's own distributed 1-D transform, with input and output in natural order, as am-fft's are. */
#include "bench/driver/system.h"
#include "cli/command_line.h"
#include "cli/random.h"
#include "cli/report.h"

#include <fftw3-mpi.h>
#include <math.h>

static const char usage[] =
    "usage: fftw-mpi [--log2-size N] [--repeat R] [--in-place] [--wisdom FILE] [--json]\n"
    "Times FFTW's MPI transform of 2^N points (20), planned with FFTW_MEASURE, and prints the\n"
    "fastest of R runs (3). The file keeps the plan for later. Start it under Open MPI's "
    "launcher.\n";

struct part {
    ptrdiff_t count, first;
    fftw_complex *values;
};

static void fill(struct part in)
{
    for (ptrdiff_t i = 0; i < 2 * in.count; i++)
        in.values[i / 2][i % 2] = random_real_at(1, (uint64_t)(2 * in.first + i));
}

/* The sum of all points of a transform is its length times the first point of the input. */
static bool is_plausible(struct part out, double points)
{
    double sum = 0;
    for (ptrdiff_t i = 0; i < out.count; i++)
        sum += out.values[i][0];
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return fabs(sum / points - random_real_at(1, 0)) < 1e-9;
}

static double time_fastest(fftw_plan plan, struct part in, uint64_t repeat)
{
    double best = INFINITY;
    for (uint64_t run = 0; run < repeat; run++) {
        fill(in);
        MPI_Barrier(MPI_COMM_WORLD);
        double start = seconds_now();
        fftw_execute(plan);
        MPI_Barrier(MPI_COMM_WORLD);
        best = fmin(best, seconds_now() - start);
    }
    return best;
}

int main(int argc, char **argv)
{
    uint64_t log2_size = 20, repeat = 3;
    bool in_place = false, json = false;
    const char *wisdom = NULL;
    const option_spec_t specs[] = {
        {"log2-size", .number = &log2_size, 4, 48},
        {"repeat", .number = &repeat, 1, 1000000},
        {"in-place", .flag = &in_place},
        {"wisdom", .text = &wisdom},
        {"json", .flag = &json},
        {0},
    };
    command_line_parse_or_exit(argc, argv, specs, NO_OPERANDS, usage, fftw_version);
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fftw_mpi_init();
    if (wisdom && rank == 0)
        fftw_import_wisdom_from_filename(wisdom); /* it may not be there yet */
    fftw_mpi_broadcast_wisdom(MPI_COMM_WORLD);

    ptrdiff_t points = (ptrdiff_t)1 << log2_size;
    unsigned flags = FFTW_MEASURE | FFTW_DESTROY_INPUT;
    struct part in, out;
    size_t room = (size_t)fftw_mpi_local_size_1d(points, MPI_COMM_WORLD, FFTW_FORWARD, flags,
                                                 &in.count, &in.first, &out.count, &out.first);
    in.values = fftw_alloc_complex(room);
    out.values = in_place ? in.values : fftw_alloc_complex(room);
    fftw_plan plan = in.values && out.values
                         ? fftw_mpi_plan_dft_1d(points, in.values, out.values, MPI_COMM_WORLD,
                                                FFTW_FORWARD, flags)
                         : NULL;
    if (!plan)
        die("there is no memory or no plan for 2^%d points", (int)log2_size);
    fftw_mpi_gather_wisdom(MPI_COMM_WORLD);
    if (wisdom && rank == 0 && !fftw_export_wisdom_to_filename(wisdom))
        die("cannot write %s", wisdom);
    double seconds = time_fastest(plan, in, repeat);
    if (!is_plausible(out, (double)points))
        die("the transform is wrong");
    MPI_Finalize();
    return rank ? 0 : report_print(json_pack("{sf}", "time", seconds), json);
}
