#include "tools/amrun/map.h"

#include "tools/amrun/map_format.h"
#include "tools/amrun/must.h"

#include <limits.h>
#include <string.h>

struct seat {
    const char *host; /* in the document */
    int slot, rank, position;
};

static json_t *document;
static struct seat *seats; /* by rank */

static int by_host_and_slot(const void *a, const void *b)
{
    const struct seat *one = a, *other = b;
    int order = strverscmp(one->host, other->host);
    return order ? order : one->slot - other->slot;
}

static int by_rank(const void *a, const void *b)
{
    return ((const struct seat *)a)->rank - ((const struct seat *)b)->rank;
}

static json_t *read_entries(const char *path)
{
    char problem[PROBLEM_SIZE];
    document = document_load(&map_format, path, problem);
    if (!document)
        errx(EXIT_BAD_INPUT, "%s", problem);
    json_t *entries = json_object_get(document, "ranks");
    if (json_array_size(entries) == 0)
        errx(EXIT_BAD_INPUT, "%s: it has no list of ranks", path);
    return entries;
}

int map_load(const char *path)
{
    json_t *entries = read_entries(path);
    size_t count = json_array_size(entries);
    seats = must_allocate(count, sizeof *seats);
    for (size_t rank = 0; rank < count; rank++) {
        struct seat *seat = &seats[rank];
        json_int_t slot;
        if (json_unpack(json_array_get(entries, rank), "{ss sI}", "host", &seat->host, "slot",
                        &slot) < 0 ||
            slot < 0 || slot > INT_MAX)
            errx(EXIT_BAD_INPUT, "%s: rank %zu needs a host, and a slot from 0 up", path, rank);
        seat->slot = (int)slot;
        seat->rank = (int)rank;
    }
    qsort(seats, count, sizeof *seats, by_host_and_slot);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && by_host_and_slot(&seats[i - 1], &seats[i]) == 0)
            errx(EXIT_BAD_INPUT, "%s: ranks %d and %d have the same host and slot", path,
                 seats[i - 1].rank, seats[i].rank);
        seats[i].position = (int)i;
    }
    qsort(seats, count, sizeof *seats, by_rank);
    return (int)count;
}

int map_position(int rank)
{
    return seats ? seats[rank].position : rank;
}

const char *map_host(int rank)
{
    return seats ? seats[rank].host : NULL;
}
