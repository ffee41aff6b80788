"""The samples of a comparison, and the file that stores them."""
from __future__ import annotations

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FORMAT = "libam benchmark results"
FORMAT_VERSION = 1
HIGHER_IS_BETTER = {"M/s", "GB/s", "GFLOP/s", "%"}


class BadInput(Exception):
    """The user's mistake, in words for them."""


@dataclass
class Series:
    """One program's samples of one test, done one way, at one size."""

    program: str
    setting: str
    test: str
    method: str
    size: int
    unit: str
    values: list[float]  # noise can make a difference of two times negative
    # For each value, the cache-line ping before and after it; empty where that does not matter.
    pings: list[list[float]] = field(default_factory=list)

    def key(self) -> tuple[str, str, str, int]:
        return self.program, self.setting, self.test, self.size


@dataclass
class Results:
    date: str
    machine: dict[str, str]
    measures: list[str]
    versions: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    series: dict[tuple[str, str, str, int], dict[str, Series]] = field(default_factory=dict)

    def add(self, new: Series) -> None:
        known = self.series.setdefault(new.key(), {}).setdefault(new.method, new)
        if known is not new:
            known.values += new.values
            known.pings += new.pings

    def all_series(self) -> list[Series]:
        return [series for methods in self.series.values() for series in methods.values()]

    def save(self, path: Path) -> None:
        stored = {"format": FORMAT, "format_version": FORMAT_VERSION, **vars(self),
                  "series": [asdict(series) for series in self.all_series()]}
        path.write_text(json.dumps(stored) + "\n", encoding="utf-8")


def _numbers(values: Any) -> list[float]:
    numbers = [float(value) for value in values]
    if not all(math.isfinite(number) for number in numbers):
        raise ValueError("a sample is not finite")
    return numbers


def _read_series(stored: Any) -> Series:
    series = Series(str(stored["program"]), str(stored["setting"]), str(stored["test"]),
                    str(stored["method"]), int(stored["size"]), str(stored["unit"]),
                    _numbers(stored["values"]),
                    [_numbers((before, after)) for before, after in stored["pings"]])
    if len(series.pings) not in (0, len(series.values)):
        raise ValueError(f"{series.test} has not as many pings as values")
    if any(ping < 0 for pair in series.pings for ping in pair):
        raise ValueError(f"{series.test} has a negative ping")
    return series


def _read_results(stored: Any) -> Results:
    results = Results(str(stored["date"]), {}, [])
    for name in "machine", "versions":
        getattr(results, name).update((key, str(text)) for key, text in stored[name].items())
    for name in "measures", "commands", "missing", "failures":
        getattr(results, name).extend(map(str, stored[name]))
    for series in stored["series"]:
        results.add(_read_series(series))
    return results


def load(path: Path) -> Results:
    try:
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise BadInput(f"{path} is not JSON, or is cut short: {error}") from error
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise BadInput(f"{path} is not a results file of this comparison")
    if stored.get("format_version") != FORMAT_VERSION:
        raise BadInput(f"{path} has format version {stored.get('format_version')}, and this "
                       f"libam reads version {FORMAT_VERSION}")
    try:
        return _read_results(stored)
    except KeyError as error:
        raise BadInput(f"{path} is damaged: it lacks {error}") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise BadInput(f"{path} is damaged: {error}") from error
