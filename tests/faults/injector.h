/*
 * Stands between libam.so and the C library, by defining the latter's functions in the program.
 * Only calls that libam itself makes are counted or failed, so it works beside UCX and verbs.
 *
 * A site is a function together with the chain of libam's calls that led to it. It has the same
 * number in every run of one build, however the ranks' timing differs.
 */
#ifndef TESTS_FAULTS_INJECTOR_H
#define TESTS_FAULTS_INJECTOR_H

#include <stdbool.h>

enum { CANNOT_INJECT = 77 }; /* an exit status */

/*
 * Acts on the rank whose PMI_RANK is victim, if how is "list", "once" or "onward". False if libam
 * is linked statically, and so cannot be told from its caller.
 */
bool injector_start(const char *victim, const char *how, const char *site);
/* While paused, no call is listed or failed. */
void injector_pause(bool paused);
bool injector_has_struck(void);
/* What libam has allocated or mapped, and not yet given back. */
long injector_live_blocks(void);
long injector_mapped_bytes(void);

#endif
