#include "tools/trace/charts.h"

#include "tools/trace/findings.h"
#include "tools/trace/tables.h"

#include <math.h>
#include <stdlib.h>

#define ROWS_MAX 64
#define PERIODS 120
#define LEFT 84 /* these are in the drawing's units, which are about pixels */
#define TOP 8
#define BOTTOM 72
#define WIDE 960
#define SQUARE 416
#define ROW_HEIGHT_MAX 24
#define LABEL_SPACING 24
#define TIME_TICKS 4
#define SCALE_STEPS 10
#define SCALE_STEP_WIDTH 16

static const char *const activity_colours[ACTIVITY_COUNT] = {
    "#0072b2", "#56b4e9", "#bbbbbb", "#009e73", "#cc79a7", "#e69f00", "#d55e00"};

static struct label in_units(double value, double step, const char *const *units)
{
    struct label label;
    bool whole = value < step;
    for (; value >= step && units[1]; units++)
        value /= step;
    snprintf(label.text, sizeof label.text, "%.*f%s",
             whole || value >= 100 ? 0
             : value >= 10         ? 1
                                   : 2,
             value, *units);
    return label;
}

struct label label_time(double ns)
{
    return in_units(ns, 1000, (const char *const[]){" ns", " µs", " ms", " s", NULL});
}

struct label label_bytes(double bytes)
{
    return in_units(bytes, 1024, (const char *const[]){" B", " KiB", " MiB", " GiB", " TiB", NULL});
}

struct label label_count(double count)
{
    return in_units(count, 1000, (const char *const[]){"", " k", " M", " G", NULL});
}

int ranks_per_row(const struct trace *trace)
{
    return (trace->size + ROWS_MAX - 1) / ROWS_MAX;
}

static int row_count(const struct trace *trace)
{
    return (trace->size + ranks_per_row(trace) - 1) / ranks_per_row(trace);
}

static int ranks_in_row(const struct trace *trace, int row)
{
    int left = trace->size - row * ranks_per_row(trace);
    return left < ranks_per_row(trace) ? left : ranks_per_row(trace);
}

static struct label label_row(const struct trace *trace, int row)
{
    struct label label;
    int first = row * ranks_per_row(trace), count = ranks_in_row(trace, row);
    if (count == 1)
        snprintf(label.text, sizeof label.text, "rank %d", first);
    else
        snprintf(label.text, sizeof label.text, "ranks %d–%d", first, first + count - 1);
    return label;
}

static double row_height(const struct trace *trace)
{
    return fmin((double)SQUARE / row_count(trace), ROW_HEIGHT_MAX);
}

static void draw_text(FILE *out, double x, double y, const char *anchor, const char *text)
{
    fprintf(out, "<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor, text);
}

/* Leaves the rectangle's title open, for the caller to write and end_box to close. */
static void begin_box(FILE *out, double x, double y, double width, double height, const char *fill)
{
    fprintf(out, "<rect x='%.2f' y='%.2f' width='%.2f' height='%.2f' fill='%s'><title>", x, y,
            width, height, fill);
}

static void end_box(FILE *out)
{
    fputs("</title></rect>\n", out);
}

/* Opens a drawing that has a row for each group of ranks. Returns where its rows end. */
static double begin_chart(FILE *out, const struct trace *trace, const char *title, double width,
                          double height_of_row)
{
    int rows = row_count(trace), every = (int)ceil(LABEL_SPACING / height_of_row);
    double height = rows * height_of_row;
    fprintf(out,
            "<svg role='img' aria-label='%s' viewBox='0 0 %.0f %.0f' width='%.0f'>\n"
            "<rect x='%d' y='%d' width='%.1f' height='%.1f' fill='#fff' stroke='#bbb'/>\n",
            title, LEFT + width + 32, TOP + height + BOTTOM, LEFT + width + 32, LEFT, TOP, width,
            height);
    for (int row = 0; row < rows; row += every) {
        char text[24];
        snprintf(text, sizeof text, "rank %d", row * ranks_per_row(trace));
        draw_text(out, LEFT - 6, TOP + (row + 0.5) * height_of_row + 4, "end", text);
    }
    return TOP + height;
}

static void draw_time_axis(FILE *out, double y, double ns)
{
    for (int tick = 0; tick <= TIME_TICKS; tick++)
        draw_text(out, LEFT + (double)WIDE * tick / TIME_TICKS, y + 16, "middle",
                  tick ? label_time(ns * tick / TIME_TICKS).text : "0");
}

/* From pale at 0 to dark at 1. */
static struct label shade(int hue, double level)
{
    struct label colour;
    snprintf(colour.text, sizeof colour.text, "hsl(%d,80%%,%.0f%%)", hue, 92 - 64 * level);
    return colour;
}

static void draw_scale(FILE *out, double y, int hue, const char *least, const char *most)
{
    int left = LEFT + 80;
    draw_text(out, left - 6, y + 11, "end", least);
    for (int step = 0; step < SCALE_STEPS; step++) {
        begin_box(out, left + step * SCALE_STEP_WIDTH, y, SCALE_STEP_WIDTH, 12,
                  shade(hue, step / (SCALE_STEPS - 1.0)).text);
        end_box(out);
    }
    draw_text(out, left + SCALE_STEPS * SCALE_STEP_WIDTH + 6, y + 11, "start", most);
}

void draw_activities(FILE *out, const struct trace *trace)
{
    double height = row_height(trace), duration = fmax((double)trace->duration, 1);
    double bottom = begin_chart(out, trace, "Time by activity, for each rank", WIDE, height);
    for (int row = 0; row < row_count(trace); row++) {
        const struct trace_rank *ranks = &trace->ranks[row * ranks_per_row(trace)];
        double x = LEFT;
        for (int activity = 0; activity < ACTIVITY_COUNT; activity++) {
            double ns = 0;
            for (int i = 0; i < ranks_in_row(trace, row); i++)
                ns += (double)ranks[i].ns[activity] / ranks_in_row(trace, row);
            begin_box(out, x, TOP + row * height, WIDE * ns / duration, 0.9 * height,
                      activity_colours[activity]);
            fprintf(out, "%s: %s in %s", label_row(trace, row).text, label_time(ns).text,
                    activity_names[activity]);
            end_box(out);
            x += WIDE * ns / duration;
        }
    }
    draw_time_axis(out, bottom, duration);
    for (int activity = 0; activity < ACTIVITY_COUNT; activity++) {
        begin_box(out, LEFT + activity * 110, bottom + 34, 12, 12, activity_colours[activity]);
        end_box(out);
        draw_text(out, LEFT + activity * 110 + 18, bottom + 45, "start", activity_names[activity]);
    }
    fputs("</svg>\n", out);
}

/* 1 if the event's time is waiting, and -1 if it is to be taken out of a wait. */
static int waiting_sign(const struct trace_event *event)
{
    bool in_wait = event->activity == AM_IN_STALLS || event->activity == AM_IN_WAITS ||
                   event->activity == AM_IN_COLLECTIVES;
    if (event->kind == TRACE_IDLE_POLLS || (event->kind == TRACE_CALL && in_wait))
        return 1;
    return event->kind == TRACE_HANDLER && in_wait ? -1 : 0;
}

double waiting_ns(const struct trace_rank *rank)
{
    double ns = 0;
    for (size_t i = 0; i < rank->event_count; i++)
        ns +=
            waiting_sign(&rank->events[i]) * (double)(rank->events[i].end - rank->events[i].start);
    return ns;
}

static void add_waiting(const struct trace_rank *rank, double period_ns, double shares[PERIODS])
{
    for (size_t i = 0; i < rank->event_count; i++) {
        const struct trace_event *event = &rank->events[i];
        double start = (double)event->start / period_ns, end = (double)event->end / period_ns;
        int sign = waiting_sign(event);
        for (int period = (int)start; sign && period < end && period < PERIODS; period++)
            shares[period] += sign * (fmin(end, period + 1) - fmax(start, period));
    }
}

void draw_waiting(FILE *out, const struct trace *trace)
{
    enum { HUE = 24 };
    double height = row_height(trace), width = (double)WIDE / PERIODS;
    double period_ns = fmax((double)trace->duration, 1) / PERIODS;
    double bottom = begin_chart(out, trace, "Waiting over time, for each rank", WIDE, height);
    for (int row = 0; row < row_count(trace); row++) {
        double shares[PERIODS] = {0};
        for (int i = 0; i < ranks_in_row(trace, row); i++)
            add_waiting(&trace->ranks[row * ranks_per_row(trace) + i], period_ns, shares);
        for (int period = 0; period < PERIODS; period++) {
            double share = shares[period] / ranks_in_row(trace, row);
            if (share < 0.005)
                continue;
            begin_box(out, LEFT + period * width, TOP + row * height, width, height,
                      shade(HUE, share).text);
            fprintf(out, "%s at %s: %.0f%% waiting", label_row(trace, row).text,
                    label_time(period * period_ns).text, 100 * share);
            end_box(out);
        }
    }
    draw_time_axis(out, bottom, period_ns * PERIODS);
    draw_scale(out, bottom + 34, HUE, "1%", "100% of the time");
    fputs("</svg>\n", out);
}

void draw_traffic(FILE *out, const struct trace *trace, bool in_bytes)
{
    enum { HUE = 210 };
    struct label (*label)(double) = in_bytes ? label_bytes : label_count;
    int rows = row_count(trace), group = ranks_per_row(trace);
    double *cells = new_array((size_t)rows * (size_t)rows, sizeof *cells), most = 1;
    for (size_t i = 0; i < trace->traffic_count; i++) {
        const struct trace_traffic *pair = &trace->traffic[i];
        double *cell = &cells[pair->from / group * rows + pair->to / group];
        *cell += (double)(in_bytes ? pair->bytes : pair->count);
        most = fmax(most, *cell);
    }
    double least = most, side = (double)SQUARE / rows;
    for (int i = 0; i < rows * rows; i++)
        least = cells[i] > 0 ? fmin(least, cells[i]) : least;
    least = fmin(least, fmax(most / 10, 1)); /* or the smallest difference would look stark */
    double bottom = begin_chart(
        out, trace, in_bytes ? "Traffic matrix in bytes" : "Traffic matrix in sends", SQUARE, side);
    for (int from = 0; from < rows; from++) {
        for (int to = 0; to < rows; to++) {
            double value = cells[from * rows + to];
            if (value <= 0)
                continue;
            begin_box(out, LEFT + to * side, TOP + from * side, side, side,
                      shade(HUE, most > least ? log(value / least) / log(most / least) : 1).text);
            fprintf(out, "%s to %s: %s", label_row(trace, from).text, label_row(trace, to).text,
                    label(value).text);
            end_box(out);
        }
    }
    for (int to = 0; to < rows; to += (int)ceil(2 * LABEL_SPACING / side)) {
        char text[16];
        snprintf(text, sizeof text, "%d", to * group);
        draw_text(out, LEFT + (to + 0.5) * side, bottom + 16, "middle", text);
    }
    draw_text(out, LEFT + SQUARE / 2.0, bottom + 34, "middle",
              in_bytes ? "receiver; shaded by bytes" : "receiver; shaded by number of sends");
    draw_scale(out, bottom + 46, HUE, label(least).text, label(most).text);
    fputs("</svg>\n", out);
    free(cells);
}
