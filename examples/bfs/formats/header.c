#include "examples/bfs/formats/header.h"

#include <ctype.h>
#include <string.h>

#define SOURCES "source src from"
#define TARGETS "target dst dest destination to"
#define VERTICES "node vertex v n"
#define INDICES "id index idx edge eid edgeid link row rowid key no nr num number unnamed"
#define WEIGHTS "weight weights w wt"
#define LENGTHS "cost length len dist distance"
#define OTHER_MEASURES "depth value val time timestamp t ts date year capacity count rating score"
#define MEASURES WEIGHTS " " LENGTHS " " OTHER_MEASURES " sign label type"
#define NO_WEIGHTS "timestamp ts date year sign label type name id index"

/* "SrcNId", "From Node" and "node1" become "src_nid", "from_node" and "node_1". */
static void normalise(char *heading, const char *field)
{
    size_t length = 0;
    for (unsigned char c, before = 0; (c = (unsigned char)*field++); before = c) {
        if (!isalnum(c) || length + 3 > HEADING_SIZE)
            continue;
        if (length && (!isalnum(before) || (islower(before) && isupper(c)) ||
                       !isdigit(before) != !isdigit(c)))
            heading[length++] = '_';
        heading[length++] = (char)tolower(c);
    }
    heading[length] = '\0';
}

static bool is_among(const char *word, size_t length, const char *words)
{
    for (size_t size; (size = strcspn(words, " ")); words += size + (words[size] == ' '))
        if (size == length && strncmp(word, words, length) == 0)
            return true;
    return false;
}

static bool starts_with(const char *heading, const char *words)
{
    return is_among(heading, strcspn(heading, "_"), words);
}

static bool ends_with(const char *heading, const char *words)
{
    const char *last = strrchr(heading, '_');
    last = last ? last + 1 : heading;
    return is_among(last, strlen(last), words);
}

/* As in "u" and "v", or "node_1" and "node_2". */
static bool is_pair(const char *one, const char *other)
{
    static const char *const endings[][2] = {
        {"0", "1"}, {"1", "2"},       {"a", "b"},       {"u", "v"},       {"i", "j"},
        {"x", "y"}, {"start", "end"}, {"head", "tail"}, {"tail", "head"}, {"row", "col"},
    };
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        size_t stem = strlen(one) - strlen(endings[i][0]);
        if (ends_with(one, endings[i][0]) && strncmp(one, other, stem) == 0 &&
            strcmp(other + stem, endings[i][1]) == 0)
            return true;
    }
    return false;
}

/* Of "source_name" and "source_id", the second. */
static int find_heading(const header_t *header, bool (*has)(const char *, const char *),
                        const char *words)
{
    int found = -1;
    for (int i = 0; i < header->count; i++)
        if (has(header->headings[i], words) &&
            (found < 0 || ends_with(header->headings[found], "name label")))
            found = i;
    return found;
}

bool header_starts_with_index(const header_t *header)
{
    const char *first = header->headings[0];
    return starts_with(first, "edge link unnamed") || is_among(first, strlen(first), INDICES);
}

int header_grade_as_weight(const header_t *header, int column)
{
    const char *heading = header->headings[column];
    if (starts_with(heading, WEIGHTS) || ends_with(heading, WEIGHTS))
        return HEADING_IS_WEIGHT;
    if (starts_with(heading, LENGTHS) || ends_with(heading, LENGTHS))
        return HEADING_IS_A_LENGTH;
    return ends_with(heading, NO_WEIGHTS) ? HEADING_IS_NO_WEIGHT : HEADING_IS_UNKNOWN;
}

static bool find_named_columns(header_t *header, int first)
{
    columns_t *columns = &header->columns;
    *columns = (columns_t){find_heading(header, starts_with, SOURCES),
                           find_heading(header, starts_with, TARGETS), 0};
    if (columns->from >= 0 && columns->to >= 0)
        return true;
    for (int i = first; i + 1 < header->count; i++) {
        const char *one = header->headings[i], *other = header->headings[i + 1];
        bool pair = is_pair(one, other) || (ends_with(one, SOURCES) && ends_with(other, TARGETS));
        /* In "citing,cited,year1,year2", the pair only describes the ends. */
        bool likely = i <= first + 1 || starts_with(one, "u") ||
                      (header_starts_with_index(header) && !starts_with(one, MEASURES));
        *columns = (columns_t){i, i + 1, 0};
        if (pair && likely)
            return true;
    }
    for (columns->from = 0; columns->from < header->count; columns->from++)
        for (columns->to = 0; columns->to < header->count; columns->to++)
            if (starts_with(header->headings[columns->from], VERTICES) &&
                is_pair(header->headings[columns->from], header->headings[columns->to]))
                return true;
    return false;
}

void header_read(header_t *header, const text_t *text, char separator, bool quoted)
{
    *header = (header_t){.count = text->field_count,
                         .line = text->line_number,
                         .separator = separator,
                         .quoted = quoted};
    for (int i = 0; i < text->field_count; i++)
        normalise(header->headings[i], text->fields[i]);
    int first = text_first_filled_field(text); /* a data frame's index has an empty heading */
    header->names_columns = find_named_columns(header, first);
    if (!header->names_columns)
        header->columns = (columns_t){first, first + 1, 0};
    if (header->names_columns && header->columns.from + header->columns.to > 1)
        header->columns.separator = separator;
}

static bool lacks_one_heading(const header_t *header, const text_t *text)
{
    return header->columns.to < header->count && header->count == text->field_count - 1;
}

/* R's write.table gives the names of its rows no heading. */
static bool has_row_names(const header_t *header, const text_t *text, bool quoted)
{
    return lacks_one_heading(header, text) &&
           ((header->quoted && quoted) || strcmp(header->headings[0], "v_1") == 0 ||
            (header->names_columns && text->fields[0][0] && !looks_numeric(text->fields[0])));
}

columns_t header_apply(const header_t *header, const text_t *text, bool quoted)
{
    columns_t named = header->columns;
    if (header->count && has_row_names(header, text, quoted))
        return (columns_t){named.from + 1, named.to + 1, header->separator};
    /* A title can say "from" and "to" as well, but is seldom as wide as the rows. */
    int spare = header->count - text->field_count;
    bool filled = named.from < text->field_count && named.to < text->field_count &&
                  looks_numeric(text->fields[named.from]) && looks_numeric(text->fields[named.to]);
    bool same_table = header->separator == text->separator;
    if (named.to < header->count &&
        (spare == 0 || (header->names_columns && (same_table || (filled && spare == 1)))))
        return named;
    int first = text_first_filled_field(text);
    return (columns_t){first, first + 1, 0};
}

bool header_leaves_doubt(const header_t *header, const text_t *text, const sample_t *sample)
{
    bool three_whole_columns = text->field_count >= 3 && (sample->whole_columns & 7) == 7;
    if (!header->count || !three_whole_columns || !sample->unique)
        return false;
    if (lacks_one_heading(header, text))
        return header->names_columns || (sample->rising && header->line + 1 == text->line_number);
    if (header->names_columns || header->count != text->field_count ||
        starts_with(header->headings[2], MEASURES) || ends_with(header->headings[2], MEASURES))
        return false;
    return header_starts_with_index(header) || sample->counting;
}
