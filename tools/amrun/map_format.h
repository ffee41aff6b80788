/*
 * The rank map that am-tune --place writes and amrun --map reads:
 * {"format": MAP_FORMAT, "version": MAP_VERSION, "ranks": [{"host": NAME, "slot": N}, ...]}
 */
#ifndef TOOLS_AMRUN_MAP_FORMAT_H
#define TOOLS_AMRUN_MAP_FORMAT_H

#define MAP_FORMAT "libam rank map"
#define MAP_VERSION 1

#endif
