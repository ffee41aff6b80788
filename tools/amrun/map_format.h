/* What am-tune --place writes and amrun --map reads: "ranks": [{"host": NAME, "slot": N}, ...] */
#ifndef TOOLS_AMRUN_MAP_FORMAT_H
#define TOOLS_AMRUN_MAP_FORMAT_H

#include "cli/document.h"

static const document_format_t map_format = {"libam rank map", .version = 1, .most_mib = 16,
                                             .description = "a .map file from 'am-tune --place'"};

#endif
