"""Caps on a process's memory and time, under which a refusal must come."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MIB = 1 << 20
# Threads' stacks count as data, though little of them is touched.
_ADDRESS_SPACE = 512 * MIB
_CPU_SECONDS = 10


def _bytes(pid: int, field: str) -> int:
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) << 10


def _cpu_seconds(pid: int) -> int:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) // os.sysconf("SC_CLK_TCK")


def _keeps_freed_memory(pid: int) -> bool:
    """As AddressSanitizer does."""
    return bool(re.search(r"lib(clang_rt\.)?asan", Path(f"/proc/{pid}/maps").read_text()))


@contextmanager
def capped(pid: int, resident: int = 64 * MIB) -> Iterator[None]:
    """Fails if the process grows by more than `resident`. The kernel stops a runaway early."""
    caps = {
        resource.RLIMIT_DATA: _bytes(pid, "VmData") + resident + _ADDRESS_SPACE,
        resource.RLIMIT_CPU: _cpu_seconds(pid) + _CPU_SECONDS,
    }
    before = {kind: resource.prlimit(pid, kind) for kind in caps}
    for kind, cap in caps.items():
        resource.prlimit(pid, kind, (cap, before[kind][1]))
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from here.
    start = _bytes(pid, "VmHWM")
    try:
        yield
        if not _keeps_freed_memory(pid):
            assert _bytes(pid, "VmHWM") - start < resident
    finally:
        for kind, limits in before.items():
            resource.prlimit(pid, kind, limits)
