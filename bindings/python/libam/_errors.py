"""The exceptions that libam raises."""
from __future__ import annotations

ERR_ARG, ERR_STATE, ERR_HANDLER, ERR_PEER = -2, -3, -6, -7


class Error(RuntimeError):
    """A call failed. The text is am_last_error's, and status is one of the AM_ERR_* values."""

    __module__ = "libam"

    def __init__(self, text: str, status: int = ERR_STATE) -> None:
        super().__init__(text)
        self.status = status


class PeerError(Error):
    """Another rank died, or cannot be reached."""

    __module__ = "libam"


class RemoteError(Error):
    """A handler's traceback: the cause of the exception that its caller gets.

    It is raised itself if that exception cannot be pickled.
    """

    __module__ = "libam"

    def __init__(self, text: str, rank: int = -1) -> None:
        super().__init__(text, ERR_HANDLER)
        self.rank = rank
