#include "am/trace/streams.h"

#include <search.h>
#include <stdlib.h>

static int compare(const void *one, const void *other)
{
    const struct stream *a = one, *b = other;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return a->rank != b->rank ? a->rank - b->rank : (int)a->end - (int)b->end;
}

struct stream *ami_streams_find(struct streams *streams, am_id_t id, int rank, enum record_type end)
{
    const struct stream wanted = {id, rank, end, 0, 0};
    struct stream **found = tfind(&wanted, &streams->tree, compare);
    if (found)
        return *found;
    struct stream *stream = malloc(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = wanted;
    if (tsearch(stream, &streams->tree, compare))
        return stream;
    free(stream);
    return NULL;
}

void ami_streams_destroy(struct streams *streams)
{
    tdestroy(streams->tree, free);
}
