"""What the benchmarks need to know about the machine and its processes."""

import ctypes
import os
import platform
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from tests.harness.paths import BIN

# Other work hurts a peer's spinning threads most, and so would flatter nnmux.
QUIET_CORES = 0.2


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


def mebibytes(pids: Iterable[int], *fields: str) -> float:
    """The sum of these fields of the processes' smaps_rollup."""
    texts = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    return sum(int(t.split(f"\n{field}:")[1].split()[0]) for t in texts for field in fields) / 1024


def peak_multiply_adds() -> float:
    """A second, in float32 on one core."""
    return float(subprocess.check_output([BIN / "peak"]))


def int8_products_saturate() -> bool:
    """Without VNNI, x86 runtimes add pairs of byte products in 16 bits."""
    return platform.machine() == "x86_64" and "vnni" not in Path("/proc/cpuinfo").read_text()


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores; "
        f"ONNX Runtime {version('onnxruntime')}, LiteRT {version('ai-edge-litert')}"
    )
