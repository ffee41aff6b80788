/* --map: in which order the ranks take the cores, and which host each is meant for. */
#ifndef TOOLS_AMRUN_MAP_H
#define TOOLS_AMRUN_MAP_H

/* Returns the map's number of ranks. Exits if the file is bad. */
int map_load(const char *path);
/* The rank's place in the order of hosts and slots; without a map, its own number. */
int map_position(int rank);
/* NULL without a map. */
const char *map_host(int rank);

#endif
