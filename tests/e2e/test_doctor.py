"""`nnmux doctor`, with a sound daemon and with each fault."""

import grp
import json
import os
import pwd
import shutil
import socket
import struct
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from tests.e2e.support import succeeded
from tests.harness.daemon import COMMAND_SECONDS, Daemon, private_daemon, run_program
from tests.harness.paths import BIN, LIBRARY

Finding = dict[str, Any]
FAILED_PRECONDITION = 9

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@pytest.fixture
def folder() -> Iterator[Path]:
    """Anyone may enter it."""
    with tempfile.TemporaryDirectory(prefix="nnmux-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def examine(address: str | Path, user: str | None = None) -> list[Finding]:
    """Also checks what holds for every report. `user` runs it with no group but an unused one."""
    with tempfile.TemporaryDirectory(prefix="nnmux-") as copies:
        # Another user may be unable to reach the build folder.
        Path(copies).chmod(0o755)
        shutil.copy(LIBRARY, Path(copies) / "libnnmux.so.0")
        identity: dict[str, Any] = {"user": user, "group": 60001, "extra_groups": []}
        result = subprocess.run(
            [shutil.copy(BIN / "nnmux", copies), "doctor", "--json"],
            env=os.environ | {"NNMUX_ADDRESS": str(address), "LD_LIBRARY_PATH": copies},
            capture_output=True,
            timeout=COMMAND_SECONDS,
            **(identity if user else {}),
        )
    report = json.loads(result.stdout)
    findings: list[Finding] = report["checks"]
    faults = [finding for finding in findings if finding["verdict"] == "fault"]
    assert (report["faults"], result.returncode) == (len(faults), int(bool(faults)))
    assert all(fault["fix"] for fault in faults)
    assert sum(finding["check"] == "devices" for finding in findings) == 4
    return findings


def assert_fault(findings: list[Finding], check: str, detail: str, fix: str) -> None:
    (fault,) = (finding for finding in findings if finding["verdict"] == "fault")
    assert fault["check"] == check
    assert detail in fault["detail"]
    assert fix in fault["fix"]


@contextmanager
def impostor(path: Path, answer: bytes) -> Iterator[None]:
    """Listens at `path`, and gives this answer to the first greeting."""

    def serve() -> None:
        greeted = False
        while not greeted:
            with listener.accept()[0] as connection:
                if greeted := bool(connection.recv(16)):
                    connection.sendall(answer)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=serve, daemon=True).start()
        yield


def test_a_sound_daemon_has_no_fault(daemon: Daemon) -> None:
    findings = examine(daemon.address)
    verdicts = {finding["check"]: finding["verdict"] for finding in findings}
    assert "fault" not in [finding["verdict"] for finding in findings]
    assert [verdicts[check] for check in ("socket", "version", "run", "realtime")] == ["ok"] * 4

    status = json.loads(succeeded(daemon.nnmux("status", "--json")))
    (used,) = (entry["name"] for entry in status["allocators"] if entry["state"] == "used")
    details = {finding["check"]: finding["detail"] for finding in findings}
    assert details[f"allocator {used}"].startswith("used")
    assert verdicts["allocators"] == ("note" if used == "memfd" else "ok")
    assert "right answer" in succeeded(daemon.nnmux("doctor"))


def test_addresses_with_no_daemon(folder: Path) -> None:
    assert_fault(examine(folder / "absent"), "socket", "does not exist", "nnmuxd --socket")
    assert_fault(examine(folder), "socket", "is not a socket", "NNMUX_ADDRESS")
    assert_fault(examine("example:http"), "socket", "network address", "NNMUX_ADDRESS")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(folder / "stale"))
    assert_fault(examine(f"unix:{folder}/stale"), "socket", "nothing listens", "nnmuxd --socket")


def test_the_report_for_people_escapes_the_address(folder: Path) -> None:
    result = run_program(folder / "\x1b[2J", BIN / "nnmux", "doctor")
    assert (result.returncode, result.stderr) == (1, "nnmux: found 1 fault\n")
    first, second, *_ = result.stdout.splitlines()
    assert first.startswith("FAULT  socket") and "\\x1b[2J" in first
    assert second.lstrip().startswith("fix: ")
    assert "\x1b" not in result.stdout


def test_listeners_that_are_not_this_daemon(folder: Path) -> None:
    with impostor(folder / "web", b"HTTP/1.1 400 Bad Request\r\n\r\n"):
        assert_fault(examine(folder / "web"), "socket", "is not nnmuxd", "NNMUX_ADDRESS")
    refusal = struct.pack("=iIQ496s", FAILED_PRECONDITION, 0, 0, b"the daemon speaks 99")
    with impostor(folder / "newer", refusal):
        assert_fault(examine(folder / "newer"), "socket", "speaks 99", "one release")


@needs_root
def test_permissions(folder: Path) -> None:
    address = folder / "nnmux.sock"
    with private_daemon(socket=address):
        findings = examine(address, "nobody")
        assert "fault" not in [finding["verdict"] for finding in findings]
        assert any("may not ask for priority realtime" in each["detail"] for each in findings)

        address.chmod(0o660)
        assert_fault(examine(address, "nobody"), "socket", "root:root with mode 0660", "owner")
        os.chown(address, 0, grp.getgrnam("video").gr_gid)
        assert_fault(examine(address, "nobody"), "socket", "not in", "adduser nobody video")
        os.chown(address, 0, 60002)
        assert_fault(examine(address, "nobody"), "socket", "not in", "--group-add 60002")
        os.chown(address, 0, pwd.getpwnam("nobody").pw_gid)
        assert_fault(examine(address, "nobody"), "socket", "login began before", "log in again")
        folder.chmod(0o700)
        assert_fault(examine(address, "nobody"), "socket", f"'{folder}' belongs to root", "owner")


def test_a_limit_that_stops_runs_is_a_fault(folder: Path) -> None:
    config = folder / "nnmux.toml"
    config.write_text('limits.mapped_memory = "16 B"\n')
    with private_daemon("--config", config) as daemon:
        faults = {each["check"]: each for each in examine(daemon.address) if each["fix"]}
    assert "raise that limit" in faults["run"]["fix"]


@pytest.mark.parametrize(
    ("setting", "verdict", "detail"),
    [
        ("", "ok", "right answer; sandbox: "),
        ("workers.sandbox = 'none'", "note", "sandbox: none"),
        ("backends.cpu-worker.enabled = false", "note", "absent: "),
        ("backends.cpu-worker.init_timeout = '1 ms'", "fault", ""),
    ],
)
def test_backends(folder: Path, setting: str, verdict: str, detail: str) -> None:
    config = folder / "nnmux.toml"
    config.write_text(f"{setting}\nbackends.opencl.enabled = false\n")
    with private_daemon("--config", config) as daemon:
        (found,) = (f for f in examine(daemon.address) if f["check"] == "backend cpu-worker")
    assert found["verdict"] == verdict, found
    assert detail in found["detail"]
