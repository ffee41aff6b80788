/* am-tune's files: links if the input starts with a brace, and otherwise a tuning file's model. */
#include "tests/fuzz/fuzz.h"
#include "tools/tune/links.h"
#include "tools/tune/tuning_file.h"

#include <math.h>

static void read_links(const char *path)
{
    struct links links;
    char problem[PROBLEM_SIZE] = "";
    if (!links_read(path, &links, problem)) {
        REQUIRE(strstr(problem, path));
        return;
    }
    for (int from = 0; from < links.count; from++)
        for (int to = 0; to < links.count; to++)
            REQUIRE(isfinite(link_at(&links, from, to)->bandwidth) &&
                    link_at(&links, from, to)->latency >= 0);
    links_destroy(&links);
}

static void read_model(const char *path)
{
    struct model model = {0};
    char problem[PROBLEM_SIZE] = "";
    if (!tuning_file_parse_model(path, &model, problem)) {
        REQUIRE(strstr(problem, path));
        return;
    }
    for (const struct route_model *route = model.routes; route < model.routes + REACHES; route++)
        for (enum protocol protocol = 0; protocol < PROTOCOLS && has_route(route); protocol++)
            for (size_t size = 0; size < (size_t)1 << 41; size = 16 * size + 1) {
                double seconds = burst_time(route, protocol, 1, size);
                REQUIRE(isfinite(seconds) && seconds >= 0);
            }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size && data[0] == '{')
        read_links(as_file(data, size));
    else
        read_model(as_file(data, size));
    return 0;
}
