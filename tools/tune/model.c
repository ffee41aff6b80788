#include "tools/tune/model.h"

#include "tools/tune/sizes.h"

const char *const reach_names[REACHES] = {"local", "remote"};
const char *const protocol_names[PROTOCOLS] = {"short", "eager", "pieces", "batch",
                                               "lend",  "put",   "get"};

const struct costs *costs_of_send(const struct route_model *route, size_t size)
{
    enum protocol protocol = PIECES;
    while (protocol > SHORT && size < route->protocols[protocol].least)
        protocol--;
    return &route->protocols[protocol].costs;
}

/* A burst includes its answer, which is half of the smallest burst. */
double one_way_time(const struct route_model *route, size_t size)
{
    double answer = costs_predict(&route->protocols[SHORT].costs, 1, 0) / 2;
    double burst = costs_predict(costs_of_send(route, size), 1, (double)size);
    return burst > 2 * answer ? burst - answer : answer;
}

void model_print(const struct model *model)
{
    printf("%-13s %-8s %-10s %12s %12s %10s %9s %9s\n", "route", "protocol", "sizes",
           "T_compute ns", "T_startup ns", "T_byte ns", "fit error", "held out");
    for (int reach = 0; reach < REACHES; reach++) {
        const struct route_model *route = &model->routes[reach];
        for (int index = 0; index < PROTOCOLS && has_route(route); index++) {
            const struct protocol_model *protocol = &route->protocols[index];
            printf("%-6s %-6s %-8s %4s-%-5s %12.0f %12.1f %10.4f %8.1f%% %8.1f%%\n",
                   reach_names[reach], route->name, protocol_names[index],
                   size_text(protocol->least).text, size_text(protocol->most).text,
                   protocol->costs.compute * 1e9, protocol->costs.startup * 1e9,
                   protocol->costs.byte * 1e9, 100 * protocol->fit_error,
                   100 * protocol->held_out_error);
        }
    }
    putchar('\n');
}

json_t *model_describe(const struct model *model)
{
    json_t *rows = json_array();
    for (int reach = 0; reach < REACHES; reach++) {
        const struct route_model *route = &model->routes[reach];
        for (int index = 0; index < PROTOCOLS && has_route(route); index++) {
            const struct protocol_model *protocol = &route->protocols[index];
            json_array_append_new(
                rows,
                json_pack("{ss ss ss sI sI sf sf sf sf sf}", "reach", reach_names[reach], "route",
                          route->name, "protocol", protocol_names[index], "least",
                          (json_int_t)protocol->least, "most", (json_int_t)protocol->most,
                          "t_compute", protocol->costs.compute, "t_startup",
                          protocol->costs.startup, "t_byte", protocol->costs.byte, "fit_error",
                          protocol->fit_error, "held_out_error", protocol->held_out_error));
        }
    }
    return rows;
}
