"""usage: ranks.py GROUP|CASE...   The Python binding's rank program. Each case gets a new job."""
import faulthandler
import importlib
import sys

import libam

GROUPS = ["calls", "arrays", "waits", "misuse", "interrupts", "endings"]


def main(names: list[str]) -> None:
    faulthandler.dump_traceback_later(50, exit=True)
    ran = 0
    for group in GROUPS:
        for name, case in list(vars(importlib.import_module(f"cases.{group}")).items()):
            if name.startswith("test_") and (group in names or name[len("test_"):] in names):
                with libam.Job(window="64K") as job:
                    case(job)
                ran += 1
    print(f"{ran} cases passed")
    sys.exit(not ran)


if __name__ == "__main__":
    main(sys.argv[1:])
