/* The start of a file, kept so that it can be read several times even if the file is a pipe. */
#ifndef EXAMPLES_BFS_FORMATS_PREVIEW_H
#define EXAMPLES_BFS_FORMATS_PREVIEW_H

#include "cli/text.h"

typedef struct preview {
    const char *path;
    char *bytes;
    size_t size; /* of its whole lines */
    bool whole;  /* the file has nothing more */
} preview_t;

/* The text, which must be unread, still yields the whole file. Closing it ends the preview. */
bool preview_take(preview_t *preview, text_t *text);
/* The caller closes the text, even after a failure. */
bool preview_open(const preview_t *preview, text_t *text);

#endif
