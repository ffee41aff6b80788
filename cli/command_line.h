/* Parses a command line by a table. Every program has --help (or -h) and --version. */
#ifndef CLI_COMMAND_LINE_H
#define CLI_COMMAND_LINE_H

#include <stdbool.h>
#include <stdint.h>

/* One of flag, text, seconds and number is set. A table ends with a NULL name. */
typedef struct option_spec {
    const char *name;
    bool *flag;
    const char **text; /* never empty */
    double *seconds;   /* from 0 to most */
    uint64_t *number;
    int64_t least, most;
    char letter; /* a short form, if the option has a value */
} option_spec_t;

typedef enum operands {
    NO_OPERANDS,
    OPERANDS,
    A_COMMAND /* the options end where it starts, and need only one dash, as mpirun's do */
} operands_t;

/* Parsing stops at the first of help, version and a mistake. */
typedef struct command_line {
    bool help, version;
    char mistake[512]; /* empty if there is none */
    char **operands;   /* ends with NULL */
} command_line_t;

/* Prints nothing, so that a job can leave that to one rank. */
command_line_t command_line_parse(int argc, char **argv, const option_spec_t *specs,
                                  operands_t operands);
/* Returns the operands. Exits after --help, --version or a mistake. */
char **command_line_parse_or_exit(int argc, char **argv, const option_spec_t *specs,
                                  operands_t operands, const char *usage, const char *version);

#endif
