/* Reads the Matrix Market exchange format, one stored entry at a time. */
#ifndef EXAMPLES_COMMON_MARKET_H
#define EXAMPLES_COMMON_MARKET_H

#include "cli/text.h"

#define MARKET_MAX_INDEX ((UINT64_C(1) << 48) - 1)

typedef enum { MARKET_COORDINATE, MARKET_ARRAY } market_format_t;
typedef enum { MARKET_REAL, MARKET_INTEGER, MARKET_PATTERN, MARKET_COMPLEX } market_field_t;
typedef enum { MARKET_GENERAL, MARKET_SYMMETRIC, MARKET_SKEW, MARKET_HERMITIAN } market_symmetry_t;

typedef struct market_entry {
    uint64_t row, column; /* from 0 */
    double value;         /* 1 in a pattern; the real part of a complex number */
} market_entry_t;

typedef struct market {
    text_t *text;
    market_format_t format;
    market_field_t field;
    market_symmetry_t symmetry;
    uint64_t rows, columns, entries;
    bool structure_only; /* the caller's choice: values are skipped unread */
    uint64_t entries_read;
    market_entry_t next;         /* of an array */
    bool seen_above, seen_below; /* the diagonal */
} market_t;

/* Whether the current line, not yet split, is the "%%MatrixMarket" line. */
bool market_at_banner(const text_t *text);
/* Skips empty rows, comments and a title until it is. */
bool market_find_banner(text_t *text);
/* Reads from the banner to the size line. */
bool market_begin(market_t *market, text_t *text);
/* False at the end, or after a failure such as too few or too many entries. */
bool market_next(market_t *market, market_entry_t *entry);

#endif
