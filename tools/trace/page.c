#include "tools/trace/page.h"

#include "tools/trace/charts.h"
#include "tools/trace/tables.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LINES_SHOWN 10
#define NAMES_SHOWN 100

static const char head[] =
    "<!DOCTYPE html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width'>\n"
    "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<style>\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;\n"
    "       max-width: 1080px; margin: 2em auto; padding: 0 1em }\n"
    "h2 { margin: 1.6em 0 .3em; border-bottom: 1px solid #ddd }\n"
    "svg { max-width: 100%; font-size: 12px; fill: #444; shape-rendering: crispEdges }\n"
    "table { display: inline-table; vertical-align: top; border-collapse: collapse;\n"
    "        margin: .5em 3em .5em 0; font-variant-numeric: tabular-nums }\n"
    "caption { text-align: left; font-weight: 600; white-space: nowrap }\n"
    "th, td { padding: .15em .7em; text-align: right; border-bottom: 1px solid #eee }\n"
    "th { font-weight: 400; color: #666 }\n"
    ".name { text-align: left; overflow-wrap: anywhere; max-width: 32em }\n"
    ".gap { background: #fff4e0; padding: .3em .7em; margin: .3em 0 }\n"
    "</style>\n";

/* For what users named. <bdi> keeps right-to-left marks from reaching the text around it. */
static void write_text(FILE *out, const char *text)
{
    char *printable = trace_printable(text);
    fputs("<bdi>", out);
    for (const char *at = printable; *at; at++)
        if (strchr("<>&\"'", *at))
            fprintf(out, "&#%d;", *at);
        else
            fputc(*at, out);
    fputs("</bdi>", out);
    free(printable);
}

static void write_host_cell(FILE *out, const struct trace *trace, int rank)
{
    fputs("<td class='name'>", out);
    write_text(out, trace->ranks[rank].host_name);
}

static void write_overview(FILE *out, const struct trace *trace, const struct findings *findings)
{
    double computing = 100 * (findings->ns[AM_IN_PROGRAM] + findings->ns[AM_IN_HANDLERS]) /
                       fmax(findings->all_ns, 1);
    fprintf(out,
            "<title>libam job %016" PRIx64 "</title>\n<h1>libam job %016" PRIx64 "</h1>\n"
            "<p>Ranks: %d. Elapsed: %s. Computation: <b>%.1f%%</b>. Communication: <b>%.1f%%</b>. "
            "Messages: %" PRIu64 ", with %s. Collectives: %zu.</p>\n",
            trace->job, trace->job, trace->size, label_time((double)trace->duration).text,
            computing, 100 - computing, findings->messages,
            label_bytes((double)findings->bytes).text, trace->collective_count);
    if (trace->launcher_ranks)
        fprintf(out, "<p>The launcher's ranks: %s.</p>\n", trace->launcher_ranks);
    int gaps = 0;
    for (int rank = 0; rank < trace->size; rank++) {
        char *gap = describe_gap(trace, rank);
        if (gap && gaps++ < LINES_SHOWN) {
            fputs("<p class='gap'>", out);
            write_text(out, gap);
            fputs("</p>\n", out);
        }
        free(gap);
    }
    if (gaps > LINES_SHOWN)
        fprintf(out, "<p class='gap'>%d more ranks' traces are not whole.</p>\n",
                gaps - LINES_SHOWN);
    fputs("<p>Point at any part of a drawing for its value.", out);
    if (ranks_per_row(trace) > 1)
        fprintf(out, " Each row stands for %d ranks; the tables name single ones.",
                ranks_per_row(trace));
    fputs("</p>\n", out);
}

/* The indices of the largest values that were offered, the largest first. */
struct leaders {
    size_t count, index[LINES_SHOWN + 1];
    double value[LINES_SHOWN + 1];
};

static void offer(struct leaders *leaders, size_t index, double value)
{
    size_t at = leaders->count;
    for (; at > 0 && leaders->value[at - 1] < value; at--) {
        leaders->index[at] = leaders->index[at - 1];
        leaders->value[at] = leaders->value[at - 1];
    }
    leaders->index[at] = index;
    leaders->value[at] = value;
    leaders->count += leaders->count < LINES_SHOWN;
}

static void write_ranks(FILE *out, const struct trace *trace, const char *caption,
                        const struct leaders *leaders)
{
    fprintf(out, "<table><caption>%s</caption>\n<tr><th>rank<th class='name'>host<th>time\n",
            caption);
    for (size_t i = 0; i < leaders->count; i++) {
        fprintf(out, "<tr><td>%zu", leaders->index[i]);
        write_host_cell(out, trace, (int)leaders->index[i]);
        fprintf(out, "<td>%s\n", label_time(leaders->value[i]).text);
    }
    fputs("</table>\n", out);
}

static void write_waiting(FILE *out, const struct trace *trace, const struct findings *findings)
{
    fputs("<h2>Waiting times</h2>\n<p>When each rank was stalled, waiting, in a collective or "
          "polling in vain. A pale row among dark ones is what the others wait for.</p>\n",
          out);
    draw_waiting(out, trace);
    struct leaders waiting = {0}, computing = {0};
    for (size_t i = 0; i < (size_t)trace->size; i++) {
        const struct trace_rank *rank = &trace->ranks[i];
        if (rank->state == TRACE_MISSING)
            continue;
        offer(&waiting, i, waiting_ns(rank));
        offer(&computing, i, (double)(rank->ns[AM_IN_PROGRAM] + rank->ns[AM_IN_HANDLERS]));
    }
    write_ranks(out, trace, "Waited longest", &waiting);
    write_ranks(out, trace, "Computed longest", &computing);
    if (!findings->late_count)
        return;
    fprintf(out,
            "<table><caption>Last to arrive, at %" PRIu64 " collectives</caption>\n"
            "<tr><th>rank<th class='name'>host<th>times<th>late in all\n",
            findings->synchronising);
    for (size_t i = 0; i < findings->late_count && i < LINES_SHOWN; i++) {
        const struct lateness *late = &findings->late[i];
        fprintf(out, "<tr><td>%d", late->rank);
        write_host_cell(out, trace, late->rank);
        fprintf(out, "<td>%" PRIu64 "<td>%s\n", late->count, label_time(late->ns).text);
    }
    fputs("</table>\n", out);
}

static void write_traffic(FILE *out, const struct trace *trace, const struct findings *findings)
{
    fputs(
        "<h2>Traffic matrix</h2>\n<p>Messages, one-sided operations and the parts of collectives, "
        "from each row to each column. The shades are logarithmic.</p>\n",
        out);
    draw_traffic(out, trace, true);
    draw_traffic(out, trace, false);
    struct leaders pairs = {0};
    for (size_t i = 0; i < trace->traffic_count; i++)
        offer(&pairs, i, (double)trace->traffic[i].bytes);
    fputs("<table><caption>Busiest pairs</caption>\n<tr><th>from<th>to<th>sends<th>bytes\n", out);
    for (size_t i = 0; i < pairs.count; i++) {
        const struct trace_traffic *pair = &trace->traffic[pairs.index[i]];
        fprintf(out, "<tr><td>%d<td>%d<td>%" PRIu64 "<td>%s\n", pair->from, pair->to, pair->count,
                label_bytes((double)pair->bytes).text);
    }
    fputs("</table>\n<table><caption>Message sizes</caption>\n<tr><th>bytes<th>messages\n", out);
    for (int i = 0; i < AM_SIZE_CLASSES; i++)
        if (findings->sizes[i])
            fprintf(out, "<tr><td>%lu to %lu<td>%" PRIu64 "\n", (1UL << i) / 2, (1UL << i) - 1,
                    findings->sizes[i]);
    fputs("</table>\n", out);
}

static void write_handlers(FILE *out, const struct trace *trace, const struct findings *findings)
{
    fputs("<h2>Handlers</h2>\n<table>\n<tr><th class='name'>name<th>time<th>calls<th>mean"
          "<th>longest<th>messages<th>bytes\n",
          out);
    for (size_t i = 0; i < findings->handler_count && i < NAMES_SHOWN; i++) {
        const struct handler_total *total = &findings->handlers[i];
        fputs("<tr><td class='name'>", out);
        write_text(out, trace->names[total->name]);
        fprintf(out, "<td>%s<td>%" PRIu64 "<td>%s<td>%s<td>%" PRIu64 "<td>%s\n",
                label_time(total->ns).text, total->calls,
                label_time(total->ns / (double)total->calls).text,
                label_time(total->longest_ns).text, total->messages,
                label_bytes((double)total->bytes).text);
    }
    fputs("</table>\n", out);
    if (findings->handler_count > NAMES_SHOWN)
        fprintf(out, "<p>%zu more took less time.</p>\n", findings->handler_count - NAMES_SHOWN);
}

static void write_regions(FILE *out, const struct trace *trace, const struct findings *findings)
{
    fputs("<h2>Regions</h2>\n<p>What the program named, on all ranks together. Of a region that is "
          "cut, the trace has only a part.</p>\n"
          "<table>\n<tr><th class='name'>name<th>time<th>share<th>count<th>longest<th>cut\n",
          out);
    for (size_t i = 0; i < findings->region_count && i < NAMES_SHOWN; i++) {
        const struct region_total *total = &findings->regions[i];
        fputs("<tr><td class='name'>", out);
        write_text(out, trace->names[total->name]);
        fprintf(out, "<td>%s<td>%.1f%%<td>%" PRIu64 "<td>%s<td>%" PRIu64 "\n",
                label_time(total->ns).text, 100 * total->ns / fmax(findings->all_ns, 1),
                total->count, label_time(total->longest_ns).text, total->cut);
    }
    fputs("</table>\n", out);
    if (findings->region_count > NAMES_SHOWN)
        fprintf(out, "<p>%zu more took less time.</p>\n", findings->region_count - NAMES_SHOWN);
}

void write_page(FILE *out, const struct trace *trace, const struct findings *findings)
{
    fputs(head, out);
    write_overview(out, trace, findings);
    fputs("<h2>Where the time went</h2>\n", out);
    draw_activities(out, trace);
    if (findings->region_count)
        write_regions(out, trace, findings);
    write_waiting(out, trace, findings);
    write_traffic(out, trace, findings);
    if (findings->handler_count)
        write_handlers(out, trace, findings);
    fputs("</html>\n", out);
}
