"""Three daemons, each in a network namespace, and clients and HAProxy in a fourth."""

import itertools
import json
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import pytest

from tests.deploy.stock_client import CALLS_IN_FLIGHT
from tests.deploy.support import DEPLOY, Host, ask, network, program, running
from tests.e2e.support import assert_failed, succeeded
from tests.harness.credentials import SERVER_NAME, Authority, write_token
from tests.harness.daemon import COMMAND_SECONDS
from tests.harness.paths import BIN
from tests.harness.remote_daemon import (
    RemoteDaemon,
    client_environment,
    remote_daemon,
    run_client,
    wait_until,
)

CONFIG = """
models.folder = "models"
cpu.threads = 1
tenants.cluster.token_file = "token"
[remote]
certificate = "proxy.crt"
key = "proxy.crt.key"
drain_delay = "3s"
"""
EACH_CALL, EACH_CONNECTION = "localhost:8001", "localhost:8002"


def requests_of(daemon: RemoteDaemon) -> int:
    admin = daemon.folder / "admin.sock"
    status = succeeded(run_client(BIN / "nnmux", "status", "--json", admin_address=admin))
    return sum(int(device["runs"]) for device in json.loads(status)["devices"])


def await_work(*daemons: RemoteDaemon) -> None:
    for daemon in daemons:
        enough = requests_of(daemon) + 20
        wait_until(lambda: requests_of(daemon) >= enough, "requests")  # noqa: B023


@dataclass(frozen=True)
class Cluster:
    folder: Path
    hub: Host
    daemons: list[RemoteDaemon]
    credentials: dict[str, str | Path]

    @contextmanager
    def client(self, address: str, *command: str | Path) -> Iterator[Popen[str]]:
        environment = client_environment(address=address, **self.credentials)
        with running(*self.hub.enter, *command, env=environment, cwd=DEPLOY.parent) as process:
            yield process

    @contextmanager
    def haproxy(self) -> Iterator[None]:
        environment = {f"NODE{n}": each.address for n, each in enumerate(self.daemons, 1)}
        environment |= {"TLS": str(self.folder), "NAME": SERVER_NAME}
        command = [*self.hub.enter, program("haproxy"), "-db", "-f", str(DEPLOY / "haproxy.cfg")]
        with running(*command, env=client_environment() | environment):
            probe = [*self.hub.enter, str(BIN / "nnmux"), "status"]
            wait_until(
                lambda: (
                    run_client(*probe, address=EACH_CONNECTION, **self.credentials).returncode == 0
                ),
                "HAProxy",
            )
            yield


@pytest.fixture
def cluster(tmp_path: Path, models: Path) -> Iterator[Cluster]:
    authority = Authority.create(tmp_path / "ca")
    authority.issue_for_daemon(tmp_path / "proxy")[1].rename(tmp_path / "proxy.crt.key")
    token = write_token(tmp_path / "token")
    (tmp_path / "nnmux.toml").write_text(CONFIG)
    with network(3) as (hub, nodes), ExitStack() as stack:
        daemons = []
        for node in nodes:
            folder = tmp_path / node.ip
            options: list[str | Path] = [
                "--config",
                tmp_path / "nnmux.toml",
                "--listen",
                f"{node.ip}:8001",
            ]
            options += ["--admin-socket", folder / "admin.sock"]
            daemons.append(stack.enter_context(remote_daemon(folder, *options, prefix=node.enter)))
        credentials: dict[str, str | Path] = {
            "token": token,
            "tls_ca": authority.certificate,
            "tls_name": SERVER_NAME,
        }
        yield Cluster(tmp_path, hub, daemons, credentials)
        for daemon in daemons:
            daemon.process.kill()


def end(daemon: RemoteDaemon, ending: signal.Signals) -> None:
    daemon.process.send_signal(ending)
    assert daemon.process.wait(COMMAND_SECONDS) == (0 if ending == signal.SIGTERM else -ending)


def test_tls_from_another_namespace(cluster: Cluster, models: Path) -> None:
    command = [*cluster.hub.enter, str(BIN / "nnmux"), "bench", str(models / "negate.onnx")]
    command += ["--seconds", "0.05"]
    right = cluster.credentials | {"address": cluster.daemons[0].address}
    succeeded(run_client(*command, **right))
    assert_failed(run_client(*command, **right | {"token": ""}), 1, "needs a bearer token")
    assert_failed(run_client(*command, **right | {"token": "0" * 32}), 1, "no tenant's")


@pytest.mark.parametrize(
    ("ending", "most_retried"), [(signal.SIGTERM, 0), (signal.SIGKILL, CALLS_IN_FLIGHT)]
)
def test_a_stock_client_behind_haproxy(
    cluster: Cluster, ending: signal.Signals, most_retried: int
) -> None:
    first, *others = cluster.daemons
    with (
        cluster.haproxy(),
        cluster.client(EACH_CALL, sys.executable, "-m", "tests.deploy.stock_client") as client,
    ):
        await_work(*cluster.daemons)
        end(first, ending)
        await_work(*others)
        report = json.loads(client.communicate(timeout=COMMAND_SECONDS)[0])
    print(report)
    assert len(report["retried"]) <= most_retried


@pytest.mark.parametrize("route", ["list", EACH_CALL, EACH_CONNECTION])
def test_the_library_loses_no_run(cluster: Cluster, route: str) -> None:
    everyone = ",".join(daemon.address for daemon in cluster.daemons)
    prompted = BIN.parent.resolve() / "tests" / "prompted_client"
    with (
        cluster.haproxy(),
        cluster.client(everyone if route == "list" else route, prompted, "negate") as client,
        ThreadPoolExecutor(1) as thread,
    ):
        stop = threading.Event()

        def keep_running() -> None:
            for number in itertools.count(1):
                answer = ask(client, str(number % 1000 + 1))
                assert answer.split()[0] == str(-(number % 1000 + 1)), answer
                if stop.is_set():
                    return

        runs = thread.submit(keep_running)
        try:
            left = list(cluster.daemons)
            if route != EACH_CONNECTION:
                await_work(*left)
            for ending in (signal.SIGTERM, signal.SIGKILL):
                end(left.pop(left.index(a_busy_one(left))), ending)
            await_work(*left)
        finally:
            stop.set()
            runs.result()


def a_busy_one(daemons: list[RemoteDaemon]) -> RemoteDaemon:
    before = [requests_of(daemon) for daemon in daemons]

    def busy() -> list[RemoteDaemon]:
        return [each for each, old in zip(daemons, before, strict=True) if requests_of(each) > old]

    wait_until(busy, "requests")
    return busy()[0]


def test_an_uploaded_model_moves_to_another_node(cluster: Cluster, models: Path) -> None:
    everyone = ",".join(daemon.address for daemon in cluster.daemons)
    command = [BIN.resolve() / "nnmux", "bench", models / "negate.onnx", "--seconds", "600"]
    with cluster.client(everyone, *map(str, command)) as client:
        left = list(cluster.daemons)
        for ending in (signal.SIGTERM, signal.SIGKILL):
            home = left.pop(left.index(a_busy_one(left)))
            await_work(home)
            assert [requests_of(other) for other in left] == [0] * len(left)
            end(home, ending)
        await_work(*left)
        assert client.poll() is None
