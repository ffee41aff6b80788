#!/usr/bin/env python3
"""usage: .ci/layers.py BUILD   Checks the library's shape, as docs/architecture.md describes it."""
import graphlib
import re
import subprocess
import sys
from pathlib import Path
from typing import Iterator

# Lowest first. A file may include and call its own layer, and those before it.
LAYERS = ["base/", "transport/", "am/boot/", "am/config/", "am/", "am/peer/", "am/trace/",
          "am/mem/", "am/msg/", "am/progress/", "handlers/relay/", "handlers/rma/",
          "handlers/coll/", "handlers/job/", "am/init.c"]
TABLES = ("transport/table.", "transport/settings.h")
ASSIGNMENT = r"(?:\.\w+|\[[^\]]*\])*\s*(?:[-+|&^]?=(?!=)|\+\+|--)"


def layer(path: str) -> int:
    if path == "am/am.h":
        return -1
    if path.startswith("am/") and path.endswith("/state.h"):  # the parts of am/context.h
        return LAYERS.index("am/")
    return LAYERS.index(max((name for name in LAYERS if path.startswith(name)), key=len))


def check_includes(sources: dict[str, str]) -> Iterator[str]:
    for path, text in sources.items():
        for target in re.findall(r'#include "(.*/.*)"', text):
            if target not in sources or layer(target) > layer(path):
                yield f"{path} includes {target}, which is above it"


def check_calls(sources: dict[str, str], build: Path) -> Iterator[str]:
    home: dict[str, str] = {}
    uses: dict[str, list[str]] = {}
    for path in map(Path, sources):
        for built in (build / path.parent / ".libs").glob(f"*_la-{path.stem}.o"):
            symbols = subprocess.check_output(["nm", "-g", built], text=True)
            home.update((name, f"{path.with_suffix('.c')}")
                        for name in re.findall(r" [^U] (\w+)", symbols))
            uses[f"{path.with_suffix('.c')}"] = re.findall(r" U (\w+)", symbols)
    if "am_send" not in home:
        yield f"{build} has no objects of the library"
    calls = {file: {home[name] for name in used if name in home} for file, used in uses.items()}
    for file, callees in calls.items():
        yield from (f"{file} calls {callee}, which is above it"
                    for callee in callees if layer(callee) > layer(file))
    core = {file: callees for file, callees in calls.items() if file.startswith("am/")}
    try:
        graphlib.TopologicalSorter(core).prepare()
    except graphlib.CycleError as cycle:
        yield "calls form a cycle: " + " <- ".join(cycle.args[1])


def check_owners(sources: dict[str, str]) -> Iterator[str]:
    """Finds assignments only: a write through a pointer to the field goes unseen."""
    for name, body in re.findall(r"^struct (am|peer) \{(.*?)^\}", sources["am/context.h"],
                                 re.S | re.M):
        for fields, owner in re.findall(r"^ +(.*;) */\* (\S+/\S+) \*/$", body, re.M):
            write = "|".join(re.findall(r"(\w+)(?:\[\w+\])?[,;]", fields))
            for path, text in sources.items():
                if path.startswith((owner.removesuffix(".c"), "am/context.h", "transport/")):
                    continue
                for found in re.findall(rf"\b{name}->(?:{write})\b{ASSIGNMENT}", text):
                    yield f"{path} writes what {owner} owns: {found}"


def check_transport_names(sources: dict[str, str]) -> Iterator[str]:
    for name in re.findall(r"row\((\w+)\)", sources["transport/table.c"]):
        for path, text in sources.items():
            # Another transport's library may use the word for something of its own.
            in_another = re.match(r"transport/\w+/", path)
            word = rf"transport/{name}/|ami_{name}_" if in_another else \
                rf"(?<![a-z])(?<!/dev/){name}(?![a-z])"
            if not path.startswith((f"transport/{name}/", "am/am.h", *TABLES)) and \
                    re.search(word, text, re.I):
                yield f"{path} names the transport {name}"


def main(build: Path) -> int:
    sources = {str(path): path.read_text() for top in ("am", "base", "handlers", "transport")
               for path in sorted(Path(top).rglob("*.[ch]"))}
    faults = [*check_includes(sources), *check_calls(sources, build), *check_owners(sources),
              *check_transport_names(sources)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
