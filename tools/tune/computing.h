/* How fast this rank computes. */
#ifndef TOOLS_TUNE_COMPUTING_H
#define TOOLS_TUNE_COMPUTING_H

struct computing {
    double flops;     /* by the wall clock */
    double cpu_share; /* of that time, in which the rank had a processor */
};

struct computing time_computing(double seconds);

#endif
