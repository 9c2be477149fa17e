"""Times nnmux against ONNX Runtime and LiteRT linked into this process.

docs/performance.md explains the method. A ratio above 1 means that nnmux is faster.
"""

import argparse
import ctypes
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.download_models import WRITERS, download
from tests.harness.paths import BIN, DOWNLOADS, MODELS, find_file
from tests.harness.peers import bound_peer, peer_name
from tests.harness.real_models import FEEDS

ROUNDS = 5
# Of each turn, the share that is not timed: it refills the caches and wakes the threads.
WARM_UP = 0.2
LEAST_CALLS_PER_TURN = 3
# Other work hurts a peer's spinning threads most, and so would flatter nnmux.
QUIET_CORES = 0.2


@dataclass(frozen=True)
class Medians:
    """Milliseconds a call."""

    nnmux: float
    peer: float

    @property
    def ratio(self) -> float:
        return self.peer / self.nnmux


def cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def others_cpu_seconds() -> float:
    """What the machine has spent on anything but this process and its ended children."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


@contextmanager
def warn_of_other_work() -> Iterator[None]:
    """All children must have ended by the end."""
    start, before = time.monotonic(), others_cpu_seconds()
    yield
    others = (others_cpu_seconds() - before) / (time.monotonic() - start)
    if others > QUIET_CORES:
        print(f"\nOther processes kept {others:.1f} cores busy, so do not rely on these figures.")


def wait_until_idle(pids: Sequence[int]) -> None:
    """Lets the spinning threads of the processes that just ran go to sleep."""
    window = 0.02
    for _ in range(250):
        before = sum(map(cpu_seconds, pids))
        time.sleep(window)
        if sum(map(cpu_seconds, pids)) - before < window / 20:
            return
    raise RuntimeError("threads are still busy five seconds after their last call")


def take_turn(call: Callable[[], object], seconds: float) -> list[int]:
    """Calls back to back and returns the nanoseconds of each call after the warm-up."""
    now = time.perf_counter_ns
    start = now()
    while now() < start + WARM_UP * seconds * 1e9:
        call()
    end = start + int(seconds * 1e9)
    times: list[int] = []
    after = 0
    while after < end or len(times) < LEAST_CALLS_PER_TURN:
        before = now()
        code = call()
        after = now()
        if isinstance(code, int):
            libnnmux.check(code)
        times.append(after - before)
    return times


def measure(daemon: Daemon, path: Path, threads: int, seconds: float) -> Medians:
    feeds = FEEDS[path.name]()
    with (
        libnnmux.load(daemon.address, path) as model,
        model.bound(feeds) as ours,
        bound_peer(path, feeds, threads) as theirs,
    ):
        calls = (ours, theirs)
        times: tuple[list[int], list[int]] = ([], [])
        for round_number in range(ROUNDS):
            for side in (round_number % 2, 1 - round_number % 2):
                wait_until_idle([os.getpid(), daemon.pid])
                times[side].extend(take_turn(calls[side], seconds / ROUNDS))
    return Medians(*(statistics.median(side) / 1e6 for side in times))


def figure(milliseconds: float) -> str:
    return f"{milliseconds:.{4 if milliseconds < 0.1 else 3 if milliseconds < 10 else 1}f}"


def print_table(rows: list[list[str]], markdown: bool) -> None:
    """The first two columns are text, and the others numbers."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if markdown:
        rule = ["-" * (width - 1) + ("-" if i < 2 else ":") for i, width in enumerate(widths)]
        rows = [rows[0], rule, *rows[1:]]
    for row in rows:
        cells = [c.ljust(widths[i]) if i < 2 else c.rjust(widths[i]) for i, c in enumerate(row)]
        print(f"| {' | '.join(cells)} |" if markdown else "  ".join(cells), flush=True)


def tabulate(paths: list[Path], results: dict[int, list[Medians]]) -> list[list[str]]:
    rows = [["model", "peer"], *([path.stem, peer_name(path)] for path in paths)]
    rows.append([f"geometric mean of {len(paths)}", ""])
    for threads, column in results.items():
        rows[0] += [f"{threads} thread{'s' * (threads > 1)}: nnmux ms", "peer ms", "ratio"]
        for row, medians in zip(rows[1:-1], column, strict=True):
            row += [figure(medians.nnmux), figure(medians.peer), f"{medians.ratio:.2f}x"]
        rows[-1] += ["", "", f"{statistics.geometric_mean(m.ratio for m in column):.2f}x"]
    return rows


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores; "
        f"ONNX Runtime {version('onnxruntime')}, LiteRT {version('ai-edge-litert')}"
    )


def find_models(names: list[str]) -> list[Path]:
    """Downloads what can be, and names what is missing."""
    if any(name in WRITERS and find_file(name) is None for name in names):
        try:
            download(DOWNLOADS)
        except Exception as error:  # The hub's client has many, with no common base.
            print(f"could not download the large models: {error}", file=sys.stderr)
    if missing := [name for name in names if find_file(name) is None]:
        print(f"Left out, as they are not in {MODELS}: {', '.join(missing)}.")
        print("docs/performance.md says where to get them.\n")
    return [path for name in names if (path := find_file(name))]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "--models", nargs="+", metavar="PART", help="only those with a PART in their file names"
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument(
        "--seconds", type=float, default=2, help="for each side of each comparison (default: 2)"
    )
    parser.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    options = parser.parse_args()
    for part in options.models or []:
        if not any(part in name for name in FEEDS):
            parser.error(f"no model has {part!r} in its name; there are {', '.join(FEEDS)}")
    if min(options.threads) < 1 or not options.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    return options


def main() -> int:
    options = parse_options()
    paths = find_models([n for n in FEEDS if any(part in n for part in options.models or [""])])
    results: dict[int, list[Medians]] = {threads: [] for threads in options.threads}
    with warn_of_other_work():
        for threads, column in results.items():
            with private_daemon("--threads", str(threads), quiet=True) as daemon:
                for path in paths:
                    column.append(measure(daemon, path, threads, options.seconds))
                    print(f"  {path.stem}, {threads}: {column[-1].ratio:.2f}x", file=sys.stderr)
        if paths:
            print(f"\n{describe_machine()}\n")
            print_table(tabulate(paths, results), options.markdown)
    if options.models:
        return 0 if paths else 1
    print(flush=True)
    return subprocess.run([BIN / "round_trip"]).returncode


if __name__ == "__main__":
    sys.exit(main())
