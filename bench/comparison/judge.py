"""Turns samples into ratios, pairing only those taken in the same regime of the cache-line ping."""
from __future__ import annotations

import bisect
import copy
import math
import statistics
from dataclasses import dataclass, replace

from .measures import Basis, Measure, Side
from .results import HIGHER_IS_BETTER, Results, Series

REGIME_WIDTH = 1.5  # pings within this factor of each other are alike
DISTANT_PING_NS = 150  # cores that share a cache ping well under this, and others well over
NEAR, DISTANT = "near", "distant"
FEWEST_SAMPLES = 2  # for a figure
ENOUGH_SAMPLES = 3  # for a figure that needs no more


def placement_of(ping: float) -> str:
    return NEAR if ping < DISTANT_PING_NS else DISTANT


@dataclass(frozen=True)
class Regime:
    low: float
    high: float
    ping: float


@dataclass(frozen=True)
class Figure:
    program: str
    method: str
    size: int
    unit: str
    median: float
    low: float  # the quartiles
    high: float
    samples: int

    def speed(self) -> float:
        return self.median if self.unit in HIGHER_IS_BETTER else 1 / max(self.median, 1e-12)


@dataclass(frozen=True)
class Verdict:
    measure: Measure
    ours: Figure | None = None
    theirs: Figure | None = None
    score: float | None = None  # the ratio, or for Basis.VALUE the figure itself
    ping: float | None = None
    unpaired: bool = False  # both sides have samples, but in no one regime
    misses: int = 0  # sizes of a sweep that miss the target

    def met(self) -> bool | None:
        if self.score is None:
            return None
        if self.measure.at_least is not None:
            return self.score >= self.measure.at_least
        return None if self.measure.at_most is None else self.score <= self.measure.at_most


def find_regimes(results: Results) -> list[Regime]:
    """Bands that hold the pings, the busiest first."""
    pings = sorted(ping for each in results.all_series() for pair in each.pings for ping in pair)
    regimes = []
    while pings:
        ends = [bisect.bisect_right(pings, ping * REGIME_WIDTH) for ping in pings]
        start = max(range(len(pings)), key=lambda index: ends[index] - index)
        band = pings[start:ends[start]]
        regimes.append(Regime(band[0], band[-1], statistics.median(band)))
        del pings[start:ends[start]]
    return regimes


def values_in(series: Series, regime: Regime | None) -> list[float]:
    if not regime or not series.pings:
        return series.values
    return [value for value, pair in zip(series.values, series.pings)
            if regime.low <= min(pair) and max(pair) <= regime.high]


def figure_of(series: Series, regime: Regime | None) -> Figure | None:
    values = values_in(series, regime)
    if len(values) < max(1, min(FEWEST_SAMPLES, len(series.values))):
        return None
    quartiles = statistics.quantiles(values, method="inclusive") if values[1:] else values * 3
    return Figure(series.program, series.method, series.size, series.unit, quartiles[1],
                  quartiles[0], quartiles[2], len(values))


def score_of(basis: Basis, ours: Figure, theirs: Figure) -> float:
    mine, other = max(ours.speed(), 1e-12), max(theirs.speed(), 1e-12)
    if basis is Basis.EXTRA:
        return 1e3 / mine - 1e3 / other  # the rates are in millions a second
    return mine / other if basis is Basis.SPEED else other / mine


class Judge:
    def __init__(self, results: Results, ping: float | None = None) -> None:
        self.results = results
        self.regimes: list[Regime | None] = [
            regime for regime in find_regimes(results)
            if ping is None or 1 / REGIME_WIDTH <= regime.ping / ping <= REGIME_WIDTH]
        if ping is None and not self.regimes:
            self.regimes = [None]

    def placements(self) -> dict[str, Judge]:
        """For each placement of the cores that occurred, a judge that knows only its regimes."""
        judges = {}
        for placement in NEAR, DISTANT:
            judge = copy.copy(self)
            judge.regimes = [regime for regime in self.regimes
                             if regime and placement_of(regime.ping) == placement]
            if judge.regimes:
                judges[placement] = judge
        return judges

    def series_of(self, side: Side) -> list[Series]:
        keys = [(program, side.setting, side.test, side.size) for program in side.programs]
        return [series for key in keys for series in self.results.series.get(key, {}).values()
                if side.method in ("", series.method)]

    def gaps(self, measure: Measure, regime: Regime | None) -> list[Series]:
        """The contenders that have too few samples in the regime."""
        if measure.basis is Basis.VALUE:
            return []
        return [series for side in measure.sides() for series in self.series_of(side)
                if series.pings and len(values_in(series, regime)) < ENOUGH_SAMPLES]

    def regimes_for(self, measure: Measure) -> list[Regime | None]:
        """Those with the fewest gaps first, and among equals the busiest."""
        return sorted(self.regimes, key=lambda regime: len(self.gaps(measure, regime)))

    def is_settled(self, measure: Measure) -> bool:
        return any(not self.gaps(measure, regime) for regime in self.regimes)

    def regime_like(self, ping: float) -> Regime | None:
        """The busiest of those near the ping, so that a few stray pings never stand for it."""
        alike = (regime for regime in self.regimes
                 if regime and abs(math.log(regime.ping / ping, REGIME_WIDTH)) <= 1)
        return next(alike, self.regimes[0])

    def best(self, side: Side, regime: Regime | None) -> Figure | None:
        """None unless every contender was sampled in the regime: the absent one may be the best."""
        figures = [figure_of(series, regime) for series in self.series_of(side)]
        present = [figure for figure in figures if figure]
        return max(present, key=Figure.speed) if present and all(figures) else None

    def compare(self, measure: Measure, ours: Side, theirs: Side | None,
                regimes: list[Regime | None]) -> Verdict:
        if measure.basis is Basis.VALUE:
            figure = self.best(ours, None)
            return Verdict(measure, figure, self.best(theirs, None) if theirs else None,
                           figure.median if figure else None)
        if theirs is None or not self.series_of(theirs):
            figures = (self.best(ours, regime) for regime in [*regimes, None])
            return Verdict(measure, next(filter(None, figures), None))
        pinged = all(series.pings for series in self.series_of(ours) + self.series_of(theirs))
        for regime in regimes if pinged else [None]:
            mine, other = self.best(ours, regime), self.best(theirs, regime)
            if mine and other:
                return Verdict(measure, mine, other, score_of(measure.basis, mine, other),
                               regime.ping if regime else None)
        return Verdict(measure, unpaired=bool(self.series_of(ours)))

    def at_each_size(self, measure: Measure) -> list[Verdict]:
        ours, theirs, sizes = measure.ours, measure.theirs, measure.sizes
        regimes = self.regimes_for(measure)
        if measure.basis is Basis.STEP:
            return [self.compare(measure, replace(ours, size=size), replace(ours, size=before),
                                 regimes) for before, size in zip(sizes, sizes[1:])]
        return [self.compare(measure, replace(ours, size=size),
                             theirs and replace(theirs, size=size), regimes) for size in sizes]

    def verdict(self, measure: Measure) -> Verdict:
        if not measure.sizes:
            return self.compare(measure, measure.ours, measure.theirs, self.regimes_for(measure))
        verdicts = self.at_each_size(measure)
        scored = [verdict for verdict in verdicts if verdict.score is not None]
        pick = min if measure.basis is Basis.SPEED else max
        return replace(pick(scored or verdicts[:1], key=lambda verdict: verdict.score or 0),
                       unpaired=0 < len(scored) < len(verdicts)
                       or any(verdict.unpaired for verdict in verdicts),
                       misses=sum(verdict.met() is False for verdict in verdicts))

    def by_placement(self, measure: Measure) -> dict[str, Verdict]:
        """The placements in which the contenders met. Empty for a measure that has no pings."""
        verdicts = {name: judge.verdict(measure) for name, judge in self.placements().items()}
        return {name: verdict for name, verdict in verdicts.items() if verdict.ping}

    def verdicts(self, measure: Measure) -> list[Verdict]:
        """At least one: those of the placements, or else the only one."""
        return list(self.by_placement(measure).values()) or [self.verdict(measure)]
