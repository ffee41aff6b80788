/* Finds one job's files in a directory that may hold those of several. */
#ifndef TOOLS_TRACE_DIRECTORY_H
#define TOOLS_TRACE_DIRECTORY_H

#include "tools/trace/reader.h"

#include <dirent.h>

struct listing {
    struct dirent **entries; /* of every job */
    size_t count;
    size_t first, end; /* of the chosen job */
    size_t jobs;
};

/* job and error are as for trace_read. Free the listing whatever the result. */
bool list_job(const char *directory, const char *job, struct listing *listing, char *error);
void listing_free(struct listing *listing);
/* Up to limit bytes of it. Free the file whatever the result. */
bool load_file(const char *directory, const char *name, size_t limit, struct trace_bytes *file,
               char *error);
void file_free(struct trace_bytes *file);

#endif
