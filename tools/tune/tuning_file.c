#include "tools/tune/tuning_file.h"

#include "cli/text.h"

#include <stdlib.h>
#include <string.h>

#define GAP " \t=:\"\xc2\xa0" /* as the library reads this file, with the no-break space */
#define SECONDS_MAX 1e3
enum { MODEL_FIELDS = 8 };

static void write_range(const struct range_name *name, const struct range *range, void *file)
{
    fprintf(file, "model %s %s %-5s %7zu %.3e %.3e %.3e\n", name->reach, name->route,
            name->protocol, range->least, range->costs.compute, range->costs.startup,
            range->costs.byte);
}

void tuning_file_write(FILE *file, const struct tuning *tuning)
{
    fprintf(file,
            "# Written by am-tune %s from a job of %d ranks. Load it with AM_TUNING=FILE.\n"
            "# Any setting may be added or changed. The environment wins over this file.\n"
            "version = 1\n\n",
            am_version(), tuning->machine.ranks);
    for (int index = 0; index < KNOBS; index++)
        if (*tuning->settings[index].text)
            fprintf(file, "%s = %s\n", knobs[index].setting, tuning->settings[index].text);
        else
            fprintf(file, "# %s is left alone\n", knobs[index].setting);
    fputs("\n# For am-tune --trace: reach, route, protocol, least size, and the seconds of\n"
          "# T_compute, T_startup and T_byte.\n",
          file);
    model_visit(&tuning->machine.model, write_range, file);
    fputs("\nend\n", file);
}

am_config_t *tuning_file_load(const job_t *job, const char *path)
{
    am_config_t *config;
    must(am_config_create(&config, NULL));
    bool loaded = am_config_set(config, "AM_TUNING", path) == AM_OK;
    char problem[PROBLEM_SIZE];
    snprintf(problem, sizeof problem, "%s", am_last_error());
    int first_failed = (int)job_reduce(job, (uint64_t)(loaded ? job->ranks : job->rank), AM_MIN);
    if (first_failed == job->ranks)
        return config;
    am_config_destroy(config);
    must(am_broadcast(job->am, NULL, problem, sizeof problem, first_failed, NULL));
    job_fail(job, EXIT_BAD_INPUT, "%s", problem);
}

static int find_name(const char *const *names, int count, const char *name)
{
    while (count-- > 0 && strcasecmp(names[count], name) != 0)
        ;
    return count;
}

static bool parse_figure(const char *text, double most, double *figure)
{
    char *end;
    *figure = strtod(text, &end);
    return !*end && *figure >= 0 && *figure <= most;
}

/* Returns the cause of a failure, or NULL. */
static const char *read_model_line(struct model *model, char *line)
{
    char *fields[MODEL_FIELDS + 1], *rest;
    int count = 0;
    line[strcspn(line, "#")] = '\0';
    for (char *field = strtok_r(line, GAP, &rest); field && count <= MODEL_FIELDS;
         field = strtok_r(NULL, GAP, &rest))
        fields[count++] = field;
    if (count == 0 || strcasecmp(fields[0], "model") != 0)
        return NULL;
    if (count != MODEL_FIELDS)
        return "a model line has a reach, a route, a protocol, a size and three times";
    int reach = find_name(reach_names, REACHES, fields[1]);
    int index = find_name(protocol_names, PROTOCOLS, fields[3]);
    if (reach < 0 || index < 0)
        return reach < 0 ? "the reach is neither 'local' nor 'remote'" : "the protocol is unknown";
    struct protocol_model *protocol = &model->routes[reach].protocols[index];
    if (protocol->count == RANGES_MAX)
        return "the protocol has too many ranges of sizes";
    struct range *range = &protocol->ranges[protocol->count++];
    double least;
    if (!parse_figure(fields[4], (double)(MIB * MIB), &least))
        return "the size is not a number of bytes";
    range->least = (size_t)least;
    if (protocol->count > 1 && range->least <= range[-1].least)
        return "a protocol's sizes must rise from line to line";
    if (!parse_figure(fields[5], SECONDS_MAX, &range->costs.compute) ||
        !parse_figure(fields[6], SECONDS_MAX, &range->costs.startup) ||
        !parse_figure(fields[7], SECONDS_MAX, &range->costs.byte))
        return "a time is not a number of seconds from 0 to 1000, with a point for decimals";
    snprintf(model->routes[reach].name, sizeof model->routes[reach].name, "%s", fields[2]);
    return NULL;
}

static bool is_whole(const struct model *model, const char *path, char *problem)
{
    for (int reach = 0; reach < REACHES; reach++)
        for (int index = 0; index < PROTOCOLS && has_route(&model->routes[reach]); index++)
            if (!model->routes[reach].protocols[index].count)
                return bad_file(problem, path, "the line 'model %s ... %s' is missing",
                                reach_names[reach], protocol_names[index]);
    return has_route(&model->routes[WITHIN_HOST]) || has_route(&model->routes[BETWEEN_HOSTS]) ||
           bad_file(problem, path, "it has no model; 'am-tune --output' writes one");
}

bool tuning_file_parse_model(const char *path, struct model *model, char problem[PROBLEM_SIZE])
{
    text_t text;
    text_open(&text, path);
    while (text_next_line(&text)) {
        const char *cause = read_model_line(model, text.line);
        if (cause)
            text_fail(&text, "%s", cause);
    }
    if (text.line_number == 0) /* the library has emptied a pipe */
        text_fail(&text, "it cannot be read twice; use a plain file");
    text_close(&text);
    memcpy(problem, text.error, PROBLEM_SIZE);
    return !text_failed(&text) && is_whole(model, path, problem);
}

struct model tuning_file_read_model(const job_t *job, const char *path)
{
    am_config_destroy(tuning_file_load(job, path));
    struct model model = {0};
    char problem[PROBLEM_SIZE] = "";
    job_require(job, job->rank != 0 || tuning_file_parse_model(path, &model, problem),
                EXIT_BAD_INPUT, problem);
    return model;
}
