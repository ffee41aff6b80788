"""Finds the programs of a comparison, and runs them."""
from __future__ import annotations

import itertools
import json
import os
import shlex
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .measures import MPICH, OPEN_MPI
from .processes import end_orphans, stop
from .results import Results

SOURCE = Path(__file__).resolve().parents[2]
APPLICATION_LENGTH = 12


class Missing(Exception):
    """Something that a measure needs is not here, which is no fault."""


class Failed(Exception):
    """A program failed, or printed something unexpected."""


class Hung(Failed):
    """A program did not end in its time."""


@dataclass
class Command:
    words: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    length: float = APPLICATION_LENGTH  # its time limit, as a multiple of a short program's

    def __str__(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return " ".join([*settings, shlex.join(self.words)])


@dataclass
class Launcher:
    build: Path
    paths: dict[str, str]  # of the MPIs' launchers and of the peers, by program
    results: Results
    samples: int
    sample_us: int
    patience: int  # a short program's time limit, in seconds
    running: set[int] = field(default_factory=set)

    def built(self, name: str) -> str:
        """The program itself rather than libtool's wrapper, which is slow and hides it."""
        wrapper = self.build / name
        for path in wrapper.parent / ".libs" / wrapper.name, wrapper:
            if path.is_file():
                return str(path)
        raise Missing(f"{name} was not built")

    def peer(self, program: str, option: str) -> str:
        if not self.paths.get(program):
            raise Missing(f"{program}: not found; give its path with {option}")
        return self.paths[program]

    def ranks(self, count: int, *words: str) -> list[str]:
        return [self.built("amrun"), "-n", str(count), *words]

    def mpi(self, program: str) -> list[str]:
        """The start of a command for two ranks, each bound to a core as amrun binds libam's."""
        if program == MPICH:
            return [self.peer(MPICH, "--mpich"), "-n", "2", "-bind-to", "core"]
        as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
        return [self.peer(OPEN_MPI, "--openmpi"), "-n", "2", "--oversubscribe",
                "--bind-to", "core:overload-allowed", *as_root]

    @contextmanager
    def started(self, command: Command) -> Iterator[subprocess.Popen[str]]:
        libraries = [str(self.build / ".libs"), os.environ.get("LD_LIBRARY_PATH", "")]
        environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
                       **command.environment}
        try:
            process = subprocess.Popen(command.words, env=environment, stdin=subprocess.DEVNULL,
                                       stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True,
                                       errors="replace", start_new_session=True)
        except OSError as error:
            raise Failed(f"{command.words[0]}: {error.strerror}") from error
        with process:
            self.running.add(process.pid)
            try:
                yield process
            finally:
                self.end(process)

    def end(self, process: subprocess.Popen[str]) -> None:
        stop(process)
        self.running.discard(process.pid)
        end_orphans(spared=self.running)

    def limit_for(self, command: Command) -> float:
        return min(self.patience * command.length, 86400)

    def record(self, command: Command) -> None:
        if str(command) not in self.results.commands:
            self.results.commands.append(str(command))

    def output(self, command: Command, recorded: bool = True) -> str:
        if recorded:
            self.record(command)
        limit = self.limit_for(command)
        with self.started(command) as process:
            try:
                out, errors = process.communicate(timeout=limit)
            except subprocess.TimeoutExpired as error:
                raise Hung(f"`{command}` took more than {limit:.0f} s") from error
        if process.returncode:
            reason = "\n".join((errors or out).strip().splitlines()[:8])
            raise Failed(f"`{command}` ended with status {process.returncode}:\n{reason}")
        return out

    def first_errors(self, command: Command, start: str, count: int) -> str:
        """Runs a command only until so many lines of its standard error have had this start."""
        self.record(command)
        with self.started(command) as process:
            timer = threading.Timer(self.limit_for(command), self.end, [process])
            timer.start()
            try:
                wanted = (line for line in process.stderr or [] if line.startswith(start))
                lines = list(itertools.islice(wanted, count))
            finally:
                timer.cancel()
        if len(lines) < count:
            raise Failed(f"`{command}` printed '{start}' {len(lines)} times, not {count}")
        return "".join(lines)

    def report(self, command: Command, recorded: bool = True) -> Any:
        """A command's JSON object, which UCX's warnings on standard output may surround."""
        text = "\n" + self.output(command, recorded)
        try:
            return json.JSONDecoder().raw_decode(text, text.index("\n{") + 1)[0]
        except ValueError as error:
            raise Failed(f"`{command}` printed no JSON") from error


def installed(name: str) -> str:
    path = shutil.which(name)
    if path is None:
        raise Missing(f"{name} is not installed")
    return path


def script(relative: str) -> str:
    path = SOURCE / relative
    if not path.is_file():
        raise Missing(f"{relative} is not in the source tree")
    return str(path)
