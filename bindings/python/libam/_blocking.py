"""For the few calls that libam can make only by waiting itself, where no signal ends the wait."""
from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def interruptibly(call: Callable[..., T], *args: Any) -> T:
    """Makes the call on a thread of its own. After Ctrl-C, it goes on there."""
    outcomes: queue.SimpleQueue[list[T] | BaseException] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcomes.put([call(*args)])
        except BaseException as exception:
            outcomes.put(exception)

    thread = threading.Thread(target=run, name="libam", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # some versions of Python start no thread at exit
        return call(*args)
    while True:
        try:
            outcome = outcomes.get(timeout=0.05)  # the signal may have gone to that thread
        except queue.Empty:
            continue
        thread.join()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome[0]
