"""A daemon with two tenants and a named model, for the tests of what it shows."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tests.e2e.support import succeeded, write_model
from tests.harness.daemon import START_AND_STOP_SECONDS, Daemon, private_daemon
from tests.harness.paths import BIN

RELU = "g (float[1] x) => (float[1] y) { y = Relu(x) }"
FEEDS = {"x": np.ones(1, np.float32)}
ENDLESS = """g (float[1] x) => (float[1] y) {
    trips = Constant<value = int64 {9000000000000000000}>()
    y = Loop(trips, , x) <body = b (int64 i, bool go, float[1] a) => (bool on, float[1] z) {
        on = Identity(go)
        z = Neg(a)
    }>
}"""
# Quotes, a line break, a backslash and a terminal escape, within a process name's 15 bytes.
HOSTILE = 'a"b\n\\\x1b[2J'
HOSTILE_SHOWN = 'a"b\\x0a\\\\x1b[2J'


@dataclass(frozen=True)
class Monitored:
    """Each member reaches the same daemon by another socket."""

    admin: Daemon
    alice: Daemon
    bob: Daemon
    folder: Path

    def model(self, name: str, graph: str) -> Path:
        return write_model(self.folder / name, graph)


@contextmanager
def monitored(folder: Path, settings: str = "") -> Iterator[Monitored]:
    (folder / "models").mkdir()
    write_model(folder / "models/relu.onnx", RELU)
    (folder / "nnmux.toml").write_text(
        f"""
        [tenants.alice]
        socket = "{folder}/a"
        [tenants.bob]
        socket = "{folder}/b"
        {settings}
        """
    )
    options = ("--threads", "1", "--models", folder / "models", "--config", folder / "nnmux.toml")
    with private_daemon(*options) as daemon:
        alice, bob = (Daemon(str(folder / name), daemon.pid) for name in "ab")
        wait_for(lambda: (folder / "a").exists() and (folder / "b").exists())
        yield Monitored(daemon, alice, bob, folder)


def wait_for(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + START_AND_STOP_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def report(daemon: Daemon, *command: str | Path) -> Any:
    return json.loads(succeeded(daemon.nnmux(*command, "--json")))


def row(rows: list[Any], **fields: object) -> Any:
    """The one row that has these fields."""
    (found,) = [each for each in rows if fields.items() <= each.items()]
    return found


@contextmanager
def running(daemon: Daemon, *command: str | Path, name: str = "nnmux") -> Iterator[int]:
    """Runs the command under a process name, and gives its pid once it has had device time."""
    program = Path(daemon.address).parent / "programs" / name
    program.parent.mkdir(exist_ok=True)
    if not program.exists():
        program.symlink_to(BIN / "nnmux")
    environment = os.environ | {"NNMUX_ADDRESS": daemon.address}
    with subprocess.Popen([program, *command], env=environment) as process:

        def has_run() -> bool:
            clients = report(daemon, "status")["clients"]
            return any(each["pid"] == process.pid and each["device_us"] for each in clients)

        try:
            wait_for(has_run)
            yield process.pid
        finally:
            process.kill()
