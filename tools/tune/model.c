#include "tools/tune/model.h"

#include "tools/tune/sizes.h"

const char *const reach_names[REACHES] = {"local", "remote"};
const char *const protocol_names[PROTOCOLS] = {"send", "batch", "lend", "put", "get"};

const struct costs *costs_of(const struct route_model *route, enum protocol protocol, size_t size)
{
    const struct protocol_model *model = &route->protocols[protocol];
    size_t index = 0;
    while (index + 1 < model->count && model->ranges[index + 1].least <= size)
        index++;
    return &model->ranges[index].costs;
}

double burst_time(const struct route_model *route, enum protocol protocol, double count,
                  size_t size)
{
    return costs_predict(costs_of(route, protocol, size), count, (double)size);
}

/* A burst includes its answer, which is half of the smallest burst. */
double one_way_time(const struct route_model *route, size_t size)
{
    double answer = burst_time(route, SEND, 1, 0) / 2, burst = burst_time(route, SEND, 1, size);
    return burst > 2 * answer ? burst - answer : answer;
}

void model_visit(const struct model *model, range_visitor_t *visit, void *user)
{
    for (enum reach reach = 0; reach < REACHES; reach++)
        for (enum protocol protocol = 0; protocol < PROTOCOLS; protocol++) {
            const struct route_model *route = &model->routes[reach];
            const struct range_name name = {reach_names[reach], route->name,
                                            protocol_names[protocol]};
            for (size_t index = 0; index < route->protocols[protocol].count; index++)
                visit(&name, &route->protocols[protocol].ranges[index], user);
        }
}

static void print_range(const struct range_name *name, const struct range *range, void *unused)
{
    (void)unused;
    printf("%-6s %-6s %-8s %4s-%-5s %12.0f %12.1f %10.4f %8.1f%% %8.1f%%\n", name->reach,
           name->route, name->protocol, size_text(range->least).text, size_text(range->most).text,
           range->costs.compute * 1e9, range->costs.startup * 1e9, range->costs.byte * 1e9,
           100 * range->fit_error, 100 * range->held_out_error);
}

void model_print(const struct model *model)
{
    printf("%-13s %-8s %-10s %12s %12s %10s %9s %9s\n", "route", "protocol", "sizes",
           "T_compute ns", "T_startup ns", "T_byte ns", "fit error", "held out");
    model_visit(model, print_range, NULL);
    putchar('\n');
}

static void describe_range(const struct range_name *name, const struct range *range, void *rows)
{
    json_array_append_new(
        rows, json_pack("{ss ss ss sI sI sf sf sf sf sf}", "reach", name->reach, "route",
                        name->route, "protocol", name->protocol, "least", (json_int_t)range->least,
                        "most", (json_int_t)range->most, "t_compute", range->costs.compute,
                        "t_startup", range->costs.startup, "t_byte", range->costs.byte, "fit_error",
                        range->fit_error, "held_out_error", range->held_out_error));
}

json_t *model_describe(const struct model *model)
{
    json_t *rows = json_array();
    model_visit(model, describe_range, rows);
    return rows;
}
