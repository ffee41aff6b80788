#include "examples/bfs/formats/sample.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 1024 };

typedef struct survey {
    double first_column[MAX_ROWS];
    uint64_t widths_seen;
    bool zero_diagonal[2], binary[2]; /* without and with a first column of labels */
} survey_t;

bool looks_numeric(const char *field)
{
    const char *first = field + strspn(field, "+-.\"");
    return isdigit((unsigned char)*first) && !field[strspn(field, "0123456789+-.,;|eE\" \t")];
}

static double value_of(const char *field)
{
    char *end;
    double value = strtod(field, &end);
    return end == field || *end ? NAN : value;
}

static void note_first_cell(sample_t *sample, survey_t *survey, double value)
{
    int row = sample->rows;
    for (int earlier = 0; earlier < row; earlier++)
        sample->unique &= survey->first_column[earlier] != value;
    sample->rising &= !row || value > survey->first_column[row - 1];
    sample->counting &= !row || value == survey->first_column[row - 1] + 1;
    survey->first_column[row] = value;
}

static void note_row(sample_t *sample, survey_t *survey, const text_t *text)
{
    note_first_cell(sample, survey, value_of(text->fields[0]));
    for (int column = 0; column < text->field_count; column++) {
        const char *field = text->fields[column];
        double value = value_of(field);
        sample->only_digits &= *field && !field[strspn(field, "0123456789")];
        sample->first_is_highest &= !sample->rows || value <= survey->first_column[0];
        if (!(value >= 0 && value == floor(value)))
            sample->whole_columns &= ~(UINT64_C(1) << column);
        for (int labels = 0; labels <= (column > 0); labels++) {
            survey->zero_diagonal[labels] &= column - labels != sample->rows || value == 0;
            survey->binary[labels] &= value == 0 || value == 1;
        }
    }
    sample->widest = text->field_count > sample->widest ? text->field_count : sample->widest;
    sample->rows++;
}

static bool is_matrix(const sample_t *sample, const survey_t *survey, int labels)
{
    bool square = sample->rows == sample->widest - labels ||
                  (sample->widest == TEXT_MAX_FIELDS && sample->rows >= TEXT_MAX_FIELDS);
    return square && sample->widths == 1 && sample->rows > 2 + labels * !survey->zero_diagonal[1] &&
           (survey->zero_diagonal[labels] || survey->binary[labels]);
}

void sample_take(sample_t *sample, const preview_t *preview, uint64_t first_line, char separator)
{
    *sample = (sample_t){.only_digits = true,
                         .whole_columns = UINT64_MAX,
                         .unique = true,
                         .rising = true,
                         .counting = true,
                         .first_is_highest = true};
    survey_t survey = {.zero_diagonal = {true, true}, .binary = {true, true}};
    text_t text;
    preview_open(preview, &text);
    while (sample->rows < MAX_ROWS && text_next_line(&text)) {
        size_t length = strlen(text.line);
        bool ends_with_empty_cell = length && strchr(",;|\t", text.line[length - 1]);
        text_split_at(&text, separator);
        if (text.line_number < first_line || !text.field_count)
            continue;
        note_row(sample, &survey, &text);
        if (!ends_with_empty_cell && !text.tab_gap)
            survey.widths_seen |= UINT64_C(1) << (text.field_count - 1);
    }
    text_close(&text);
    sample->widths = __builtin_popcountll(survey.widths_seen);
    sample->is_matrix = is_matrix(sample, &survey, 0) || is_matrix(sample, &survey, 1);
}
