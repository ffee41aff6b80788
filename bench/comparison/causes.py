"""Why a measure can miss its target. The manual shows a cause only when the run missed."""

SECOND_COPY = ("The likely cause is that `am_send` copies a long message into the ring and out "
               "again, while MPI's receiver copies it once, from a buffer that has not changed.")
CALLS = ("A call is a round trip between two cores, and both libraries spend most of it moving "
         "cache lines. The threads share one core, so they do not overlap their calls.")
CAUSES = {
    "latency-ring": "Each trip adds a send, a poll and a handler call to the cache line's move, "
                    "and they weigh more the shorter that move is.",
    "latency": "Between distant cores most of the time is the cache line's own move.",
    "batched": "The sender's one call into the shared library for each word sets the pace.",
    "batched-working": "The sender's one call for each word sets the pace here too.",
    "instructions": "That includes the check that makes a second thread safe, and the prefetch "
                    "that keeps the rate between distant cores.",
    "calls-1": CALLS,
    "tracing": "An event reads the cycle counter twice and fills fresh pages of a file, and both "
               "cost more on a virtual machine.",
    "face-rows": "Open MPI's shared window is also a plain copy of each row, so there is no "
                 "overhead left to beat.",
    "solver": "An iteration is mostly computation, which is the same code on both sides.",
    "random-access": "Most of the time goes to making and applying the updates, which is the same "
                     "code on both sides.",
    "sweep-latency": SECOND_COPY,
    "sweep-bandwidth": SECOND_COPY,
    "sweep-put-bandwidth": "Both are a plain copy. The likely cause is that a put with a counter "
                           "ends with a full fence, where MPI has one for a window of puts.",
    "sweep-alltoall": "The likely cause is that blocks in memory that is not registered are "
                      "copied twice.",
    "sweep-tcp": "A plain message leaves at once, in a system call of its own. The sizes that "
                 "lose are those below 32 KiB, for which `AM_BATCH` shares one.",
    "hidden-multiply": "The kernel's TCP work runs on the cores that multiply, which costs about "
                       "2.5%, and `dgemm`'s speed drifts by as much between runs.",
    "ucx-shm-latency": "libam's header, ordering and dispatch come on top of UCX's own path. "
                       "Ranks of one host use `shm` by default.",
    "ucx-shm-bandwidth": "Data crosses UCX's shared memory in copied packets. Ranks of one host "
                         "use `shm` by default.",
    "ofi-latency": "The likely cause is that libam asks for a queue on which it can sleep, and "
                   "`fi_pingpong` does not.",
    "sweep-ofi": "libam copies a message into a packet and out again, while Open MPI's tagged "
                 "messages go from buffer to buffer.",
}
