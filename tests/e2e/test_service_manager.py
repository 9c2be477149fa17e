"""The daemon's side of systemd's protocols. tests/vm tries them with the real one."""

import os
import signal
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.e2e.support import succeeded
from tests.harness.daemon import START_AND_STOP_SECONDS, Daemon, private_daemon, run_program
from tests.harness.paths import BIN


def listener(address: str | Path, kind: int = socket.SOCK_STREAM) -> socket.socket:
    server = socket.socket(socket.AF_UNIX, kind)
    server.settimeout(START_AND_STOP_SECONDS)
    server.bind(str(address))
    if kind != socket.SOCK_DGRAM:
        server.listen()
    return server


@contextmanager
def activated(
    sockets: dict[str, socket.socket], *options: str | Path, **variables: str
) -> Iterator[subprocess.Popen[str]]:
    """A daemon that inherits `sockets`, by name, and logs as it would to the journal."""
    with ExitStack() as stack:
        fds = [stack.enter_context(server).fileno() for server in sockets.values()]
        park = " ".join(f"{100 + index}<&{fd}" for index, fd in enumerate(fds))
        place = " ".join(f"{3 + index}<&{100 + index}-" for index in range(len(fds)))
        script = f"""
            export LISTEN_PID=$$ JOURNAL_STREAM=$(stat -Lc %d:%i /dev/stderr)
            exec {park} {place} "$@"
        """
        variables |= {"LISTEN_FDS": str(len(fds)), "LISTEN_FDNAMES": ":".join(sockets)}
        process = subprocess.Popen(
            ["bash", "-c", script, "bash", BIN / "nnmuxd", *options],
            env=os.environ | variables,
            pass_fds=fds,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        yield process


def test_life_of_a_service(tmp_path: Path) -> None:
    clients, admin, config = tmp_path / "clients", tmp_path / "admin", tmp_path / "nnmux.toml"
    config.write_text("")
    sockets = {"admin": listener(admin), "any": listener(clients)}
    variables = {"NOTIFY_SOCKET": str(tmp_path / "notify"), "WATCHDOG_USEC": "400000"}
    with (
        listener(tmp_path / "notify", socket.SOCK_DGRAM) as manager,
        activated(sockets, "--config", config, **variables) as process,
    ):

        def news() -> str:
            return next(
                m for m in iter(lambda: manager.recv(4096), b"") if b"WATCH" not in m
            ).decode()

        assert news().startswith(f"READY=1\nSTATUS=listening on {clients}")
        assert [manager.recv(4096) for _ in range(3)] == [b"WATCHDOG=1"] * 3
        succeeded(Daemon(str(clients), process.pid).nnmux("status"))
        for address, granted in [(admin, True), (clients, False)]:
            command = [
                "env",
                f"NNMUX_ADMIN_ADDRESS={address}",
                str(BIN / "nnmux"),
                "model",
                "suspend",
            ]
            refusal = run_program(clients, *command, "absent").stderr
            assert ("administrat" not in refusal) == granted, refusal

        for text, outcome in [("wrong = 1", "reload failed"), ("", "reloaded")]:
            config.write_text(text)
            process.send_signal(signal.SIGHUP)
            assert news().startswith("RELOADING=1\n")
            assert news().startswith(f"READY=1\nSTATUS={outcome}")

        process.terminate()
        assert news() == "STOPPING=1"
        log = process.communicate(timeout=START_AND_STOP_SECONDS)[1]
        assert process.returncode == 0
    assert "<3>reload failed" in log and "<6>reloaded" in log
    assert clients.is_socket() and admin.is_socket()


@pytest.mark.parametrize("fault", ["abstract", "packets", "network", "two"])
def test_wrong_sockets_are_refused(tmp_path: Path, fault: str) -> None:
    sockets = {
        "abstract": lambda: {"a": listener(f"\0{tmp_path.name}-{os.getpid()}")},
        "packets": lambda: {"a": listener(tmp_path / "a", socket.SOCK_SEQPACKET)},
        "network": lambda: {"a": socket.create_server(("127.0.0.1", 0))},
        "two": lambda: {"a": listener(tmp_path / "a"), "b": listener(tmp_path / "b")},
    }
    with activated(sockets[fault]()) as process:
        log = process.communicate(timeout=START_AND_STOP_SECONDS)[1]
    assert process.returncode == 1
    assert log.startswith("<3>") and "systemd passed" in log


@pytest.mark.parametrize(
    ("given", "used"),
    [(None, "glibc.malloc.tcache_max=256"), ("glibc.malloc.top_pad=0", "glibc.malloc.top_pad=0")],
)
def test_sets_up_its_heap_under_the_same_pid_and_name(monkeypatch, given, used):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    if given:
        monkeypatch.setenv("GLIBC_TUNABLES", given)
    with private_daemon() as daemon:
        process = Path(f"/proc/{daemon.pid}")
        assert (process / "comm").read_text() == "nnmuxd\n"
        assert f"GLIBC_TUNABLES={used}".encode() in (process / "environ").read_bytes().split(b"\0")
