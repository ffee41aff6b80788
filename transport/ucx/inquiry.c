/*
 * What UCX really uses. A device in sysfs proves nothing, since UCX's settings may exclude it. UCX
 * 1.13 tells only in its printed reports, whose lines have kept their form since:
 *
 *     #      resource 0  :  md 0  dev 0  flags -- tcp/lo
 *     #                 lane[0]:  0:tcp/lo.0 md[0]  -> md[0]/tcp/sysdev[255] am am_bw#0 wireup
 */
#include "transport/ucx/ucx.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* One that is not known gets packets alone, which work on any. */
static enum medium medium_of(const char *transport)
{
    static const struct {
        const char *pattern;
        enum medium medium;
    } known[] = {{"tcp", MEDIUM_TCP},
                 {"rc_*", MEDIUM_RDMA},
                 {"dc_*", MEDIUM_RDMA},
                 {"ud_*", MEDIUM_DATAGRAMS},
                 {"srd", MEDIUM_DATAGRAMS}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (fnmatch(known[i].pattern, transport, 0) == 0)
            return known[i].medium;
    return MEDIUM_MEMORY;
}

int ami_ucx_inquire_devices(ucp_context_h context, char *names, size_t size, bool *has_adapter)
{
    char *report = NULL, *rest, transport[32], device[64];
    size_t report_size;
    FILE *stream = open_memstream(&report, &report_size);
    if (stream)
        ami_ucp.context_print_info(context, stream);
    if (!stream || fclose(stream) != 0 || !report) {
        free(report);
        return ami_fail(AM_ERR_NOMEM, "ucx: no memory to ask which devices it uses");
    }
    *names = '\0';
    *has_adapter = false;
    for (char *line = strtok_r(report, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (sscanf(line, "# resource %*s : md %*s dev %*s flags %*s %31[^/]/%63s", transport,
                   device) != 2 ||
            medium_of(transport) == MEDIUM_MEMORY)
            continue;
        *has_adapter |= medium_of(transport) != MEDIUM_TCP;
        if (!ami_is_listed(names, device))
            ami_append(names, size, ",", "%s", device);
    }
    free(report);
    return AM_OK;
}

/* The medium is that of the lane which carries active messages. */
int ami_ucx_inquire_link(struct ucx_peer *peer)
{
    char *report = NULL, *rest, transport[32];
    size_t size;
    FILE *stream = open_memstream(&report, &size);
    if (stream)
        ami_ucp.ep_print_info(peer->ep, stream);
    if (!stream || fclose(stream) != 0 || !report) {
        free(report);
        return ami_fail(AM_ERR_NOMEM, "this rank ran out of memory while connecting to it");
    }
    peer->medium = MEDIUM_MEMORY;
    int data_lanes = 0;
    for (char *line = strtok_r(report, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (sscanf(line, "# lane[%*[^:]: %*[^:]:%31[^/]", transport) != 1)
            continue;
        if (strstr(line, " am ") || fnmatch("* am", line, 0) == 0)
            peer->medium = medium_of(transport);
        data_lanes += strstr(line, " am") || strstr(line, " rma");
    }
    peer->in_order = data_lanes == 1;
    free(report);
    return AM_OK;
}
