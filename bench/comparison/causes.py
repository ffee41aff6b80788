"""Why a measure can miss its target. The manual shows a cause only when the run missed."""

UNKNOWN_CAUSE = "No cause has been established"
SECOND_COPY = ("Probably the second copy. MPI's receiver copies a long message straight from the "
               "sender's unchanged buffer, which can stay in its own cache. `am_send` copies it "
               "into the ring and out again; `am_send_zc` does not")
CAUSES = {
    "latency-ring": "Each trip adds a send call, a poll and a handler call to the cache line's "
                    "move. They weigh more the shorter the ping is",
    "batched": "The sender's one call for each word is the limit",
    "tracing": "An event reads the cycle counter twice, and fills fresh pages of a file. Both "
               "cost more on a virtual machine",
    "face-rows": "Open MPI's shared window is also a plain copy of each row, so there is no "
                 "overhead left to beat",
    "solver": "The iteration is mostly computation, which is the same code on both sides. Its "
              "time varies widely from run to run, with either library",
    "random-access": "Both sides share the code that makes and applies the updates, which takes "
                     "most of the time. The row after it is what free messages would reach",
    "sweep-latency": SECOND_COPY,
    "sweep-bandwidth": SECOND_COPY,
    "sweep-bandwidth-read": SECOND_COPY,
    "hidden-multiply": "The kernel's TCP work runs on the cores that multiply, and the link can "
                       "fall idle between two polls",
    "ucx-shm-latency": "libam's header, ordering and dispatch come on top of UCX's own path. "
                       "Between ranks of one host the default route is `shm`",
}
