"""What the cases share."""
from collections.abc import Iterator
from contextlib import contextmanager

import libam


def after(team: libam.Team) -> int:
    return (team.rank + 1) % team.size


def before(team: libam.Team) -> int:
    return (team.rank - 1) % team.size


@contextmanager
def raises(kind: type[BaseException], part: str = "") -> Iterator[list[BaseException]]:
    caught: list[BaseException] = []
    try:
        yield caught
    except kind as exception:
        assert part in str(exception), exception
        caught.append(exception)
    assert caught, f"no {kind.__name__}"
