/* am-tune with no other mode: fits the model, chooses settings, and writes the tuning file. */
#include "cli/output.h"
#include "tools/tune/request.h"
#include "tools/tune/survey.h"
#include "tools/tune/tuning_file.h"

static void print_choices(const struct tuning *tuning)
{
    printf("%-24s %8s %8s\n", "choice", "default", "chosen");
    for (const struct choice *choice = tuning->choices; choice < tuning->choices + KNOBS; choice++)
        printf("%-24s %8s %8s  %s\n", choice->name, choice->initial.text, choice->chosen.text,
               choice->remark);
    putchar('\n');
}

static json_t *describe_choices(const struct tuning *tuning)
{
    json_t *rows = json_array();
    for (const struct choice *choice = tuning->choices; choice < tuning->choices + KNOBS; choice++)
        json_array_append_new(rows, json_pack("{ss ss ss ss}", "choice", choice->name, "default",
                                              choice->initial.text, "chosen", choice->chosen.text,
                                              "remark", choice->remark));
    return rows;
}

static json_t *summarise(const struct tuning *tuning)
{
    json_t *results = json_pack("{si}", "ranks", tuning->machine.ranks);
    for (int reach = 0; reach < REACHES; reach++) {
        const struct route_model *route = &tuning->machine.model.routes[reach];
        char key[32];
        snprintf(key, sizeof key, "%s_held_out_error", reach_names[reach]);
        if (has_route(route))
            json_object_set_new(results, key, json_real(route->held_out_error));
    }
    int changed = 0;
    for (int index = 0; index < KNOBS; index++)
        if (*tuning->settings[index].text) {
            json_object_set_new(results, knobs[index].setting,
                                json_string(tuning->settings[index].text));
            changed++;
        }
    json_object_set_new(results, "settings_changed", json_integer(changed));
    return results;
}

static int report(const struct tuning *tuning, const struct request *request)
{
    json_t *results = summarise(tuning);
    report_progress_end();
    if (request->json) {
        json_object_update_new(results, json_pack("{so so so}", "model",
                                                  model_describe(&tuning->machine.model), "choices",
                                                  describe_choices(tuning), "loads",
                                                  loads_describe(&tuning->evidence)));
    } else {
        model_print(&tuning->machine.model);
        print_choices(tuning);
        loads_print(&tuning->evidence);
        if (!request->output)
            json_object_set_new(results, "note",
                                json_string("--output FILE stores this for AM_TUNING"));
    }
    return report_print(results, request->json);
}

void run_tuning(const job_t *job, const struct request *request)
{
    static struct tuning tuning;
    if (request->output)
        output_probe(job, request->output, NULL);
    tuning.machine = (struct machine){survey(job, request->quick), job->ranks};
    choose(job, &tuning, request->quick);
    int status = job->rank == 0 ? report(&tuning, request) : 0;
    if (request->output) {
        replacement_t output;
        output_open(job, &output, request->output);
        if (job->rank == 0)
            tuning_file_write(output.file, &tuning);
        output_commit(job, &output);
    }
    job_exit(job, status);
}
