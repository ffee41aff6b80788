/* The backlog: sends that wait for room on their link. post.h is the way in for other parts. */
#ifndef AM_MSG_BACKLOG_H
#define AM_MSG_BACKLOG_H

#include "am/msg/pending.h"

/* ami_post, for a live peer whose batch is closed. */
int ami_send_or_queue(am_t *am, struct peer *peer, const struct send_desc *desc, unsigned flags);
/* For such a peer: makes sure that the next header can count the phases that have passed. Every
 * packet that runs in order needs this first, unless that count is small. */
int ami_announce_phases(am_t *am, struct peer *peer);
/* Gives the send its place in the peer's stream, and queues it. */
void ami_backlog_add(am_t *am, struct pending_send *pending);
/* Sends what now fits. */
void ami_backlog_pump(am_t *am, struct peer *peer);
/* Forgets what waits for a peer that has gone, and fails its operations. */
void ami_backlog_drop(am_t *am, struct peer *peer);

/* For am_flush: marks what waits now, and tells whether any of that still does. */
void ami_backlogs_mark(am_t *am);
bool ami_marked_sends_wait(const am_t *am);

#endif
