/* am-tune: measures a machine, and turns the measurements into settings and advice. */
#include "cli/job.h"
#include "tools/tune/links.h"
#include "tools/tune/request.h"

#include <limits.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: LAUNCHER am-tune [--output FILE]\n"
    "       LAUNCHER am-tune --check FILE\n"
    "       am-tune --trace DIR [--model FILE]\n"
    "       LAUNCHER am-tune --screen [--output FILE] [--rounds N] [--threshold PERCENT]\n"
    "       am-tune --screen --links FILE [--threshold PERCENT]\n"
    "       am-tune --place --trace DIR [--links FILE] [--ranks-per-host N] [--output PREFIX]\n"
    "Fits a cost model to this machine, and chooses the settings that measure faster than the\n"
    "defaults. Start it as your program is started, and load its file with AM_TUNING=FILE.\n"
    "\n"
    "  --output FILE        write the tuning file, or with --screen the measurements\n"
    "  --check FILE         time a tuning file beside the defaults\n"
    "  --trace DIR          predict a traced run's communication time, and say what would help\n"
    "  --job ID             which of DIR's jobs, as 'am-trace --list' shows them (the latest)\n"
    "  --model FILE         the tuning file for that (AM_TUNING, or else measure now)\n"
    "  --screen             measure the hosts and links, and name the slow ones\n"
    "  --links FILE         use stored measurements\n"
    "  --rounds N           measure each host's links to at most N others (64)\n"
    "  --threshold PERCENT  slow means under this share of the typical speed\n"
    "                       (75 for computing, 50 for links)\n"
    "  --place              choose a host for each traced rank, and write the launchers' files\n"
    "  --ranks-per-host N   each host's room (as many as screening, or else the trace, had there)\n"
    "  --quick              take fewer and shorter samples\n"
    "  --json, --help, --version\n"
    "\n"
    "Exit status: 0; 1 if the run fails or something is slow; 2 for bad usage or input.\n";

/* These would disturb the measurements, or overwrite the trace that is to be read. */
static void forget_program_settings(void)
{
    static const char *const names[] = {"AM_TUNING", "AM_THREADS", "AM_TRACE", "AM_STATS"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unsetenv(names[i]);
}

static void refuse(const job_t *job, bool given, const char *option, const char *mode)
{
    if (given)
        job_fail(job, EXIT_BAD_INPUT, "%s does not apply to %s; see --help", option, mode);
}

int main(int argc, char **argv)
{
    struct request request = {0};
    const option_spec_t specs[] = {
        {"screen", .flag = &request.screen},
        {"output", .text = &request.output},
        {"check", .text = &request.check},
        {"model", .text = &request.model},
        {"links", .text = &request.links},
        {"trace", .text = &request.trace},
        {"job", .text = &request.job},
        {"rounds", .number = &request.rounds, .least = 1, .most = HOSTS_MAX},
        {"threshold", .number = &request.threshold, .least = 1, .most = 99},
        {"place", .flag = &request.place},
        {"ranks-per-host", .number = &request.ranks_per_host, .least = 1, .most = 65536},
        {"quick", .flag = &request.quick},
        {"json", .flag = &request.json},
        {0},
    };
    char tuning_file[PATH_MAX];
    const char *variable = getenv("AM_TUNING");
    snprintf(tuning_file, sizeof tuning_file, "%s", variable ? variable : "");
    forget_program_settings();
    job_t job = job_start();
    job_parse_options(&job, argc, argv, specs, usage);

    if (request.job && !request.trace)
        job_fail(&job, EXIT_BAD_INPUT, "--job goes with --trace");
    if (request.place) {
        refuse(&job, request.screen, "--screen", "--place");
        refuse(&job, request.check, "--check", "--place");
        refuse(&job, request.model, "--model", "--place");
        refuse(&job, request.rounds, "--rounds", "--place");
        refuse(&job, request.threshold, "--threshold", "--place");
        if (!request.trace)
            job_fail(&job, EXIT_BAD_INPUT, "--place needs --trace DIR, from a run with AM_TRACE");
        run_placement(&job, &request);
    }
    if (request.ranks_per_host)
        job_fail(&job, EXIT_BAD_INPUT, "--ranks-per-host goes with --place");
    if (request.model && !request.trace)
        job_fail(&job, EXIT_BAD_INPUT, "--model goes with --trace");
    if (request.screen) {
        refuse(&job, request.trace, "--trace", "--screen");
        refuse(&job, request.check, "--check", "--screen");
        refuse(&job, request.links && request.output, "--output", "stored measurements");
        refuse(&job, request.links && request.rounds, "--rounds", "stored measurements");
        run_screening(&job, &request);
    }
    if (request.links || request.rounds || request.threshold)
        job_fail(&job, EXIT_BAD_INPUT, "--links, --rounds and --threshold go with --screen");
    if (request.check) {
        refuse(&job, request.trace, "--trace", "--check");
        refuse(&job, request.output, "--output", "--check");
        run_check(&job, &request);
    }
    if (request.trace) {
        refuse(&job, request.output, "--output", "--trace");
        if (!request.model && *tuning_file)
            request.model = tuning_file;
        run_prediction(&job, &request);
    }
    run_tuning(&job, &request);
}
