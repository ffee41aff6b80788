/* The steps of a search in the 2-D layout. All are collective. */
#ifndef EXAMPLES_BFS_GRID_STEPS_H
#define EXAMPLES_BFS_GRID_STEPS_H

#include "examples/bfs/search.h"

void grid_steps_start(search_t *search);
void grid_step_top_down(search_t *search);
void grid_step_bottom_up(search_t *search);
void grid_steps_end(search_t *search);

#endif
