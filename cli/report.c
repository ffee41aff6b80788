#include "cli/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define NUMBER_FORMAT JSON_REAL_PRECISION(9)

static void print_value(const json_t *value)
{
    putchar(' ');
    if (json_is_string(value))
        fputs(json_string_value(value), stdout);
    else
        json_dumpf(value, stdout, JSON_ENCODE_ANY | NUMBER_FORMAT);
}

static void print_lines(json_t *results)
{
    const char *key;
    json_t *value;
    json_object_foreach (results, key, value) {
        printf("%s:", key);
        if (!json_is_array(value))
            print_value(value);
        for (size_t i = 0; i < json_array_size(value); i++)
            print_value(json_array_get(value, i));
        putchar('\n');
    }
}

int report_print(json_t *results, bool as_json)
{
    report_progress_end();
    bool complete = results != NULL;
    if (as_json) {
        json_dumpf(results, stdout, JSON_INDENT(2) | NUMBER_FORMAT);
        putchar('\n');
    } else {
        print_lines(results);
    }
    json_decref(results);
    if (complete && fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    complain("cannot write the results: %m");
    return EXIT_RUN_FAILED;
}

/* The raw terminal that amrun puts before a file is no screen. */
static bool errors_reach_a_screen(void)
{
    struct termios modes;
    return tcgetattr(STDERR_FILENO, &modes) == 0 && modes.c_oflag & OPOST;
}

void report_progress(const char *format, ...)
{
    if (!errors_reach_a_screen())
        return;
    va_list arguments;
    va_start(arguments, format);
    fputs(ERASE_LINE, stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
}

void report_progress_end(void)
{
    if (errors_reach_a_screen())
        fputs(ERASE_LINE, stderr);
}

/* In one write, unlike warnx, so that the lines of several ranks do not mix. */
void vcomplain(const char *format, va_list arguments)
{
    char message[8192];
    vsnprintf(message, sizeof message, format, arguments);
    report_progress_end();
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vcomplain(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vcomplain(format, arguments);
    va_end(arguments);
    exit(EXIT_RUN_FAILED);
}
