"""nnmux trace."""

import json
import os
import signal
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from tests.e2e.monitored import ENDLESS, Monitored, monitored, report, row, running, wait_for
from tests.e2e.support import assert_failed, succeeded
from tests.harness.daemon import Completed, Daemon


@pytest.fixture
def shared(tmp_path: Path) -> Iterator[Monitored]:
    with monitored(tmp_path) as daemons:
        yield daemons


@contextmanager
def contention(shared: Monitored) -> Iterator[None]:
    """Two runs without end on one core, so that each keeps waiting for the other."""
    hers, his = (shared.model(name, ENDLESS) for name in ("hers.onnx", "his.onnx"))
    with (
        running(shared.alice, "run", hers, "--fill", "x=1", name="camera"),
        running(shared.bob, "run", his, "--fill", "x=1", name="indexer"),
    ):
        yield


def slices(path: Path, category: str) -> list[Any]:
    """Also checks that each track's slices nest, without which Perfetto leaves some out."""
    events = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
    open_ends: dict[int, list[float]] = defaultdict(list)
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        ends = open_ends[event["tid"]]
        while ends and ends[-1] <= event["ts"]:
            ends.pop()
        ends.append(event["ts"] + event["dur"])
        assert ends[-1] == min(ends), event
    return [event for event in events if event["cat"] == category]


def test_it_shows_who_delayed_whom(shared: Monitored) -> None:
    path = shared.folder / "trace.json"
    with contention(shared):
        summary = report(shared.admin, "trace", "--seconds", "1", "-o", path)
        printed = succeeded(shared.admin.nnmux("trace", "-o", "/dev/null", "--seconds", "1"))
    assert (summary["duration_us"], summary["overflowed"], summary["requests"]) == (1e6, False, 2)
    hers = row(summary["worst"], model="hers.onnx", outcome="unfinished")
    his = row(summary["worst"], model="his.onnx", outcome="unfinished")
    assert hers["wait_us"] + hers["run_us"] == 1e6
    row(hers["delayed_by"], client=his["client"], tenant="bob", share=1, device_us=his["run_us"])

    blame = f"{his['client']}: his.onnx"
    assert blame.startswith("indexer #")
    assert f"wait for {blame}" in {wait["name"] for wait in slices(path, "wait")}
    held = [each["dur"] for each in slices(path, "device") if each["name"] == blame]
    assert sum(held) == his["run_us"]
    assert f"{blame} 100%" in printed


def test_a_tenant_sees_others_only_as_other(shared: Monitored) -> None:
    path = shared.folder / "trace.json"
    with contention(shared):
        (hers,) = report(shared.alice, "trace", "--seconds", "1", "-o", path)["worst"]
    row(hers["delayed_by"], client="other", share=1)
    assert "wait for other" in {wait["name"] for wait in slices(path, "wait")}
    for secret in ("bob", "indexer", "his.onnx"):
        assert secret not in path.read_text()


def test_a_miss_is_marked(shared: Monitored) -> None:
    path, endless = shared.folder / "trace.json", shared.model("late.onnx", ENDLESS)
    with ThreadPoolExecutor() as pool:
        tracing = pool.submit(report, shared.admin, "trace", "--seconds", "3", "-o", path)
        while not tracing.done():
            shared.alice.nnmux("run", endless, "--fill", "x=1", "--deadline", "10")
    assert tracing.result()["misses"] > 0
    assert "MISSED late.onnx (deadline_exceeded)" in {r["name"] for r in slices(path, "request")}


def test_a_full_recording_ends_early_and_says_so(shared: Monitored) -> None:
    path = shared.folder / "trace.json"
    with running(shared.alice, "bench", "relu", "--seconds", "600"):
        printed = succeeded(shared.admin.nnmux("trace", "--seconds", "60", "-o", path))
    assert "overflowed" in printed
    assert 60_000 < len(slices(path, "request")) < 70_000
    assert path.stat().st_size < 50e6


def test_no_tenant_keeps_the_administrator_from_tracing(shared: Monitored) -> None:
    def trace(daemon: Daemon, seconds: str) -> Completed:
        return daemon.nnmux("trace", "--seconds", seconds, "-o", "/dev/null")

    with ThreadPoolExecutor() as pool:
        both = [pool.submit(trace, daemon, "60") for daemon in (shared.alice, shared.bob)]
        (refused,), (recording,) = wait(both, return_when=FIRST_COMPLETED)
        assert_failed(refused.result(), 1, "another trace")
        succeeded(trace(shared.admin, "0.01"))
        # A caller that dies gives the recorder back.
        clients = report(shared.admin, "status")["clients"]
        tenant = ("alice", "bob")[both.index(recording)]
        os.kill(row(clients, tenant=tenant)["pid"], signal.SIGKILL)
    wait_for(lambda: trace(shared.bob, "0.01").returncode == 0)


def test_mistakes(daemon: Daemon, tmp_path: Path) -> None:
    assert_failed(daemon.nnmux("trace"), 2, "--output")
    assert_failed(daemon.nnmux("trace", "--seconds", "61", "-o", tmp_path / "t"), 2, "--seconds")
    missing = tmp_path / "no/trace.json"
    assert_failed(daemon.nnmux("trace", "--seconds", "0.01", "-o", missing), 1, missing)
