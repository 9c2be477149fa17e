"""A private nnmuxd."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.paths import BIN

# Generous, for sanitizer builds on a busy machine: these only bound a hang.
START_AND_STOP_SECONDS = 60
COMMAND_SECONDS = 300

Completed = subprocess.CompletedProcess[str]


def run_program(address: str | Path, *command: str | Path) -> Completed:
    """Runs a client program that is to find its daemon at `address`."""
    environment = os.environ | {"NNMUX_ADDRESS": str(address)}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=COMMAND_SECONDS
    )


@dataclass(frozen=True)
class Daemon:
    address: str
    pid: int

    def nnmux(self, *arguments: str | Path) -> Completed:
        return run_program(self.address, BIN / "nnmux", *arguments)


@contextmanager
def private_daemon(
    *options: str | Path,
    quiet: bool = False,
    socket: Path | None = None,
    program: Sequence[str | Path] = (BIN / "nnmuxd",),
) -> Iterator[Daemon]:
    """Raises at the end unless the daemon lived throughout and stopped cleanly on SIGTERM."""
    with tempfile.TemporaryDirectory(prefix="nnmux-") as folder:
        socket = socket or Path(folder) / "nnmux.sock"
        log = subprocess.DEVNULL if quiet else None
        # The compilation cache is not the user's, and lasts for as long as the build does.
        environment = os.environ | {"CACHE_DIRECTORY": str(BIN.parent / "test-cache")}
        command = [*program, "--socket", socket, *options]
        process = subprocess.Popen(command, stderr=log, env=environment)
        try:
            deadline = time.monotonic() + START_AND_STOP_SECONDS
            while not socket.exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"nnmuxd did not start; exit status {process.poll()}")
                time.sleep(0.002)
            yield Daemon(str(socket), process.pid)
            if process.poll() is not None:
                raise RuntimeError(f"nnmuxd died with status {process.returncode}")
            process.terminate()
            if process.wait(START_AND_STOP_SECONDS) != 0:
                raise RuntimeError(f"nnmuxd stopped with status {process.returncode}")
        finally:
            process.kill()
            process.wait()
