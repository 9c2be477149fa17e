"""The metrics, as Prometheus's own Python library reads them."""

import http.client
import os
import re
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tests.e2e.monitored import FEEDS, HOSTILE, HOSTILE_SHOWN, RELU, Monitored, monitored, wait_for
from tests.e2e.support import succeeded
from tests.harness import libnnmux
from tests.harness.daemon import COMMAND_SECONDS, Daemon, run_program
from tests.harness.paths import BIN, ROOT

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@pytest.fixture
def port() -> int:
    return free_port()


@pytest.fixture
def shared(tmp_path: Path, port: int) -> Iterator[Monitored]:
    with monitored(tmp_path, f'[metrics]\nlisten = "{LOOPBACK}:{port}"') as daemons:
        yield daemons


def parse(text: str) -> list[Sample]:
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def metrics(daemon: Daemon) -> list[Sample]:
    return parse(succeeded(daemon.nnmux("metrics")))


def total(samples: list[Sample], name: str, **labels: str) -> float:
    values = [
        sample.value
        for sample in samples
        if sample.name == f"nnmux_{name}" and labels.items() <= sample.labels.items()
    ]
    assert values, (name, labels)
    return sum(values)


def ask(port: int, method: str = "GET", path: str = "/metrics", **headers: str) -> tuple[int, str]:
    with closing(http.client.HTTPConnection(LOOPBACK, port, COMMAND_SECONDS)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()


def listening_ports(pid: int) -> set[int]:
    """Of TCP sockets, from the kernel's tables."""
    held = set()
    for fd in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(os.readlink(fd))
    tables = "".join(path.read_text() for path in Path(f"/proc/{pid}/net").glob("tcp*"))
    rows = [line.split() for line in tables.splitlines()]
    return {int(row[1][-4:], 16) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in held}


def test_counts_outlast_clients_and_labels_are_not_theirs(shared: Monitored) -> None:
    for index in range(3):
        path = shared.model(f"secret{index}.onnx", RELU.replace("g ", f"g{index} "))
        with libnnmux.load(shared.alice.address, path) as model:
            model.infer(FEEDS)
            model.infer(FEEDS)
            assert total(metrics(shared.admin), "memory_bytes", tenant="alice", kind="models") > 0
    succeeded(shared.bob.nnmux("run", "relu", "--fill", "x=1"))

    text = succeeded(shared.admin.nnmux("metrics"))
    assert "secret" not in text
    samples = parse(text)
    assert total(samples, "requests_total") == 7
    assert total(samples, "requests_total", tenant="alice", model="(uploaded)", outcome="ok") == 6
    assert total(samples, "requests_total", tenant="bob", model="relu", device="cpu") == 1
    assert total(samples, "device_seconds_total", tenant="alice") > 0
    assert total(samples, "model_loads_total", outcome="ok") == 4
    assert total(samples, "clients", tenant="admin") >= 1
    sums = {}
    for part in ("queue", "compute", "duration"):
        name = f"request_{part}_seconds"
        assert total(samples, f"{name}_count") == total(samples, f"{name}_bucket", le="+Inf") == 7
        sums[part] = total(samples, f"{name}_sum")
    assert sums["queue"] + sums["compute"] == pytest.approx(sums["duration"])


def test_a_tenant_gets_only_its_own(shared: Monitored) -> None:
    for daemon in (shared.alice, shared.bob, shared.bob):
        succeeded(daemon.nnmux("run", "relu", "--fill", "x=1"))
    samples = metrics(shared.alice)
    assert total(samples, "requests_total") == total(samples, "request_queue_seconds_count") == 1
    assert {sample.labels.get("tenant", "alice") for sample in samples} == {"alice"}
    assert not [sample for sample in samples if sample.name.startswith("nnmux_model")]


def test_reloads_suspensions_and_odd_names(shared: Monitored) -> None:
    shared.model(f"models/{HOSTILE}.onnx", RELU)
    wait_for(lambda: shared.alice.nnmux("run", HOSTILE, "--fill", "x=1").returncode == 0)
    assert total(metrics(shared.admin), "requests_total", model=HOSTILE_SHOWN) == 1

    succeeded(shared.alice.nnmux("run", "relu", "--fill", "x=1"))
    shared.model("models/relu.onnx", RELU.replace("Relu", "Abs"))
    wait_for(lambda: total(metrics(shared.admin), "model_reloads_total", outcome="ok") == 1)
    succeeded(shared.admin.nnmux("model", "suspend", "relu"))
    assert total(metrics(shared.admin), "models", state="suspended") == 1
    succeeded(shared.alice.nnmux("run", "relu", "--fill", "x=1"))
    samples = metrics(shared.admin)
    assert total(samples, "model_suspensions_total") == total(samples, "model_wakes_total") == 1
    assert total(samples, "requests_total", model="relu") == 2


def test_every_metric_is_documented(shared: Monitored) -> None:
    succeeded(shared.alice.nnmux("run", "relu", "--fill", "x=1"))
    given = re.findall(r"^# TYPE (\w+)", succeeded(shared.admin.nnmux("metrics")), re.MULTILINE)
    section = (ROOT / "docs/monitoring.md").read_text().split("\n## Metrics")[1]
    assert set(given) == set(re.findall(r"`(nnmux_\w+)`", section))


def test_no_port_is_open_by_default(daemon: Daemon) -> None:
    assert not listening_ports(daemon.pid)


def test_http(shared: Monitored, port: int) -> None:
    succeeded(shared.bob.nnmux("run", "relu", "--fill", "x=1"))
    status, text = ask(port, Range="bytes=0-,0-,0-")
    assert status == 200
    assert total(parse(text), "requests_total", tenant="bob") == 1
    assert ask(port, path="/") == (404, "")
    assert ask(port, "POST") == (405, "")


def test_slow_and_large_requests_are_cut_off(shared: Monitored, port: int) -> None:
    with ExitStack() as stack:
        silent, large, dripping = (
            stack.enter_context(socket.create_connection((LOOPBACK, port), COMMAND_SECONDS))
            for _ in range(3)
        )
        assert ask(port)[0] == 200
        with pytest.raises(ConnectionError):
            large.sendall(b"GET /metrics HTTP/1.1\r\n" + b"A: b\r\n" * 10_000_000)
        with pytest.raises(ConnectionError):
            for _ in range(600):
                dripping.sendall(b"G")
                time.sleep(0.1)
        assert silent.recv(1) == b""
    assert ask(port)[0] == 200


def test_a_reload_moves_and_closes_the_port(shared: Monitored, port: int) -> None:
    config = shared.folder / "nnmux.toml"
    original, moved = config.read_text(), free_port()
    for text, ports in (
        (original.replace(f":{port}", f":{moved}"), {moved}),
        (original.split("[metrics]")[0], set()),
        (original, {port}),
    ):
        config.write_text(text)
        os.kill(shared.admin.pid, signal.SIGHUP)
        wait_for(lambda: listening_ports(shared.admin.pid) == ports)  # noqa: B023
    assert ask(port)[0] == 200


def test_a_port_in_use_stops_the_start(shared: Monitored, port: int) -> None:
    config = shared.folder / "second.toml"
    config.write_text(f'[metrics]\nlisten = "{LOOPBACK}:{port}"')
    address = shared.folder / "second"
    result = run_program(address, BIN / "nnmuxd", "--socket", address, "--config", config)
    assert result.returncode == 1
    assert f"cannot serve metrics on '{LOOPBACK}:{port}'" in result.stderr
