"""Why a measure can miss its target. The manual shows a cause only when the run missed."""

SECOND_COPY = ("The likely cause is that `am_send` copies a long message into the ring and out "
               "again, while MPI's receiver copies it once, from a buffer that has not changed.")
CAUSES = {
    "latency-ring": "Each trip adds a send, a poll and a handler call to the cache line's move, "
                    "and they weigh more the shorter that move is.",
    "batched": "The sender's one call for each word sets the pace.",
    "tracing": "An event reads the cycle counter twice and fills fresh pages of a file, and both "
               "cost more on a virtual machine.",
    "face-rows": "Open MPI's shared window is also a plain copy of each row, so there is no "
                 "overhead left to beat.",
    "solver": "An iteration is mostly computation, which is the same code on both sides.",
    "random-access": "Most of the time goes to making and applying the updates, which is the same "
                     "code on both sides.",
    "sweep-latency": SECOND_COPY,
    "sweep-bandwidth": SECOND_COPY,
    "hidden-multiply": "The kernel's TCP work runs on the cores that multiply, and the link can "
                       "fall idle between two polls.",
    "ucx-shm-latency": "libam's header, ordering and dispatch come on top of UCX's own path. "
                       "Ranks of one host use `shm` by default.",
}
