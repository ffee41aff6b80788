/* Reads rows of numbers as people and spreadsheets save them. */
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "cli/problem.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { TEXT_MAX_LINE = 1 << 20, TEXT_MAX_FIELDS = 64 };

typedef struct text {
    const char *path;
    FILE *file;
    uint64_t line_number;
    char *line; /* without its ending; text_split cuts it up */
    char *fields[TEXT_MAX_FIELDS];
    int field_count; /* up to the last that is not empty; 0 for a comment or an empty row */
    char separator;  /* that split the row, with ' ' standing for any blanks */
    bool tab_gap;    /* a tab came first or twice: alignment, or else an empty cell */
    bool open_quote; /* the line ended inside quotes */
    bool unfinished; /* text_next_piece has more of this line */
    char error[PROBLEM_SIZE]; /* the first failure, as "path:line: cause"; empty until then */
} text_t;

/* Calls return false after a failure, which text->error then describes. */

bool text_open(text_t *text, const char *path);
/* The same for an open stream, which text_close closes. */
bool text_attach(text_t *text, FILE *file, const char *path);
void text_close(text_t *text);

/* Also false at the end of the file. */
bool text_next_line(text_t *text);
/* The same, but a line that would be too long comes in pieces, which end between words. */
bool text_next_piece(text_t *text);
void text_split(text_t *text);
/* Splits at this character, if the line has it, so that blanks may lie inside fields. */
void text_split_at(text_t *text, char separator);
/* Of a row that has fields. */
int text_first_filled_field(const text_t *text);
bool text_starts_comment(const char *at);
/* The next line that has fields, already split. */
bool text_next_row(text_t *text);

/* what names the field in an error. */
bool text_whole_number(text_t *text, const char *field, const char *what, uint64_t least,
                       uint64_t most, uint64_t *value);
bool text_real_number(text_t *text, char *field, double *value);

/* Records a failure on the current line, and returns false. */
bool text_fail(text_t *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline bool text_failed(const text_t *text)
{
    return text->error[0] != '\0';
}

#endif
