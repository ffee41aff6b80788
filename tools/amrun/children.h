/* Finding and ending what the ranks leave behind. For a subreaper, that is its own children. */
#ifndef TOOLS_AMRUN_CHILDREN_H
#define TOOLS_AMRUN_CHILDREN_H

#include <stdbool.h>

bool children_exist(void);
/* Kills and reaps them, and in turn the orphans that this leaves. */
void children_kill_all(void);

#endif
