"""What is compared with what, and the target for each comparison."""
from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum

KIB = 1 << 10
MIB = 1 << 20
FACE = 128 * 128 * 8
CALLERS = 1, 2, 4, 8, 16
FIXED_SIZE = {"barrier", "bare-latency", "bare-rate", "fetch-add", "compare-swap", "face-cells",
              "face-rows", "idle-cpu", "rate-packed", "longest-poll", "longest-try",
              *(f"calls-{threads}" for threads in CALLERS)}  # tests of am-bench that take no size
SWEEP = tuple(sorted({0, *(1 << n for n in range(23)), *(3 << n for n in range(21))}))
COARSE = tuple(8 << n for n in range(0, 20, 2)) + (4 * MIB,)
DOUBLING = tuple(8 << n for n in range(20))

LIBAM = "libam"
OPEN_MPI = "Open MPI"
MPICH = "MPICH"
PERFTEST = "ucx_perftest"
OTHER_PERFTEST = "other ucx_perftest"
PINGPONG = "fi_pingpong"
GRAPH500 = "Graph500 reference"
GAP = "GAP"
OPENBLAS = "OpenBLAS"
SCALAPACK = "ScaLAPACK"
FFTW = "FFTW's MPI version"

# Settings: how the ranks are placed and joined.
ONE_HOST = "one host"
THREADS = "threads"
SHARED_MODE = "AM_THREADS=shared"
CALLING_THREADS = "calling threads"
PROGRESS_THREAD = "progress thread"
THREE_RANKS = "three ranks"
EIGHT_RANKS = "eight ranks"
CALLGRIND = "callgrind"
TRACED = "traced"
UCX_SHARED = "UCX shared memory"
UCX_TCP = "UCX TCP"
TWO_HOSTS = "two hosts"
LONG_WIRE = "long wire"
OFI_TCP = "libfabric TCP"
OFI_WIRE = "libfabric on a long wire"
MIXED_ROUTES = "mixed routes"
BFS = "BFS"
SSSP = "SSSP"
MULTIPLY = "multiply"
FFT = "FFT"
FFT_SLOW_LINK = "FFT on a slow link"
SOLVER = "solver"
SLOW_LINK = "slow link"
TWO_RACKS = "two racks"


@dataclass(frozen=True)
class Side:
    """The best of some programs at a test. With no method named, each may use its best."""

    test: str
    size: int
    method: str = ""
    setting: str = ONE_HOST
    programs: tuple[str, ...] = (LIBAM,)

    def by(self, *programs: str, method: str = "") -> Side:
        return replace(self, programs=programs, method=method)

    def in_mpi(self) -> Side:
        return self.by(OPEN_MPI, MPICH)


class Basis(Enum):
    SPEED = "libam's speed over the peer's"
    TIME = "libam's time over the peer's"
    VALUE = "libam's own figure"
    EXTRA = "the nanoseconds that libam adds to each of the peer's operations"
    STEP = "libam's time over its time at the size before"


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    ours: Side
    theirs: Side | None = None
    basis: Basis = Basis.SPEED
    at_least: float | None = None
    at_most: float | None = None
    sizes: tuple[int, ...] = ()  # of a sweep, which is judged at its worst size
    also_plotted: str = ""  # another of libam's methods

    def sides(self) -> list[Side]:
        sides = [self.ours] + ([self.theirs] if self.theirs else [])
        if self.also_plotted:
            sides.append(replace(self.ours, method=self.also_plotted))
        return [replace(side, size=size) for side in sides for size in self.sizes or [side.size]]


def beside_mpi(name: str, title: str, ours: Side, at_least: float | None = None) -> Measure:
    return Measure(name, title, ours, ours.in_mpi(), at_least=at_least)


def limit(name: str, title: str, ours: Side, at_most: float | None = None) -> Measure:
    return Measure(name, title, ours, basis=Basis.VALUE, at_most=at_most)


def sweep(test: str, title: str, sizes: tuple[int, ...], method: str,
          at_least: float | None = None) -> Measure:
    return replace(beside_mpi(f"sweep-{test}", title, Side(test, 0, method), at_least),
                   sizes=sizes, also_plotted="" if method == "registered" else "registered")


def tcp_sweep(name: str, title: str, setting: str, sizes: tuple[int, ...], peers: tuple[str, ...],
              at_least: float | None = None) -> Measure:
    ours = Side("bandwidth", 0, "", setting)
    return Measure(name, title, ours, ours.by(*peers), at_least=at_least, sizes=sizes)


def crossings(name: str, title: str, test: str, size: int, at_most: int) -> Measure:
    ours = Side(f"wire-{test}", size, "registered", LONG_WIRE)
    # Blocking sends would wait for each other, and no method can cross less often than posted ones.
    theirs = ours.by(OPEN_MPI, MPICH, method="posted" if test.startswith("send") else "")
    return Measure(f"wire-{name}", title, ours, theirs, Basis.VALUE, at_most=at_most)


def beside_perftest(name: str, title: str, ours: Side) -> Measure:
    if ours.test == "latency":
        return Measure(name, title, ours, ours.by(PERFTEST), Basis.TIME, at_most=1.2)
    return Measure(name, title, ours, ours.by(PERFTEST), at_least=0.95)


def placements(test: str, title: str) -> list[Measure]:
    mapped = Side(test, 0, "mapped", TWO_RACKS)
    return [Measure(f"place-{test}", f"{title}, mapped beside round-robin", mapped,
                    replace(mapped, method="round_robin"), at_least=1.1),
            Measure(f"place-{test}-blocks", f"{title}, mapped beside blocks", mapped,
                    replace(mapped, method="block"))]


LATENCY = Side("latency", 8, "send")
RATE = Side("rate", 8, "send")
BATCHED = Side("rate-batched", 8, "runs")
WORKING = Side("rate-working", 8, "send")
BATCHED_WORKING = replace(BATCHED, test="rate-batched-working")
NOTIFY = Side("put-notify", MIB)
UPDATES = Side("random-access", 64 * MIB, "buckets")
SEARCH = Side("search", 20, "direction-optimising", BFS)
PATHS = Side("shortest-paths", 20, "", SSSP)
PRODUCT = Side("multiply", 4096, "", MULTIPLY)
TRANSFORM = Side("fft", 24, "", FFT)
SLOW_TRANSFORM = replace(TRANSFORM, setting=FFT_SLOW_LINK)

GROUPS: dict[str, list[Measure]] = {
    "core": [
        Measure("latency-ring", "8-byte latency, beside the bare ring", LATENCY,
                Side("bare-latency", 8), Basis.TIME, at_most=1.15),
        beside_mpi("latency", "8-byte latency", LATENCY, 1.3),
        beside_mpi("rate", "8-byte message rate", RATE, 10),
        beside_mpi("rate-working", "8-byte rate, with work between sends", WORKING, 10),
        Measure("rate-ring", "8-byte rate, beside the bare ring", RATE, Side("bare-rate", 8)),
        Measure("batched", "AM_BATCH, beside MPI's single messages", BATCHED, RATE.in_mpi(),
                at_least=20),
        Measure("batched-each", "The same, one handler call each", replace(BATCHED, method="each"),
                RATE.in_mpi()),
        Measure("batched-working", "AM_BATCH with work between sends, beside single messages",
                BATCHED_WORKING, WORKING.in_mpi(), at_least=20),
        beside_mpi("batched-both", "AM_BATCH, beside a batching layer over MPI", BATCHED),
        beside_mpi("packed", "Words that the program packs itself, on both sides",
                   Side("rate-packed", 8)),
        Measure("notify-memcpy", "1 MiB am_put_notify, beside memcpy", NOTIFY, Side("memcpy", MIB),
                at_least=0.9),
        Measure("notify", "1 MiB am_put_notify, beside MPI's messages", NOTIFY,
                Side("bandwidth", MIB).in_mpi(), at_least=2),
        beside_mpi("notify-window", "1 MiB am_put_notify, beside MPI_Put and a message", NOTIFY),
        beside_mpi("barrier", "Barrier", Side("barrier", 0), 1.3),
    ],
    "costs": [
        limit("instructions", "Instructions, 8-byte send plus dispatch",
              Side("instructions", 8, "single", CALLGRIND), 120),
        limit("instructions-burst", "The same, 32 messages a poll",
              Side("instructions", 8, "burst", CALLGRIND)),
        limit("system-calls", "System calls on that path",
              Side("system-calls", 8, "single", CALLGRIND), 0.01),
        limit("allocations", "Allocations on that path",
              Side("allocations", 8, "single", CALLGRIND), 0.01),
        limit("counters-off", "Instructions there for counters that are off",
              Side("observer-instructions", 8, "single", CALLGRIND), 3),
        limit("tracing", "Time that AM_TRACE adds to an event",
              Side("traced-event", 8, "burst", TRACED), 50),
        limit("flood", "Peak memory, flooded by 7 ranks",
              Side("flood-memory", KIB, "", EIGHT_RANKS), 64),
        limit("flood-growth", "Growth in a flood ten times as long",
              Side("flood-growth", KIB, "", EIGHT_RANKS), 1),
        limit("idle", "CPU of a rank asleep on its descriptor", Side("idle-cpu", 8), 1),
    ],
    "runtime": [
        beside_mpi("allreduce", "8-byte allreduce", Side("allreduce", 8, "plain"), 1.5),
        *(beside_mpi(f"{test}-large", f"1 MiB {test}", Side(test, MIB, "plain"), 1)
          for test in ("allreduce", "broadcast", "alltoall")),
        beside_mpi("fetch-add", "Fetch-add on mapped memory", Side("fetch-add", 8), 2),
        beside_mpi("compare-swap", "Compare-and-swap", Side("compare-swap", 8)),
        beside_mpi("put", "8-byte put", Side("put", 8)),
        beside_mpi("get", "8-byte get", Side("get", 8)),
        beside_mpi("face-cells", "Strided 128 x 128 face, scattered", Side("face-cells", FACE),
                   1.5),
        beside_mpi("face-rows", "Strided 128 x 128 face, in rows", Side("face-rows", FACE), 1.5),
        beside_mpi("solver", "Solver iteration, 16^3 points a rank",
                   Side("iteration", 16, "", SOLVER), 1),
    ],
    "threading": [
        Measure("threads", "Rate of two threads, beside two processes",
                replace(RATE, setting=THREADS), RATE, at_least=0.9),
        Measure("shared", "What AM_THREADS=shared adds to a message",
                replace(RATE, setting=SHARED_MODE), RATE, Basis.EXTRA, at_most=10),
        *(beside_mpi(f"calls-{threads}", f"Remote calls from {threads} thread{'s' * (threads > 1)}",
                     Side(f"calls-{threads}", 8, "", CALLING_THREADS), 3) for threads in CALLERS),
        limit("longest-poll", "Longest am_poll under a flood of slow handlers",
              Side("longest-poll", 8)),
        limit("longest-try", "Longest AM_TRY send under that flood",
              Side("longest-try", 8, "", PROGRESS_THREAD)),
    ],
    "suite": [
        beside_mpi("p99", "8-byte latency, 99th percentile", replace(LATENCY, test="latency-p99")),
        beside_mpi("p99.9", "8-byte latency, 99.9th percentile",
                   replace(LATENCY, test="latency-p99.9")),
        beside_mpi("overlap", "1 MiB send hidden by computation", Side("overlap", MIB)),
        beside_mpi("ring-latency", "Ring latency", Side("ring-latency", 8, "send")),
        beside_mpi("ring-bandwidth", "Ring bandwidth", Side("ring-bandwidth", 2000000)),
        beside_mpi("random-ring-latency", "Random ring latency",
                   Side("random-ring-latency", 8, "send")),
        beside_mpi("random-ring-bandwidth", "Random ring bandwidth",
                   Side("random-ring-bandwidth", 2000000)),
        beside_mpi("random-access", "RandomAccess", UPDATES, 1.5),
        Measure("random-access-ceiling", "The same work with no update sent, as a ceiling",
                replace(UPDATES, test="bare-random-access", method=""), UPDATES.in_mpi()),
        beside_mpi("random-access-cached", "RandomAccess on 1 MiB a rank, which stays in cache",
                   replace(UPDATES, size=MIB)),
        beside_mpi("ptrans", "PTRANS", Side("ptrans", 16000000)),
    ],
    "sweeps": [
        sweep("latency", "Latency", SWEEP, "send", 1),
        sweep("latency-echo", "Latency, echoing the data", COARSE, "send"),
        Measure("cliff", "Latency from one size to the next", LATENCY, None, Basis.STEP, at_most=2,
                sizes=SWEEP),
        sweep("bandwidth", "Bandwidth, as OSU measures it", SWEEP[1:], "send", 1),
        sweep("bandwidth-read", "Bandwidth, reading every byte", SWEEP[1:], "send", 1),
        sweep("bandwidth-two-way", "Two-way bandwidth", COARSE, "send"),
        sweep("rate", "Message rate", (0, *COARSE), "send"),
        sweep("rate-two-way", "Two-way message rate", (0, *COARSE), "send"),
        sweep("put-bandwidth", "Put bandwidth", COARSE, "registered", 1),
        sweep("get-bandwidth", "Get bandwidth", COARSE, "registered"),
        *(sweep(test, test.capitalize(), COARSE, "plain", 1 if test == "alltoall" else None)
          for test in ("allreduce", "broadcast", "allgather", "alltoall")),
    ],
    "network": [
        Measure("latency-ucx", "8-byte latency, beside UCX's own", LATENCY,
                replace(LATENCY, setting=UCX_SHARED).by(PERFTEST, OTHER_PERFTEST), at_least=1),
        beside_perftest("ucx-shm-latency", "ucx on shared memory: 8-byte latency",
                        replace(LATENCY, setting=UCX_SHARED)),
        beside_perftest("ucx-tcp-latency", "ucx on TCP: 8-byte latency",
                        replace(LATENCY, setting=UCX_TCP)),
        beside_perftest("ucx-shm-bandwidth", "ucx on shared memory: 1 MiB bandwidth",
                        Side("bandwidth", MIB, "", UCX_SHARED)),
        beside_perftest("ucx-tcp-bandwidth", "ucx on TCP: 1 MiB bandwidth",
                        Side("bandwidth", MIB, "", UCX_TCP)),
        Measure("mixed-routes", "shm latency with ucx active, beside shm alone",
                replace(LATENCY, setting=MIXED_ROUTES), replace(LATENCY, setting=THREE_RANKS),
                Basis.TIME, at_most=1.3),
    ],
    "tcp": [
        beside_mpi("tcp-latency", "TCP: 8-byte latency", replace(LATENCY, setting=TWO_HOSTS)),
        beside_mpi("tcp-rate", "TCP: 8-byte message rate", replace(RATE, setting=TWO_HOSTS)),
        Measure("hosts-batched", "TCP: AM_BATCH, beside MPI's single messages",
                replace(BATCHED, setting=TWO_HOSTS), replace(RATE, setting=TWO_HOSTS).in_mpi(),
                at_least=50),
        beside_mpi("tcp-batched", "TCP: AM_BATCH, beside a batching layer over MPI",
                   replace(BATCHED, setting=TWO_HOSTS)),
        beside_mpi("tcp-bandwidth", "TCP: 1 MiB bandwidth", Side("bandwidth", MIB, "", TWO_HOSTS),
                   1),
        tcp_sweep("sweep-tcp", "TCP: bandwidth", TWO_HOSTS, DOUBLING, (OPEN_MPI, MPICH), 1),
        tcp_sweep("sweep-tcp-ucx", "TCP: bandwidth, beside UCX's own", UCX_TCP, COARSE,
                  (PERFTEST,)),
    ],
    "wire": [
        crossings("sends", "Sixteen am_send_zc of 128 KiB and a reply", "sends", 128 * KIB, 2),
        crossings("send", "One am_send_zc of 32 KiB and a reply", "send", 32 * KIB, 2),
        crossings("send-large", "One am_send_zc of 1 MiB and a reply", "send", MIB, 2),
        crossings("notify", "am_put_notify of 1 MiB and a reply", "notify", MIB, 2),
        crossings("put", "Put of 1 MiB", "put", MIB, 2),
        crossings("get", "Get of 1 MiB", "get", MIB, 2),
        crossings("allreduce", "Allreduce of 256 KiB", "allreduce", 256 * KIB, 2),
        crossings("alltoall", "All-to-all of 128 KiB blocks", "alltoall", 128 * KIB, 1),
        crossings("broadcast", "Broadcast of 256 KiB", "broadcast", 256 * KIB, 1),
    ],
    "applications": [
        Measure("bfs", "BFS at scale 20", SEARCH, SEARCH.by(GRAPH500), at_least=20),
        Measure("bfs-gap", "BFS at scale 20, beside shared memory", SEARCH, SEARCH.by(GAP),
                at_least=1),
        Measure("bfs-top-down", "BFS at scale 20 with --top-down",
                replace(SEARCH, method="top-down"), SEARCH.by(GRAPH500), at_least=3),
        Measure("bfs-every-edge", "The same with a message for every cut edge",
                replace(SEARCH, method="every-edge"), SEARCH.by(GRAPH500)),
        limit("bfs-memory", "BFS peak memory at scale 22",
              replace(SEARCH, test="memory", size=22), 40),
        Measure("sssp", "SSSP at scale 20", PATHS, PATHS.by(GRAPH500), at_least=5),
        Measure("sssp-gap", "SSSP at scale 20, beside shared memory", PATHS, PATHS.by(GAP),
                at_least=1),
        Measure("fft", "FFT of 2^24 points", TRANSFORM, TRANSFORM.by(FFTW), at_least=1.2),
        Measure("fft-slow-link", "The same at 4 Gbit/s", SLOW_TRANSFORM, SLOW_TRANSFORM.by(FFTW),
                at_least=1.3),
        Measure("multiply", "Multiply at 4096, beside two threads", PRODUCT, PRODUCT.by(OPENBLAS),
                at_least=0.95),
        Measure("multiply-pdgemm", "Multiply at 4096, beside pdgemm", PRODUCT,
                PRODUCT.by(SCALAPACK), at_least=1),
        Measure("hidden-multiply", "Hidden on a slow link: multiply",
                Side("hidden", 0, "matmul", SLOW_LINK), None, Basis.VALUE, at_least=95),
        Measure("hidden-bfs", "Hidden on a slow link: top-down BFS",
                Side("hidden", 0, "bfs", SLOW_LINK), None, Basis.VALUE, at_least=60),
    ],
    "placement": [*placements("halo", "Halo exchange"), *placements("transpose", "Transpose")],
}
GROUPS["ofi"] = [
    Measure("ofi-latency", "ofi on TCP: 8-byte latency", replace(LATENCY, setting=OFI_TCP),
            replace(LATENCY, setting=OFI_TCP).by(PINGPONG), Basis.TIME, at_most=1.1),
    tcp_sweep("sweep-ofi", "ofi on TCP: bandwidth", OFI_TCP, (8, 4 * KIB, 64 * KIB, MIB, 4 * MIB),
              (OPEN_MPI,), 1),
    *(replace(measure, name=f"ofi-{measure.name}", title=f"ofi: {measure.title}", theirs=None,
              ours=replace(measure.ours, setting=OFI_WIRE)) for measure in GROUPS["wire"]),
]
MEASURES = {measure.name: measure for group in GROUPS.values() for measure in group}
QUICK = ["latency-ring", "latency", "rate", "batched", "batched-both", "notify-memcpy", "notify",
         "barrier", "allreduce", "fetch-add"]
