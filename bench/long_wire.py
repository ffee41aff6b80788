#!/usr/bin/env python3
"""usage: hosts.sh up 2 long_wire.py MILLISECONDS COMMAND...

Joins the two hosts of tests/hosts/hosts.sh by a second link, named "wire", which delays every frame
by so many milliseconds, and runs the command. When the delay dwarfs the processors' work, an
operation's time divided by it is the number of times that the operation must cross the wire in
sequence, which is the same on any network. For example:

    AM_UCX_DEVICES=wire hosts.sh up 2 long_wire.py 20 \\
        amrun -n 2 hosts.sh place 1 am-bench --samples 1 --iterations 4 wire-put
"""
from __future__ import annotations

import contextlib
import fcntl
import os
import select
import struct
import subprocess
import sys
import time
from collections import deque

TUNSETIFF = 0x400454CA
ETHERNET_WITHOUT_HEADER = 0x1002  # IFF_TAP | IFF_NO_PI
MTU = 65000
SOCKET_BUFFER = 64 << 20
# TCP starts with its windows wide open, so that it adds no round trips of its own.
SET_UP = f"""
ip link set wire netns "host$0"
ip netns exec "host$0" sh -ec '
    ip link set wire mtu {MTU} txqueuelen 10000 up
    ip address add "10.78.0.$(($0 + 1))/24" dev wire noprefixroute
    ip route add 10.78.0.0/24 dev wire initcwnd 1000 initrwnd 1000 congctl reno
    cd /proc/sys/net/ipv4
    echo 0 >tcp_slow_start_after_idle
    for file in tcp_rmem tcp_wmem; do echo 4096 {SOCKET_BUFFER} {SOCKET_BUFFER} >$file; done' "$0"
"""


def plug_into(host: int) -> int:
    """Returns the descriptor that reads what the host sends, and writes what it receives."""
    end = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", b"wire", ETHERNET_WITHOUT_HEADER))
    subprocess.run(["sh", "-ec", SET_UP, str(host)], check=True)
    return end


def carry(one: int, other: int, delay: float, job: subprocess.Popen[bytes]) -> None:
    opposite = {one: other, other: one}
    travelling: deque[tuple[float, int, bytes]] = deque()
    while job.poll() is None:
        pause = max(0, travelling[0][0] - time.monotonic()) if travelling else 0.05
        for end in select.select(opposite, [], [], pause)[0]:
            travelling.append((time.monotonic() + delay, opposite[end], os.read(end, 2 * MTU)))
        while travelling and travelling[0][0] <= time.monotonic():
            _, end, frame = travelling.popleft()
            os.write(end, frame)


def main(arguments: list[str]) -> int:
    if len(arguments) < 2 or not arguments[0].isdecimal() or os.environ.get("TEST_HOSTS") != "2":
        print(__doc__, file=sys.stderr)
        return 2
    try:
        ends = plug_into(0), plug_into(1)
        job = subprocess.Popen(arguments[1:])
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"long_wire.py: {error}", file=sys.stderr)
        return 1
    with contextlib.suppress(PermissionError):
        os.nice(-20)  # ranks that poll must not make the wire late
    carry(*ends, int(arguments[0]) / 1000, job)
    return job.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
