#include "examples/bfs/formats/preview.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { PREVIEW_SIZE = 1 << 20 };

typedef struct replay {
    FILE *rest;
    size_t size, given;
    char bytes[PREVIEW_SIZE];
} replay_t;

static ssize_t replay_read(void *cookie, char *buffer, size_t room)
{
    replay_t *replay = cookie;
    size_t count = replay->size - replay->given < room ? replay->size - replay->given : room;
    memcpy(buffer, replay->bytes + replay->given, count);
    replay->given += count;
    count += fread(buffer + count, 1, room - count, replay->rest);
    return ferror(replay->rest) ? -1 : (ssize_t)count;
}

static int replay_close(void *cookie)
{
    FILE *rest = ((replay_t *)cookie)->rest;
    free(cookie);
    return fclose(rest);
}

bool preview_take(preview_t *preview, text_t *text)
{
    static const cookie_io_functions_t calls = {.read = replay_read, .close = replay_close};
    replay_t *replay = malloc(sizeof *replay);
    FILE *stream = replay ? fopencookie(replay, "r", calls) : NULL;
    if (!stream) {
        free(replay);
        return text_fail(text, "cannot read: %s", strerror(ENOMEM));
    }
    replay->rest = text->file;
    text->file = stream;
    replay->given = 0;
    replay->size = fread(replay->bytes, 1, PREVIEW_SIZE, replay->rest);
    if (ferror(replay->rest))
        return text_fail(text, "cannot read: %s", strerror(errno));
    *preview = (preview_t){text->path, replay->bytes, replay->size, replay->size < PREVIEW_SIZE};
    while (!preview->whole && preview->size && !strchr("\r\n", preview->bytes[preview->size - 1]))
        preview->size--;
    return true;
}

bool preview_open(const preview_t *preview, text_t *text)
{
    return text_attach(text, fmemopen(preview->bytes, preview->size, "r"), preview->path);
}
