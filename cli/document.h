/* The JSON files that the commands store: {"format": NAME, "version": N, KEY: [ITEM, ...], ...} */
#ifndef CLI_DOCUMENT_H
#define CLI_DOCUMENT_H

#include "cli/problem.h"

#include <jansson.h>
#include <stdio.h>

typedef struct document_format {
    const char *name;
    int version;
    int most_mib;
    const char *description; /* for messages, as in "a file from 'COMMAND'" */
} document_format_t;

/* Returns NULL unless the file is whole, and of this format and version. */
json_t *document_load(const document_format_t *format, const char *path,
                      char problem[PROBLEM_SIZE]);

/* Writes one item a line, so that the file is easy to edit and no large tree is built. */
typedef struct document_writer {
    FILE *file;
    size_t lists, items; /* so far; the items are those of the last list */
} document_writer_t;

document_writer_t document_begin(FILE *file, const document_format_t *format);
void document_begin_list(document_writer_t *writer, const char *key);
/* Releases the item. Its real numbers get four digits. */
void document_add(document_writer_t *writer, json_t *item);
/* After at least one list. */
void document_end(const document_writer_t *writer);

#endif
