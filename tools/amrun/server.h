/* The PMI-1 server. It never blocks. */
#ifndef TOOLS_AMRUN_SERVER_H
#define TOOLS_AMRUN_SERVER_H

#include <stdbool.h>

/* Called when a rank sends "abort", as am_abort and MPI_Abort do. */
typedef void server_abort_t(int rank, int status);

/* Returns a descriptor that is readable when server_serve has work. */
int server_prepare(int ranks, server_abort_t *on_abort);
/* Returns the rank's end of its connection, which the caller closes. */
int server_connect(int rank);
void server_serve(void);
/* Fails the barrier in progress, and all later ones. */
void server_rank_gone(int rank);
/* Whether the rank joined the job and did not leave it properly. After server_rank_gone. */
bool server_awaits_finalize(int rank);
/* Whether another rank has recovered from its loss, by am_team_shrink. */
bool server_is_outlived(int rank);
/* After server_connect for every rank. */
void server_close(void);

#endif
