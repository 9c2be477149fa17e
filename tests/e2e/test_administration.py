"""How the command finds the administration socket, and who else can."""

import json
import os
import shutil
import socket
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.harness.daemon import COMMAND_SECONDS, run_program
from tests.harness.paths import BIN

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@pytest.fixture
def folder(monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """Anyone may write it. It is XDG_RUNTIME_DIR, and the clients' sockets are below it."""
    with tempfile.TemporaryDirectory(prefix="nnmux-") as name:
        Path(name).chmod(0o1777)
        monkeypatch.setenv("XDG_RUNTIME_DIR", name)
        monkeypatch.delenv("NNMUX_ADMIN_ADDRESS", raising=False)
        yield Path(name)


@contextmanager
def started(
    address: Path, *options: str | Path, user: int | None = None
) -> Iterator[tuple[subprocess.Popen[str], Path]]:
    """A daemon and its administration socket."""
    # Another user may be unable to reach the build folder.
    program = BIN / "nnmuxd" if user is None else shutil.copy(BIN / "nnmuxd", address.parents[1])
    command: list[str | Path] = [program, "--socket", address, "--threads", "1", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, user=user) as process:
        try:
            assert process.stderr is not None
            log = ""
            while "listening on" not in log:
                line = process.stderr.readline()
                assert line, log
                log += line
            yield process, Path(log.split("administration socket: ")[1].splitlines()[0])
        finally:
            process.terminate()


def administers(address: str | Path) -> bool:
    """Whether `nnmux status` gets the administrator's view."""
    result = run_program(address, BIN / "nnmux", "status", "--json")
    assert result.returncode == 0, result.stderr
    return any(client["tenant"] == "admin" for client in json.loads(result.stdout)["clients"])


def test_the_default_is_private_found_and_removed(folder: Path) -> None:
    address = folder / "clients" / "nnmux.sock"
    with started(address) as (_, admin):
        assert stat.S_IMODE(admin.stat().st_mode) == 0o600
        assert stat.S_IMODE(admin.parent.stat().st_mode) == 0o700
        assert list(address.parent.iterdir()) == [address]
        (folder / "link").symlink_to(address)
        for spelling in (address, f"unix:{address}", os.path.relpath(address), folder / "link"):
            assert administers(spelling)
        admin.parent.chmod(0o755)
        assert not administers(address)
    assert list(admin.parent.iterdir()) == []


def test_what_killed_daemons_leave_is_swept_up(folder: Path) -> None:
    with started(folder / "clients" / "lives") as (_, lives):
        alone = sorted(lives.parent.iterdir())
        for number in range(3):
            with started(folder / "clients" / str(number)) as (process, admin):
                process.kill()
            assert admin.exists()
            assert len(list(lives.parent.iterdir())) == 2 * len(alone)
        with started(folder / "clients" / "last"):
            pass
        assert sorted(lives.parent.iterdir()) == alone
        assert administers(folder / "clients" / "lives")


def test_a_stated_place_must_be_stated_to_the_command(
    folder: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    address = folder / "clients" / "nnmux.sock"
    with started(address, "--admin-socket", folder / "admin.sock") as (_, admin):
        assert admin == folder / "admin.sock"
        assert not administers(address)
        refused = run_program(address, BIN / "nnmux", "model", "reload")
        assert refused.returncode == 1
        assert "NNMUX_ADMIN_ADDRESS" in refused.stderr
        monkeypatch.setenv("NNMUX_ADMIN_ADDRESS", str(admin))
        assert administers(address)
    assert not admin.exists()


@needs_root
def test_root_administers_another_users_daemon(folder: Path) -> None:
    address = folder / "clients" / "nnmux.sock"
    with started(address, user=60001) as (_, admin):
        assert admin.parent == folder / "nnmux-admin-60001"
        assert administers(address)
        os.seteuid(60002)
        try:
            with socket.socket(socket.AF_UNIX) as stranger, pytest.raises(PermissionError):
                stranger.connect(str(admin))
        finally:
            os.seteuid(0)


@needs_root
def test_a_folder_that_another_user_made_is_passed_over(folder: Path) -> None:
    user = 100_000 + os.getpid()  # So that the folder it falls back on is this test's alone.
    planted = folder / f"nnmux-admin-{user}"
    planted.mkdir()
    planted.chmod(0o777)
    address = folder / "clients" / "nnmux.sock"
    with started(address, user=user) as (_, admin):
        assert list(planted.iterdir()) == []
        assert administers(address)
    admin.parent.rmdir()


def test_check_only_checks(folder: Path) -> None:
    def check(text: str) -> subprocess.CompletedProcess[str]:
        file = folder / "nnmux.toml"
        file.write_text(text)
        command: list[str | Path] = [BIN / "nnmuxd", "--config", file, "--check"]
        return subprocess.run(command, capture_output=True, text=True, timeout=COMMAND_SECONDS)

    assert check("socket = 'a'\ntenants.b.socket = 'b'").returncode == 0
    wrong = check("socket = 'a'\nsockets = 'b'")
    assert wrong.returncode == 1
    assert "nnmux.toml:2: unknown key 'sockets'" in wrong.stderr
    assert [path.name for path in folder.iterdir()] == ["nnmux.toml"]
