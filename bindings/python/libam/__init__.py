"""Active messages: remote calls, one-sided access and collectives.

    with libam.Job() as job:
        @job.handler
        def add(a, b):
            return a + b

        print(add((job.rank + 1) % job.size, 1, 2))

Arrays, registered memory and reductions need NumPy. The rest does not.
"""
from ._core import ArrayFunction, Function, Future, version
from ._errors import Error, PeerError, RemoteError
from ._job import Job
from ._memory import Key, Memory, Remote
from ._team import Team

__version__ = version
__all__ = ["ArrayFunction", "Error", "Function", "Future", "Job", "Key", "Memory", "PeerError",
           "Remote", "RemoteError", "Team"]
