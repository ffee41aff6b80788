#include "tools/tune/choose.h"

#include <stdlib.h>
#include <string.h>

#define SPLIT_PART_MIN 64

struct values {
    size_t of[KNOBS];
};

struct search {
    const job_t *job;
    struct tuning *tuning;
    bool quick;
    struct values default_settings, defaults, best;
    bool fixed[KNOBS];    /* by the environment, which would win over the file */
    struct probe *holder; /* has the best values */
};

static struct short_text value_text(const struct knob *knob, size_t value)
{
    struct short_text text = size_text(value);
    if (knob->form == IN_UNITS)
        snprintf(text.text, sizeof text.text, "%zu", value);
    else if (knob->form == YES_OR_NO)
        snprintf(text.text, sizeof text.text, "%s", value ? "yes" : "no");
    return text;
}

static size_t parse_value(const char *text)
{
    static const char units[] = "KMGT";
    char *end;
    size_t value = strtoull(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    return strcmp(text, "yes") == 0 ? 1 : unit ? value << 10 * (unit - units + 1) : value;
}

/* Rank 0's, so that all ranks take the same steps. */
static void read_defaults(struct search *search)
{
    am_setting_info_t info;
    for (int row = 0; must(am_setting_info(NULL, row, &info)); row++)
        for (int index = 0; index < KNOBS; index++)
            if (strcmp(info.name, knobs[index].setting) == 0) {
                search->default_settings.of[index] = parse_value(info.value);
                search->fixed[index] = strcmp(info.source, "default") != 0;
            }
    am_t *am = search->job->am;
    must(am_broadcast(am, NULL, &search->default_settings, sizeof(struct values), 0, NULL));
    must(am_broadcast(am, NULL, search->fixed, sizeof search->fixed, 0, NULL));
    must(am_flush(am));
    const size_t *given = search->default_settings.of;
    search->fixed[WHOLE] |= search->fixed[SPLIT];
    search->defaults = search->default_settings;
    size_t least_split = power_above((double)given[SPLIT] * search->job->ranks);
    search->defaults.of[WHOLE] = clamp(least_split / 2, given[WHOLE], SIZE_MAX);
}

/* Data is split if it is above the whole size and each rank's part reaches the split size. */
static struct values settings_for(const struct search *search, struct values values)
{
    size_t total = values.of[WHOLE];
    size_t part = power_above(((double)total + 1) / search->job->ranks);
    if (total == search->defaults.of[WHOLE])
        values.of[WHOLE] = search->default_settings.of[WHOLE];
    else
        values.of[SPLIT] = clamp(part, SPLIT_PART_MIN, values.of[SPLIT]);
    return values;
}

static struct probe *open_probe(const struct search *search, struct values values)
{
    struct values settings = settings_for(search, values);
    am_config_t *config;
    must(am_config_create(&config, NULL));
    for (int index = 0; index < KNOBS; index++)
        must(am_config_set(config, knobs[index].setting,
                           value_text(&knobs[index], settings.of[index]).text));
    struct probe *probe = probe_open(config);
    am_config_destroy(config);
    return probe;
}

/* Adds the loads that tell two values apart. It is FASTER if one is, and none is slower. */
static enum verdict contest(const struct search *search, struct loads *loads, int index, size_t old,
                            size_t new, struct probe *holder, struct probe *challenger)
{
    size_t first = loads->count;
    knobs[index].add_loads(loads, old < new ? old : new, old < new ? new : old);
    bool faster = false;
    for (struct load *load = loads->items + first; load < loads->items + loads->count; load++) {
        compare_on(loads, load, holder, challenger, search->quick);
        /* Among many loads, one may win or lose by chance. */
        compare_again(loads, load, holder, challenger, search->quick);
        if (load->outcome.verdict == SLOWER || load->outcome.verdict == UNSTEADY)
            return SLOWER;
        faster |= load->outcome.verdict == FASTER;
    }
    return faster ? FASTER : SAME;
}

static void clear_evidence(struct search *search)
{
    struct loads *loads = &search->tuning->evidence;
    loads->model = &search->tuning->machine.model;
    loads->ranks = search->job->ranks;
    loads->count = 0;
}

static size_t within_range(const struct search *search, int index, size_t value)
{
    const struct knob *knob = &knobs[index];
    size_t most = knob->most;
    if (knob->most_testable)
        most = clamp(knob->most_testable(&search->tuning->machine), knob->least, most);
    return clamp(value, knob->least, most);
}

static enum verdict challenge(struct search *search, int index, size_t value)
{
    struct values values = search->best;
    if (value == values.of[index])
        return SAME;
    job_progress(search->job, "trying %s at %s", search->tuning->choices[index].name,
                 value_text(&knobs[index], value).text);
    values.of[index] = value;
    struct probe *challenger = open_probe(search, values);
    clear_evidence(search);
    enum verdict verdict = contest(search, &search->tuning->evidence, index, search->best.of[index],
                                   value, search->holder, challenger);
    probe_close(verdict == FASTER ? search->holder : challenger);
    if (verdict == FASTER) {
        search->holder = challenger;
        search->best = values;
    }
    return verdict;
}

/* Steps one way for as long as that wins. Returns whether it took a step. */
static bool climb(struct search *search, int index, bool up)
{
    for (bool moved = false;; moved = true) {
        size_t value = search->best.of[index], step = knobs[index].step;
        size_t next = !up ? value / step : value ? value * step : 1;
        if (challenge(search, index, within_range(search, index, next)) != FASTER)
            return moved;
    }
}

static const char *idle_because(const struct search *search, int index)
{
    if (search->fixed[index])
        return "the environment sets it";
    return knobs[index].idle_because ? knobs[index].idle_because(&search->tuning->machine) : NULL;
}

static void turn_knob(struct search *search, int index)
{
    struct choice *choice = &search->tuning->choices[index];
    size_t initial = search->defaults.of[index];
    *choice =
        (struct choice){.name = index == WHOLE ? "collectives split above" : knobs[index].setting,
                        .initial = value_text(&knobs[index], initial),
                        .remark = idle_because(search, index)};
    if (choice->remark)
        return;
    if (!climb(search, index, true))
        climb(search, index, false);
    if (search->best.of[index] == initial)
        choice->remark = "no neighbouring value is faster";
}

static size_t step_towards(const struct knob *knob, size_t value, size_t goal)
{
    if (knob->form == YES_OR_NO)
        return goal;
    return value < goal ? clamp(value * knob->step, 0, goal)
                        : clamp(value / knob->step, goal, value);
}

/*
 * Of many trials one may win by chance, so each choice must win again, in a job started afresh.
 * The first that does not takes a step back towards its default.
 */
static bool confirm(struct search *search)
{
    job_progress(search->job, "confirming the choices");
    struct probe *tuned = open_probe(search, search->best);
    struct probe *plain = open_probe(search, search->defaults);
    bool confirmed = true;
    clear_evidence(search);
    for (int index = 0; index < KNOBS && confirmed; index++) {
        size_t initial = search->defaults.of[index], *chosen = &search->best.of[index];
        confirmed = *chosen == initial || contest(search, &search->tuning->evidence, index, initial,
                                                  *chosen, plain, tuned) == FASTER;
        if (!confirmed && (*chosen = step_towards(&knobs[index], *chosen, initial)) == initial)
            search->tuning->choices[index].remark = "another value won once, but not twice";
    }
    probe_close(plain);
    probe_close(tuned);
    return confirmed;
}

void choose(const job_t *job, struct tuning *tuning, bool quick)
{
    struct search search = {job, tuning, .quick = quick};
    read_defaults(&search);
    search.best = search.defaults;
    search.holder = open_probe(&search, search.best);
    for (int index = 0; index < KNOBS; index++)
        turn_knob(&search, index);
    probe_close(search.holder);
    while (!confirm(&search))
        ;
    struct values settings = settings_for(&search, search.best);
    for (int index = 0; index < KNOBS; index++) {
        struct choice *choice = &tuning->choices[index];
        bool changed = settings.of[index] != search.default_settings.of[index];
        tuning->settings[index] =
            changed ? value_text(&knobs[index], settings.of[index]) : (struct short_text){""};
        choice->chosen =
            value_text(&knobs[index], (index == WHOLE ? search.best : settings).of[index]);
        if (!choice->remark)
            choice->remark = "faster, and confirmed";
    }
}
