"""Plans the launches that some measures need, and runs them in turns until the time is up."""
from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from . import applications, callgrind, measures as m, micro, pingpong, tracing, wire
from .judge import Judge, Regime, placement_of
from .launch import Failed, Hung, Launcher, Missing
from .measures import Measure, Side
from .results import Series

Source = Callable[[Launcher, str, str, list[Side]], Iterator[Series]]
LEAST_SHARE_LEFT = 0.25  # of the time, for what follows the first round however long that took
SHARE_FOR_GAPS = 0.4  # of what is left, for contenders that have not yet met in one regime
GAP_PASSES_PER_ROUND = 4
PAUSE_S = 0.2  # idle cores are the ones that a hypervisor moves
HANGS_TO_GIVE_UP = 2
# In their group's batch, these would keep the other tests' peers apart in time.
LONG_TESTS = {"random-access": "HPCC", "bare-random-access": "HPCC", "ptrans": "HPCC"}

# The source of each setting that is not am-bench's, and the most rounds that are worth their time.
SOURCES: dict[str, tuple[Source, int]] = {
    m.CALLGRIND: (callgrind.run_callgrind, 1),
    m.TRACED: (tracing.run_traced, sys.maxsize),
    m.EIGHT_RANKS: (micro.run_suite, 1),
    m.LONG_WIRE: (wire.run_crossings, 1),
    m.OFI_WIRE: (wire.run_crossings, 1),
    m.BFS: (applications.run_search, 1),
    m.SSSP: (applications.run_shortest_paths, 1),
    m.FFT: (applications.run_transform, 2),
    m.FFT_SLOW_LINK: (applications.run_transform, 1),
    m.MULTIPLY: (applications.run_multiply, 2),
    m.SOLVER: (applications.run_solver, sys.maxsize),
    m.SLOW_LINK: (applications.run_slow_link, 1),
    m.TWO_RACKS: (applications.run_placements, 1),
}


@dataclass(frozen=True)
class Launch:
    program: str
    setting: str

    def source(self) -> tuple[Source, int]:
        if self.program in (m.PERFTEST, m.OTHER_PERFTEST):
            return micro.run_perftest, sys.maxsize
        if self.program == m.PINGPONG:
            return pingpong.run_pingpong, sys.maxsize
        return SOURCES.get(self.setting, (micro.run_suite, sys.maxsize))


class Batch:
    """Measures whose programs take their turns back to back, so that their samples are alike."""

    def __init__(self, name: str, measures: list[Measure], hangs: Counter[Launch]) -> None:
        self.name = name
        self.hangs = hangs  # shared by all batches, so that each need not find out for itself
        self.measures = measures
        self.launches = launches_for([side for measure in measures for side in measure.sides()])
        self.turns = 0
        self.seconds: dict[Launch, float] = {}  # the longest that each has taken
        self.abandoned: set[Launch] = set()

    def due(self, rounds: int) -> dict[Launch, list[Side]]:
        """Every other round runs backwards, so that no program always follows the same one."""
        if self.name not in m.GROUPS:
            rounds = (rounds + 1) // 2
        due = [(launch, sides) for launch, sides in self.launches.items()
               if self.turns < min(rounds, launch.source()[1]) and launch not in self.abandoned]
        return dict(due[::-1] if self.turns % 2 else due)

    def estimate(self, launches: Iterable[Launch]) -> float:
        return sum(self.seconds.get(launch, 0) for launch in launches)

    def fits(self, launches: Iterable[Launch], deadline: float) -> bool:
        return time.monotonic() + self.estimate(launches) <= deadline

    def take_turns(self, launcher: Launcher, rounds: int) -> None:
        self.run(launcher, self.due(rounds), f"Round {self.turns + 1} of {rounds}")
        self.turns += 1

    def run(self, launcher: Launcher, launches: dict[Launch, list[Side]], title: str) -> None:
        for launch, sides in launches.items():
            if self.hangs[launch] >= HANGS_TO_GIVE_UP:
                self.abandoned.add(launch)
            if launch in self.abandoned:
                continue
            show_progress(f"{title}: {self.name}, {launch.program}, {launch.setting}")
            start = time.monotonic()
            if not sample(launcher, launch, sides, self.hangs):
                self.abandoned.add(launch)
            self.seconds[launch] = max(self.seconds.get(launch, 0), time.monotonic() - start)


def launches_for(sides: list[Side]) -> dict[Launch, list[Side]]:
    launches: dict[Launch, list[Side]] = {}
    for side in sides:
        for program in side.programs:
            known = launches.setdefault(Launch(program, side.setting), [])
            if replace(side, programs=()) not in known:
                known.append(replace(side, programs=()))
    return launches


def plan(measures: list[Measure]) -> list[Batch]:
    batches: dict[str, list[Measure]] = {}
    group_of = {measure.name: name for name, group in m.GROUPS.items() for measure in group}
    for measure in measures:
        test, group = measure.ours.test, group_of[measure.name]
        name = LONG_TESTS.get(test, group)
        if measure.sizes:
            name = f"{test} by size" if measure.ours.setting == m.ONE_HOST else measure.name
        batches.setdefault(name, []).append(measure)
    hangs: Counter[Launch] = Counter()
    return [Batch(name, members, hangs) for name, members in batches.items()]


def show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)


def sample(launcher: Launcher, launch: Launch, sides: list[Side], hangs: Counter[Launch]) -> bool:
    results = launcher.results
    try:
        for series in launch.source()[0](launcher, launch.program, launch.setting, sides):
            results.add(series)
        return True
    except Missing as reason:
        if str(reason) not in results.missing:
            results.missing.append(str(reason))
    except Failed as reason:
        results.failures.append(str(reason))
        hangs[launch] += isinstance(reason, Hung)
    except (LookupError, TypeError, ValueError) as error:
        results.failures.append(f"{launch.program} ({launch.setting}) printed something "
                                f"unexpected: {error!r}")
    return False


def lacking(judge: Judge, batch: Batch, regime: Regime | None) -> dict[Launch, list[Side]]:
    """What the regime lacks, for the measures that are whole in none that the judge knows."""
    launches = launches_for([
        Side(gap.test, gap.size, gap.method, gap.setting, (gap.program,))
        for measure in batch.measures if not judge.is_settled(measure)
        for gap in judge.gaps(measure, regime)])
    return {launch: sides for launch, sides in launches.items() if launch not in batch.abandoned}


def fill_gaps(launcher: Launcher, batches: list[Batch], rounds: int, deadline: float) -> None:
    """Samples what the cores' present placement lacks, until each that has occurred is whole.

    The batch that has had the least time goes next, so that a long one cannot starve the others.
    """
    spent = {batch: [batch.estimate(batch.launches)] for batch in batches}
    pauses = rounds * len(batches)
    while time.monotonic() < deadline:
        placements = Judge(launcher.results).placements()
        waiting = (batch for batch in sorted(batches, key=lambda each: sum(spent[each]))
                   if len(spent[batch]) <= GAP_PASSES_PER_ROUND * rounds)
        unsettled = [batch for batch in waiting if any(
            (launches := lacking(judge, batch, judge.regimes[0])) and batch.fits(launches, deadline)
            for judge in placements.values())]
        if not unsettled:
            return
        ping = micro.ping_now(launcher)
        judge = placements.get(placement_of(ping))
        for batch in unsettled:
            launches = lacking(judge, batch, judge.regime_like(ping)) if judge else {}
            if launches and batch.fits(launches, deadline):
                start = time.monotonic()
                batch.run(launcher, launches, "Filling gaps")
                spent[batch].append(time.monotonic() - start)
                break
        else:
            if not pauses:
                return
            pauses -= 1
            time.sleep(PAUSE_S)


def take_later_turns(launcher: Launcher, batches: list[Batch], rounds: int,
                     deadline: float) -> None:
    """The batch that will then have had the least time goes next, so short ones are never cut."""
    waiting = list(batches)
    while waiting:
        batch = min(waiting, key=lambda each: (each.turns + 1) * each.estimate(each.due(rounds)))
        if batch.due(rounds) and batch.fits(batch.due(rounds), deadline):
            batch.take_turns(launcher, rounds)
        else:
            waiting.remove(batch)


def collect(launcher: Launcher, measures: list[Measure], rounds: int, seconds: int) -> list[str]:
    """Only the first round runs whatever it takes. Returns the batches that time cut short."""
    deadline = time.monotonic() + seconds
    batches = plan(measures)
    for batch in batches:
        batch.take_turns(launcher, rounds)
    left = max(deadline - time.monotonic(), LEAST_SHARE_LEFT * seconds)
    deadline = time.monotonic() + left
    take_later_turns(launcher, batches, rounds, deadline - SHARE_FOR_GAPS * left)
    try:
        fill_gaps(launcher, batches, rounds, deadline)
    except Failed as reason:
        launcher.results.failures.append(str(reason))
    take_later_turns(launcher, batches, rounds, deadline)
    return [f"{batch.name} ({batch.turns})" for batch in batches if batch.due(rounds)]
