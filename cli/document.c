#include "cli/document.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

static bool is_small_file(const document_format_t *format, const char *path, char *problem)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return bad_file(problem, path, "%s", strerror(errno));
    return (!S_ISDIR(status.st_mode) && status.st_size <= (off_t)format->most_mib << 20) ||
           bad_file(problem, path, "not a file of at most %d MiB", format->most_mib);
}

static bool has_format(json_t *root, const document_format_t *format, const char *path,
                       char *problem)
{
    const char *name;
    double version;
    if (json_unpack(root, "{ss sF}", "format", &name, "version", &version) < 0 ||
        strcmp(name, format->name) != 0)
        return bad_file(problem, path, "not %s", format->description);
    return version == format->version ||
           bad_file(problem, path,
                    "the file has version %g, and this %s reads version %d; use a newer libam, or "
                    "make the file again",
                    version, program_invocation_short_name, format->version);
}

json_t *document_load(const document_format_t *format, const char *path, char problem[PROBLEM_SIZE])
{
    if (!is_small_file(format, path, problem))
        return NULL;
    json_error_t error;
    json_t *root = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!root && error.line < 0)
        bad_file(problem, path, "%s", error.text);
    else if (!root)
        bad_file(problem, path, "line %d: damaged JSON: %s; give %s", error.line, error.text,
                 format->description);
    else if (has_format(root, format, path, problem))
        return root;
    json_decref(root);
    return NULL;
}

document_writer_t document_begin(FILE *file, const document_format_t *format)
{
    fprintf(file, "{\n  \"format\": \"%s\",\n  \"version\": %d", format->name, format->version);
    return (document_writer_t){.file = file};
}

void document_begin_list(document_writer_t *writer, const char *key)
{
    fprintf(writer->file, "%s,\n  \"%s\": [", writer->lists++ ? "\n  ]" : "", key);
    writer->items = 0;
}

void document_add(document_writer_t *writer, json_t *item)
{
    fputs(writer->items++ ? ",\n    " : "\n    ", writer->file);
    json_dumpf(item, writer->file, JSON_REAL_PRECISION(4));
    json_decref(item);
}

void document_end(const document_writer_t *writer)
{
    fputs("\n  ]\n}\n", writer->file);
}
