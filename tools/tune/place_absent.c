/* am-tune --place, in a build without Scotch. */
#include "tools/tune/request.h"

void run_placement(const job_t *job, const struct request *request)
{
    (void)request;
    job_fail(job, EXIT_RUN_FAILED,
             "--place needs Scotch; install it (Debian: libscotch-dev), and configure again");
}
