"""nnmux status and nnmux top."""

import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.monitored import (
    ENDLESS,
    FEEDS,
    HOSTILE,
    HOSTILE_SHOWN,
    RELU,
    Monitored,
    monitored,
    report,
    row,
    running,
    wait_for,
)
from tests.e2e.support import assert_failed, succeeded
from tests.harness import libnnmux
from tests.harness.daemon import COMMAND_SECONDS, Daemon
from tests.harness.paths import BIN

LEAVE_SCREEN = b"\x1b[?1049l"


@pytest.fixture
def shared(tmp_path: Path) -> Iterator[Monitored]:
    with monitored(tmp_path) as daemons:
        yield daemons


def test_a_shared_model_tells_one_tenant_nothing_of_another(shared: Monitored) -> None:
    with (
        libnnmux.load(shared.alice.address, shared.model("hers.onnx", RELU)) as hers,
        libnnmux.load(shared.bob.address, shared.model("his.onnx", RELU)) as his,
    ):
        for model in (hers, hers, hers, his):
            model.infer(FEEDS)
        succeeded(shared.bob.nnmux("run", "relu", "--fill", "x=1"))
        everything, own = report(shared.admin, "status"), report(shared.alice, "status")

    assert everything["only_tenant"] is None
    assert row(everything["models"], named=False, clients=2)["runs"] == 4
    assert row(everything["models"], label="relu")["runs"] == 1
    assert row(everything["tenants"], name="bob")["runs"] == 2
    assert row(everything["clients"], pid=os.getpid(), tenant="alice")["runs"] == 3
    assert row(everything["devices"], name="cpu")["classes"]["normal"]["runs"] == 5

    assert own["only_tenant"] == "alice"
    assert row(own["models"], label="hers.onnx", clients=1)["runs"] == 3
    assert row(own["models"], label="relu")["runs"] == 0
    assert row(own["devices"], reserved=None)["runs"] == 3
    assert "bob" not in json.dumps(own)
    assert "his.onnx" not in json.dumps(own)


def test_errors_and_misses_outlast_their_clients(shared: Monitored) -> None:
    graph = "g (float[1] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }"
    with (
        libnnmux.load(shared.alice.address, shared.model("gather.onnx", graph)) as model,
        pytest.raises(libnnmux.Error),
    ):
        model.infer(FEEDS | {"i": np.array([5])})
    endless = shared.model("endless.onnx", ENDLESS)
    late = shared.alice.nnmux("run", endless, "--fill", "x=1", "--deadline", "20")
    assert_failed(late, 1, "deadline")
    tenant = row(report(shared.admin, "status")["tenants"], name="alice")
    assert (tenant["runs"], tenant["errors"], tenant["misses"], tenant["drops"]) == (2, 1, 1, 0)
    assert tenant["wait_us"] + tenant["busy_us"] >= 20_000


def test_a_suspended_model_has_nothing_resident(shared: Monitored) -> None:
    succeeded(shared.alice.nnmux("run", "relu", "--fill", "x=1"))
    assert not row(report(shared.admin, "status")["models"], label="relu")["suspended"]
    succeeded(shared.admin.nnmux("model", "suspend", "relu"))
    row(report(shared.admin, "status")["models"], suspended=True, resident_bytes=0, runs=1)
    assert "suspended" in succeeded(shared.admin.nnmux("top", "--interval", "0.01"))


def test_a_run_that_has_not_ended_shows_as_busy(shared: Monitored) -> None:
    endless = shared.model("endless.onnx", ENDLESS)
    with running(shared.bob, "run", endless, "--fill", "x=1") as pid:
        top = report(shared.admin, "top", "--interval", "0.5")
        hidden = report(shared.alice, "top", "--interval", "0.01")
    for table, key in (
        ("clients", {"pid": pid}),
        ("models", {"label": "endless.onnx"}),
        ("tenants", {"name": "bob"}),
        ("devices", {"name": "cpu"}),
    ):
        found = row(top[table], runs=0, queued=0, running=1, **key)
        assert found["interval"]["busy"] > 0
        assert found["interval"]["run_us"] is None
        assert found["oldest_us"] >= top["interval_us"]
    row(hidden["devices"], device_us=0, running=0)


def test_rates_are_those_of_the_last_interval(shared: Monitored) -> None:
    with running(shared.alice, "bench", "relu", "--seconds", "600") as pid:
        lines = succeeded(shared.admin.nnmux("top", "--json", "--count", "2", "--interval", "0.5"))
    first, second = map(json.loads, lines.splitlines())
    before, after = row(first["clients"], pid=pid), row(second["clients"], pid=pid)
    runs = after["runs"] - before["runs"]
    interval = after["interval"]
    assert interval["runs_per_second"] == pytest.approx(1e6 * runs / second["interval_us"])
    assert interval["wait_us"] == pytest.approx((after["wait_us"] - before["wait_us"]) / runs)
    assert interval["run_us"] == pytest.approx((after["busy_us"] - before["busy_us"]) / runs)


def test_a_stream_reserves_a_share_with_or_without_fifo(tmp_path: Path) -> None:
    with monitored(tmp_path, "[cpu]\nrealtime_priority = 0") as shared:
        row(report(shared.admin, "status")["devices"], reserved=0, fifo=False)
        stream = ("--priority", "realtime", "--rate", "10", "--seconds", "600")
        with running(shared.admin, "bench", "relu", *stream) as pid:
            wait_for(lambda: report(shared.admin, "status")["devices"][0]["reserved"] > 0)
            status = report(shared.admin, "status")
    assert row(status["clients"], pid=pid)["class"] == "realtime"
    assert status["devices"][0]["classes"]["realtime"]["device_us"] > 0


def test_names_stay_text(shared: Monitored) -> None:
    endless = shared.model(HOSTILE, ENDLESS)
    with running(shared.alice, "run", endless, "--fill", "x=1", name=HOSTILE) as pid:
        status = report(shared.admin, "status")
        row(status["clients"], pid=pid, process=HOSTILE_SHOWN, model=HOSTILE_SHOWN)
        for command in (
            ("status",),
            ("top", "--interval", "0.01"),
            ("trace", "--seconds", "0.1", "-o", shared.folder / "trace.json"),
        ):
            text = succeeded(shared.admin.nnmux(*command))
            assert text.count(HOSTILE_SHOWN) >= 2
            assert "\x1b" not in text


class Terminal:
    """nnmux top on a pseudo-terminal."""

    def __init__(self, process: subprocess.Popen[bytes], master: int, slave: int) -> None:
        self.process, self.master, self.slave = process, master, slave

    def read_until(self, text: bytes) -> bytes:
        seen = b""
        while text not in seen:
            assert select.select([self.master], [], [], 30)[0], seen
            seen += os.read(self.master, 65536)
        return seen

    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self.slave)[3] & termios.ECHO)


def resize(terminal: int, rows: int, columns: int) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


@contextmanager
def top_in_terminal(daemon: Daemon, rows: int, columns: int) -> Iterator[Terminal]:
    master, slave = pty.openpty()
    resize(master, rows, columns)
    environment = {"NNMUX_ADDRESS": daemon.address, "TERM": "xterm"}
    # A shell starts background jobs, such as this test, with SIGINT ignored.
    command = ("/usr/bin/env", "--default-signal", BIN / "nnmux", "top", "--interval", "600")
    with subprocess.Popen(command, env=environment, stdin=slave, stdout=slave) as process:
        try:
            yield Terminal(process, master, slave)
        finally:
            process.kill()
            os.close(master)
            os.close(slave)


@pytest.mark.parametrize("ending", ["q", signal.SIGINT, signal.SIGTERM])
def test_the_terminal_is_restored(daemon: Daemon, ending: str | signal.Signals) -> None:
    with top_in_terminal(daemon, 24, 80) as terminal:
        terminal.read_until(b"NAME")
        assert not terminal.echoes()
        if isinstance(ending, str):
            os.write(terminal.master, ending.encode())
        else:
            terminal.process.send_signal(ending)
        terminal.read_until(LEAVE_SCREEN)
        assert (terminal.process.wait(COMMAND_SECONDS) == 0) == (ending == "q")
        assert terminal.echoes()


def test_it_fits_the_terminal_and_follows_its_size(shared: Monitored) -> None:
    path = shared.model("small.onnx", RELU)
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(libnnmux.load(shared.alice.address, path))
        terminal = stack.enter_context(top_in_terminal(shared.admin, 14, 50))
        small = terminal.read_until(b"small.onnx")
        assert b"more" in small
        assert b"WAIT" in small
        assert b"PID" not in small
        resize(terminal.master, 50, 200)
        terminal.process.send_signal(signal.SIGWINCH)
        assert b"more" not in terminal.read_until(b"STATE")
        os.write(terminal.master, b"q")
        wait_for(terminal.echoes)


@pytest.mark.parametrize("value", ["0", "nan", "-1", "1e9"])
def test_a_bad_interval_is_wrong_usage(daemon: Daemon, value: str) -> None:
    assert_failed(daemon.nnmux("top", f"--interval={value}"), 2, "--interval")
