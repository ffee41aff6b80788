/* am-trace: merges the ranks' traces into a timeline, a page, and a few lines of findings. */
#include "am/trace/format.h"
#include "cli/command_line.h"
#include "cli/problem.h"
#include "cli/replacement.h"
#include "cli/report.h"
#include "tools/trace/findings.h"
#include "tools/trace/page.h"
#include "tools/trace/timeline.h"

#include <err.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define GAPS_SHOWN 8
#define REGIONS_SHOWN 8
#define TIMELINE_BYTES_EASY (1L << 30)
#define SECONDS_MAX 1000000000

static const char help[] =
    "Usage: am-trace DIR [--output FILE.json] [--report FILE.html] [OPTION]...\n"
    "       am-trace DIR --list [--json]\n"
    "Reads what a job recorded with AM_TRACE=DIR, and says where its time went.\n"
    "\n"
    "  --output FILE   write a timeline in the Chrome trace format, which Perfetto opens\n"
    "  --report FILE   write a page that draws the traffic matrix and the waiting times\n"
    "  --from SECONDS  start the timeline this long after the job's first event\n"
    "  --to SECONDS    end it there\n"
    "  --list          list the jobs in DIR, with their ids and their launchers' ranks\n"
    "  --job ID        which job, if DIR holds several; by default the latest\n"
    "  --json          print the findings as JSON\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0; 1 if a file cannot be written; 2 for bad usage or a damaged trace.\n";

struct options {
    const char *directory, *timeline, *page, *job;
    double from, to; /* seconds */
    bool list, json;
};

static void refuse_trace_as_output(const char *option, const char *path)
{
    if (path && fnmatch("*" TRACE_SUFFIX, path, 0) == 0)
        errx(EXIT_BAD_INPUT, "%s: '%s' names a trace; give a new file", option, path);
}

static void refuse_one_file_for_both(const struct options *options)
{
    const char *timeline = options->timeline, *page = options->page;
    if (timeline && page && (strcmp(timeline, page) == 0 || same_regular_file(timeline, page)))
        errx(EXIT_BAD_INPUT, "--output and --report both name %s", page);
}

static struct options parse_options(int argc, char **argv)
{
    struct options options = {.to = SECONDS_MAX};
    const option_spec_t specs[] = {
        {"output", .text = &options.timeline},
        {"report", .text = &options.page},
        {"from", .seconds = &options.from, .most = SECONDS_MAX},
        {"to", .seconds = &options.to, .most = SECONDS_MAX},
        {"job", .text = &options.job},
        {"list", .flag = &options.list},
        {"json", .flag = &options.json},
        {0},
    };
    char **operands =
        command_line_parse_or_exit(argc, argv, specs, OPERANDS, help, PACKAGE_VERSION);
    refuse_trace_as_output("--output", options.timeline);
    refuse_trace_as_output("--report", options.page);
    if (!operands[0] || operands[1])
        errx(EXIT_BAD_INPUT, "give one directory of traces; see 'am-trace --help'");
    if (options.from > options.to)
        errx(EXIT_BAD_INPUT, "--from is later than --to");
    if (!options.timeline && (options.from > 0 || options.to < SECONDS_MAX))
        errx(EXIT_BAD_INPUT, "--from and --to cut the timeline, so they need --output");
    if (options.list && (options.timeline || options.page || options.job))
        errx(EXIT_BAD_INPUT, "--list reads no job, so it takes no --job, --output or --report");
    refuse_one_file_for_both(&options);
    options.directory = operands[0];
    return options;
}

static void warn_of_gaps(const struct trace *trace, const char *directory)
{
    int gaps = 0;
    for (int rank = 0; rank < trace->size; rank++) {
        char *gap = describe_gap(trace, rank);
        if (gap && gaps++ < GAPS_SHOWN)
            warnx("%s", gap);
        free(gap);
    }
    if (gaps > GAPS_SHOWN)
        warnx("%d more ranks' traces are not whole", gaps - GAPS_SHOWN);
    if (directory && trace->other_jobs)
        warnx("%s holds %zu jobs; reading the latest, %016" PRIx64
              " (--list shows them, and --job chooses another)",
              directory, trace->other_jobs + 1, trace->job);
}

static void open_output(replacement_t *output, const char *path)
{
    if (!replacement_open(output, path))
        err(EXIT_RUN_FAILED, "cannot write %s", path);
}

static void close_output(replacement_t *output)
{
    report_progress_end();
    if (!replacement_commit(output))
        err(EXIT_RUN_FAILED, "cannot write %s", output->path);
}

static json_t *describe_regions(const struct trace *trace, const struct findings *findings)
{
    json_t *regions = json_array();
    for (size_t i = 0; i < findings->region_count; i++) {
        const struct region_total *total = &findings->regions[i];
        json_array_append_new(regions,
                              json_pack("{ss sf sI sI}", "name", trace->names[total->name],
                                        "seconds", total->ns / 1e9, "count",
                                        (json_int_t)total->count, "cut", (json_int_t)total->cut));
    }
    return regions;
}

static void add_region_lines(json_t *results, const struct trace *trace,
                             const struct findings *findings)
{
    for (size_t i = 0; i < findings->region_count && i < REGIONS_SHOWN; i++) {
        const struct region_total *total = &findings->regions[i];
        char key[32], *name = trace_printable(trace->names[total->name]);
        snprintf(key, sizeof key, "region_%zu", i + 1);
        json_object_set_new(results, key,
                            json_sprintf("%s: %.6f s, count %" PRIu64 ", cut %" PRIu64, name,
                                         total->ns / 1e9, total->count, total->cut));
        free(name);
    }
}

static json_t *describe(const struct trace *trace, const struct findings *findings, bool as_json)
{
    json_t *results =
        json_pack("{so si si sf sI sI sI sI sI}", "job", json_sprintf("%016" PRIx64, trace->job),
                  "ranks", trace->size, "complete_ranks", trace->complete_ranks, "seconds",
                  (double)trace->duration / 1e9, "events", (json_int_t)findings->events, "messages",
                  (json_int_t)findings->messages, "message_bytes", (json_int_t)findings->bytes,
                  "unmatched_messages", (json_int_t)findings->unmatched, "collectives",
                  (json_int_t)trace->collective_count);
    if (trace->launcher_ranks)
        json_object_set_new(results, "launcher_ranks", json_string(trace->launcher_ranks));
    for (int i = 0; i < ACTIVITY_COUNT; i++) {
        char key[32];
        snprintf(key, sizeof key, "seconds_in_%s", activity_names[i]);
        json_object_set_new(results, key, json_real(findings->ns[i] / 1e9));
    }
    if (findings->handler_count) {
        const char *name = trace->names[findings->handlers[0].name];
        char *printable = trace_printable(name);
        json_object_set_new(results, "busiest_handler", json_string(as_json ? name : printable));
        free(printable);
    }
    if (findings->late_count)
        json_object_set_new(results, "latest_rank", json_integer(findings->late[0].rank));
    if (as_json && findings->region_count)
        json_object_set_new(results, "regions", describe_regions(trace, findings));
    else
        add_region_lines(results, trace, findings);
    return results;
}

static json_t *describe_job(const struct trace_job *job)
{
    char started[32];
    struct tm parts;
    time_t seconds = (time_t)(job->start_ns / 1000000000);
    strftime(started, sizeof started, "%FT%TZ", gmtime_r(&seconds, &parts));
    return json_pack("{so ss? si si ss?}", "job", json_sprintf("%016" PRIx64, job->id), "started",
                     job->files ? started : NULL, "ranks", job->size, "files", job->files,
                     "launcher_ranks", job->launcher_ranks);
}

static const char *text_or_unknown(const json_t *job, const char *key)
{
    const char *text = json_string_value(json_object_get(job, key));
    return text ? text : "?";
}

static int list_jobs(const struct options *options)
{
    char error[PROBLEM_SIZE];
    size_t count;
    struct trace_job *jobs = trace_list(options->directory, &count, error);
    if (!jobs)
        errx(EXIT_BAD_INPUT, "%s", error);
    json_t *all = json_array();
    if (!options->json)
        printf("%-16s  %-20s  %7s  %7s  launcher's ranks\n", "job", "started", "ranks", "files");
    for (size_t i = 0; i < count; i++) {
        json_t *job = describe_job(&jobs[i]);
        if (!options->json)
            printf("%s  %-20s  %7d  %7d  %s\n", text_or_unknown(job, "job"),
                   text_or_unknown(job, "started"), jobs[i].size, jobs[i].files,
                   text_or_unknown(job, "launcher_ranks"));
        json_array_append_new(all, job);
        free(jobs[i].launcher_ranks);
    }
    free(jobs);
    int status =
        report_print(options->json ? json_pack("{sO}", "jobs", all) : json_object(), options->json);
    json_decref(all);
    return status;
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    if (options.list)
        return list_jobs(&options);
    char error[PROBLEM_SIZE];
    report_progress("reading %s", options.directory);
    struct trace *trace = trace_read(options.directory, options.job, error);
    report_progress_end();
    if (!trace)
        errx(EXIT_BAD_INPUT, "%s", error);
    warn_of_gaps(trace, options.job ? NULL : options.directory);
    struct findings findings = findings_of(trace);
    replacement_t output;
    if (options.timeline) {
        open_output(&output, options.timeline);
        write_timeline(output.file, trace, (int64_t)(options.from * 1e9),
                       (int64_t)(options.to * 1e9));
        if (ftell(output.file) > TIMELINE_BYTES_EASY)
            warnx("%s may be too large for a browser; cut it with --from and --to",
                  options.timeline);
        close_output(&output);
    }
    if (options.page) {
        refuse_one_file_for_both(&options); /* again, now that the timeline exists */
        open_output(&output, options.page);
        write_page(output.file, trace, &findings);
        close_output(&output);
    }
    int status = report_print(describe(trace, &findings, options.json), options.json);
    findings_free(&findings);
    trace_free(trace);
    return status;
}
