/* am-info: what libam finds on this host and, under a launcher, how the ranks reach each other. */
#include "cli/command_line.h"
#include "cli/report.h"
#include "tools/info/describe.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: [LAUNCHER] am-info [--json] [--explain]\n"
    "Shows libam's transports, this host's topology, and every setting with its value.\n"
    "Under a launcher, rank 0 shows these, and each rank's host, processors and routes.\n"
    "\n"
    "  --explain  say what each setting does\n"
    "  --json     print all of it as JSON\n"
    "  --help, --version\n"
    "\n"
    "Exit status: 0; 1 if the job cannot start; 2 for bad usage or a bad setting.\n";

static void keep_row(am_t *am, const am_msg_t *msg, void *rows)
{
    (void)am;
    json_array_set_new(rows, (size_t)msg->source, json_loadb(msg->data, msg->size, 0, NULL));
}

/* Fills rows on rank 0. */
static int gather_rows(am_t *am, hwloc_topology_t topology, json_t *rows)
{
    for (int rank = 0; am_rank(am) == 0 && rank < am_size(am); rank++)
        json_array_append_new(rows, json_null());
    json_t *row = describe_rank(am, topology);
    char *text = json_dumps(row, JSON_COMPACT);
    json_decref(row);
    if (!text)
        errx(EXIT_RUN_FAILED, "out of memory");
    am_id_t id;
    int status = am_register(am, "am-info.row", keep_row, rows, &id);
    if (status == AM_OK)
        status = am_send(am, 0, id, text, strlen(text), 0);
    free(text);
    return status < 0 ? status : am_quiesce(am);
}

static const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

static json_t *setting_line(const json_t *setting, bool explain)
{
    const char *value = text_at(setting, "value");
    const char *fallback = text_at(setting, "default");
    const char *shown = *value ? value : "(unset)";
    if (!explain)
        return json_string(shown);
    return json_sprintf("%s\n    %s\n    Default: %s\n    From: %s", shown,
                        text_at(setting, "help"), *fallback ? fallback : "unset",
                        text_at(setting, "source"));
}

/* A line for each source but the defaults, with the settings that came from it. */
static void add_sources(json_t *lines, json_t *settings)
{
    const char *name;
    json_t *setting;
    json_object_foreach (settings, name, setting) {
        if (strcmp(text_at(setting, "source"), "default") == 0)
            continue;
        char key[64];
        snprintf(key, sizeof key, "from %s", text_at(setting, "source"));
        if (!json_object_get(lines, key))
            json_object_set_new(lines, key, json_array());
        json_array_append_new(json_object_get(lines, key), json_string(name));
    }
}

static json_t *rank_line(const json_t *row)
{
    json_t *words =
        json_pack("[o]", json_sprintf("host %s, processors %s, routes", text_at(row, "host"),
                                      text_at(row, "processors")));
    const char *route;
    json_t *ranks;
    json_object_foreach (json_object_get(row, "routes"), route, ranks)
        json_array_append_new(words, json_sprintf("%s=%s", route, json_string_value(ranks)));
    return words;
}

/* One "key: value" line for each fact. Releases the report. */
static json_t *flatten(json_t *report, bool explain)
{
    json_t *lines = json_pack("{sO}", "version", json_object_get(report, "version"));
    char key[64];
    const char *name;
    json_t *item;
    json_object_foreach (json_object_get(report, "transports"), name, item) {
        bool available = json_is_true(json_object_get(item, "available"));
        snprintf(key, sizeof key, "transport %s", name);
        json_object_set_new(lines, key,
                            json_sprintf("%s (%s)", available ? "available" : "unavailable",
                                         text_at(item, "detail")));
    }
    json_object_update(lines, json_object_get(report, "topology"));
    json_object_foreach (json_object_get(report, "settings"), name, item)
        json_object_set_new(lines, name, setting_line(item, explain));
    add_sources(lines, json_object_get(report, "settings"));
    size_t rank;
    json_array_foreach (json_object_get(report, "ranks"), rank, item) {
        snprintf(key, sizeof key, "rank %zu", rank);
        json_object_set_new(lines, key, rank_line(item));
    }
    json_decref(report);
    return lines;
}

/* For when am_init has failed: the report then matters most, but once is enough. */
static bool launched_first(void)
{
    const char *rank = getenv("PMI_RANK");
    if (!rank)
        rank = getenv("PMIX_RANK");
    return !rank || strcmp(rank, "0") == 0;
}

int main(int argc, char **argv)
{
    bool json = false, explain = false;
    const option_spec_t specs[] = {{"json", .flag = &json}, {"explain", .flag = &explain}, {0}};
    command_line_parse_or_exit(argc, argv, specs, NO_OPERANDS, help, am_version());
    am_config_t *config;
    if (am_config_create(&config, NULL) < 0)
        errx(EXIT_BAD_INPUT, "%s", am_last_error());
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) < 0 || hwloc_topology_load(topology) < 0)
        err(EXIT_RUN_FAILED, "cannot read the topology");

    json_t *rows = json_array();
    am_t *am;
    bool joined = am_init(&am, config) == AM_OK;
    bool prints = joined ? am_rank(am) == 0 : launched_first();
    int status = 0;
    if (!joined || gather_rows(am, topology, rows) < 0 || am_finalize(am) < 0) {
        warnx("%s", am_last_error());
        status = EXIT_RUN_FAILED;
    }
    if (prints) {
        json_t *report =
            json_pack("{ss so so so sO}", "version", am_version(), "transports",
                      describe_transports(config), "topology", describe_topology(topology),
                      "settings", describe_settings(config), "ranks", rows);
        status |= report_print(json ? report : flatten(report, explain), json);
    }
    json_decref(rows);
    hwloc_topology_destroy(topology);
    am_config_destroy(config);
    return status;
}
