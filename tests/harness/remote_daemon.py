"""A private nnmuxd that listens on TCP, and whose log and signals are the test's."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.daemon import COMMAND_SECONDS, START_AND_STOP_SECONDS, Completed
from tests.harness.paths import BIN


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + START_AND_STOP_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.01)


def client_environment(**variables: str | Path) -> dict[str, str]:
    """This process's, with NNMUX_NAME set for each `name` and no other of those variables."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith("NNMUX_")}
    return kept | {f"NNMUX_{key.upper()}": str(value) for key, value in variables.items()}


def run_client(*command: str | Path, **variables: str | Path) -> Completed:
    return subprocess.run(
        command,
        env=client_environment(**variables),
        capture_output=True,
        text=True,
        timeout=COMMAND_SECONDS,
    )


@dataclass(frozen=True)
class RemoteDaemon:
    process: subprocess.Popen[bytes]
    folder: Path

    @property
    def socket(self) -> Path:
        return self.folder / "run" / "nnmux.sock"

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def address_of(self, protocol: str) -> str:
        found = re.search(rf"serving {protocol} on (\S+)", self.log)
        assert found, self.log
        return found[1]

    @property
    def address(self) -> str:
        return self.address_of("gRPC")

    def reload(self) -> None:
        before = self.log.count("reload")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count("reload") > before, "the reload")


@contextmanager
def remote_daemon(
    folder: Path, *options: str | Path, prefix: Sequence[str] = ()
) -> Iterator[RemoteDaemon]:
    """Raises at the end unless the daemon stops cleanly, or the test has sent it SIGKILL."""
    folder.mkdir(exist_ok=True)
    command = [*prefix, BIN / "nnmuxd", "--socket", folder / "run" / "nnmux.sock", *options]
    environment = os.environ | {"CACHE_DIRECTORY": str(BIN.parent / "test-cache")}
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen(command, stderr=log, env=environment)
    daemon = RemoteDaemon(process, folder)
    try:
        wait_until(lambda: "listening on" in daemon.log or process.poll() is not None, "nnmuxd")
        assert process.poll() is None, daemon.log
        yield daemon
        process.terminate()
        assert process.wait(START_AND_STOP_SECONDS) in (0, -signal.SIGKILL), daemon.log
    finally:
        process.kill()
        process.wait()
