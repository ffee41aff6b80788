/* What the tests of counters and traces share. */
#ifndef TESTS_TRACE_TRACED_H
#define TESTS_TRACE_TRACED_H

#include "tests/conformance/launch.h"

#include <jansson.h>

#define OBSERVED built("tests/trace/ranks")
#define TRACE_DIR in_temp("traces")
#define TRACING text("AM_TRACE=%s", TRACE_DIR)
#define AM_TRACE(...) RUN(.argv = LIST(built("am-trace"), __VA_ARGS__))

/* The one file of that rank in TRACE_DIR. */
const char *trace_file(int rank);

struct timeline {
    json_t *events;
    struct outcome outcome;
    size_t processes, arrows;
};
/*
 * Runs am-trace, and checks what a viewer relies on: slices nest, and each arrow runs forwards from
 * a send to a handler that has the same name, size and ends.
 */
struct timeline checked_timeline(const char *directory);
/* Of the handler with that name, on that rank. The calls for one run share a slice. */
size_t handler_slices(const struct timeline *timeline, const char *name, int rank);
size_t handler_calls(const struct timeline *timeline, const char *name, int rank);

off_t size_of(const char *path);
void flip(const char *path, off_t offset, unsigned char bits);
/* That am-trace refuses TRACE_DIR for that file and cause, and leaves its older output alone. */
void is_refused(const char *path, const char *cause);

const char *text_in(const json_t *object, const char *key);
double number_in(const json_t *object, const char *key);

#endif
