/* am-trace: merges the ranks' traces into a timeline, a page, and a few lines of findings. */
#include "am/trace_format.h"
#include "cli/report.h"
#include "tools/trace/findings.h"
#include "tools/trace/page.h"
#include "tools/trace/timeline.h"

#include <err.h>
#include <fnmatch.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define GAPS_SHOWN 8
#define TIMELINE_BYTES_EASY (1L << 30)
#define SECONDS_MAX 1e9

static const char help[] =
    "Usage: am-trace DIR [--output FILE.json] [--report FILE.html] [OPTION]...\n"
    "Reads what a job recorded with AM_TRACE=DIR, and says where its time went.\n"
    "\n"
    "  --output FILE   write a timeline in the Chrome trace format, which Perfetto opens\n"
    "  --report FILE   write a page that draws the traffic matrix and the waiting times\n"
    "  --from SECONDS  start the timeline this long after the job's first event\n"
    "  --to SECONDS    end it there\n"
    "  --job ID        which job, if DIR holds several; by default the latest\n"
    "  --json          print the findings as JSON\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0; 1 if a file cannot be written; 2 for bad usage or a damaged trace.\n";

struct options {
    const char *directory, *timeline, *page, *job;
    int64_t from, to;
    bool json;
};

static int64_t parse_time(const char *option, const char *text)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || *end || !(seconds >= 0 && seconds <= SECONDS_MAX))
        errx(EXIT_BAD_INPUT, "%s: '%s' is not a number of seconds, such as 1.5", option, text);
    return (int64_t)(seconds * 1e9);
}

static const char *parse_output(const char *option, const char *path)
{
    if (!*path || fnmatch("*" TRACE_SUFFIX, path, 0) == 0)
        errx(EXIT_BAD_INPUT, "%s: '%s' is empty or names a trace; give a new file", option, path);
    return path;
}

static struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"output", required_argument, NULL, 'o'},
                                          {"report", required_argument, NULL, 'r'},
                                          {"from", required_argument, NULL, 'f'},
                                          {"to", required_argument, NULL, 't'},
                                          {"job", required_argument, NULL, 'J'},
                                          {"json", no_argument, NULL, 'j'},
                                          {"help", no_argument, NULL, 'h'},
                                          {"version", no_argument, NULL, 'V'},
                                          {0}};
    struct options options = {.to = INT64_MAX};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        switch (option) {
        case 'o':
            options.timeline = parse_output("--output", optarg);
            break;
        case 'r':
            options.page = parse_output("--report", optarg);
            break;
        case 'f':
            options.from = parse_time("--from", optarg);
            break;
        case 't':
            options.to = parse_time("--to", optarg);
            break;
        case 'J':
            options.job = optarg;
            break;
        case 'j':
            options.json = true;
            break;
        case 'h':
            fputs(help, stdout);
            exit(0);
        case 'V':
            printf("am-trace %s\n", PACKAGE_VERSION);
            exit(0);
        default:
            errx(EXIT_BAD_INPUT, "see 'am-trace --help'");
        }
    }
    if (optind != argc - 1)
        errx(EXIT_BAD_INPUT, "give one directory of traces; see 'am-trace --help'");
    if (options.from > options.to)
        errx(EXIT_BAD_INPUT, "--from is later than --to");
    if (!options.timeline && (options.from || options.to < INT64_MAX))
        errx(EXIT_BAD_INPUT, "--from and --to cut the timeline, so they need --output");
    if (options.timeline && options.page && strcmp(options.timeline, options.page) == 0)
        errx(EXIT_BAD_INPUT, "--output and --report both name %s", options.page);
    options.directory = argv[optind];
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
        warnx("%s holds %zu jobs; reading the latest, %016" PRIx64 " (--job chooses another)",
              directory, trace->other_jobs + 1, trace->job);
}

static FILE *open_output(const char *path)
{
    FILE *out = fopen(path, "w");
    if (!out)
        err(EXIT_RUN_FAILED, "cannot write %s", path);
    return out;
}

static void close_output(FILE *out, const char *path)
{
    bool failed = ferror(out);
    report_progress_end();
    if (fclose(out) != 0 || failed)
        err(EXIT_RUN_FAILED, "cannot write %s", path);
}

static json_t *describe(const struct trace *trace, const struct findings *findings, bool as_json)
{
    json_int_t whole = 0;
    for (int rank = 0; rank < trace->size; rank++)
        whole += trace->ranks[rank].state == TRACE_COMPLETE;
    json_t *results = json_pack(
        "{so si sI sf sI sI sI sI sI}", "job", json_sprintf("%016" PRIx64, trace->job), "ranks",
        trace->size, "complete_ranks", whole, "seconds", (double)trace->duration / 1e9, "events",
        (json_int_t)findings->events, "messages", (json_int_t)findings->messages, "message_bytes",
        (json_int_t)findings->bytes, "unmatched_messages", (json_int_t)findings->unmatched,
        "collectives", (json_int_t)trace->collective_count);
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
    return results;
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    char error[TRACE_ERROR_SIZE];
    report_progress("reading %s", options.directory);
    struct trace *trace = trace_read(options.directory, options.job, error);
    report_progress_end();
    if (!trace)
        errx(EXIT_BAD_INPUT, "%s", error);
    warn_of_gaps(trace, options.job ? NULL : options.directory);
    struct findings findings = findings_of(trace);
    if (options.timeline) {
        FILE *out = open_output(options.timeline);
        write_timeline(out, trace, options.from, options.to);
        if (ftell(out) > TIMELINE_BYTES_EASY)
            warnx("%s may be too large for a browser; cut it with --from and --to",
                  options.timeline);
        close_output(out, options.timeline);
    }
    if (options.page) {
        FILE *out = open_output(options.page);
        write_page(out, trace, &findings);
        close_output(out, options.page);
    }
    int status = report_print(describe(trace, &findings, options.json), options.json);
    findings_free(&findings);
    trace_free(trace);
    return status;
}
