"""Workers behind a real daemon. tests/workers has each kind of fault, and the sandbox."""

import json
import os
import select
import signal
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import pytest

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.paths import BIN

RELU = "relu (float[4] x) => (float[4] y) { y = Relu(x) }"


def backend(daemon: Daemon, name: str) -> dict[str, Any]:
    rows = json.loads(succeeded(daemon.nnmux("status", "--json")))["backends"]
    return dict(next(row for row in rows if row["name"] == name))


def children(daemon: Daemon) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            if f"\nPPid:\t{daemon.pid}\n" in status.read_text():
                found.append(int(status.parent.name))
        except OSError:  # It has just ended.
            continue
    return found


@pytest.fixture
def with_faulty(tmp_path: Path) -> Iterator[Daemon]:
    config = tmp_path / "nnmux.toml"
    config.write_text(f"workers.module_folders = ['{BIN.parent / 'tests' / 'modules'}']")
    with private_daemon("--config", config, quiet=True) as running:
        yield running


def test_a_worker_starts_only_when_used_and_its_time_is_counted(
    daemon: Daemon, tmp_path: Path
) -> None:
    model = write_model(tmp_path / "relu.onnx", RELU)
    succeeded(daemon.nnmux("bench", model, "--device", "cpu", "--seconds", "0.1"))
    assert (backend(daemon, "cpu-worker")["state"], children(daemon)) == ("untried", [])

    succeeded(daemon.nnmux("bench", model, "--device", "cpu-worker", "--seconds", "0.1"))
    row = backend(daemon, "cpu-worker")
    assert (row["state"], row["workers"], row["restarts"]) == ("ready", 1, 0)
    assert row["sandbox"] in ("landlock", "namespace")
    devices = json.loads(succeeded(daemon.nnmux("status", "--json")))["devices"]
    assert [device["name"] for device in devices] == ["cpu", "cpu-worker"]
    assert devices[1]["runs"] > 0 and devices[1]["device_us"] > 0


def test_a_crashing_model_is_quarantined_and_others_see_no_error(
    with_faulty: Daemon, tmp_path: Path
) -> None:
    relu = write_model(tmp_path / "relu.onnx", RELU)
    killer = tmp_path / "killer.onnx"
    text = """<ir_version: 8, opset_import: ["": 17, "test": 1]>
              killer (float[1] x) => (float[1] y) { y = test.Act<run = "crash">(x) }"""
    onnx.save(onnx.parser.parse_model(text), killer)
    np.save(tmp_path / "x.npy", np.array([-1], np.float32))
    run = ("run", killer, "--device", "faulty", "--input", tmp_path / "x.npy")

    with ThreadPoolExecutor() as pool:
        bystanders = [
            pool.submit(with_faulty.nnmux, "bench", relu, "--device", device, "--seconds", "2")
            for device in ("cpu", "cpu-worker")
        ]
        for _ in range(3):
            assert_failed(with_faulty.nnmux(*run), 1, "backend 'faulty'", "SIGSEGV")
        assert_failed(with_faulty.nnmux(*run), 1, "quarantined")
        for bystander in bystanders:
            succeeded(bystander.result())
    assert backend(with_faulty, "faulty")["restarts"] == 3


def test_even_a_stopped_worker_dies_with_the_daemon(tmp_path: Path) -> None:
    model = write_model(tmp_path / "relu.onnx", RELU)
    with pytest.raises(RuntimeError, match="status -9"), private_daemon() as daemon:
        succeeded(daemon.nnmux("bench", model, "--device", "cpu-worker", "--seconds", "0.1"))
        (worker,) = map(os.pidfd_open, children(daemon))
        signal.pidfd_send_signal(worker, signal.SIGSTOP)
        os.kill(daemon.pid, signal.SIGKILL)
        assert select.select([worker], [], [], 20)[0]
        os.close(worker)
