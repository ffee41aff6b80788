"""The hardware and system that a comparison ran on."""
from __future__ import annotations

import os
import platform
import re
from pathlib import Path


def describe() -> dict[str, str]:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", cpuinfo, re.MULTILINE)
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    caches = [f"L{(index / 'level').read_text().strip()} {(index / 'size').read_text().strip()}"
              for index in sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
              if (index / "size").exists() and "Instruction" not in (index / "type").read_text()]
    return {"Processor": (model.group(1) if model else platform.machine())
            + (", in a virtual machine" if " hypervisor" in cpuinfo else ""),
            "CPUs": str(len(os.sched_getaffinity(0))),
            "Caches": ", ".join(caches),
            "Memory": f"{memory / 2 ** 30:.0f} GiB",
            "Load before the run": f"{os.getloadavg()[0]:.1f}",
            "System": f"Linux {platform.release()}, {' '.join(platform.libc_ver())}"}
