"""A client in bubblewrap, which is given only what the CDI file gives a container."""

import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from tests.deploy.support import DEPLOY, ask, program, running
from tests.harness.paths import BIN
from tests.harness.remote_daemon import remote_daemon

NAMESPACES = ("user", "pid", "ipc", "net", "mnt")


def container(socket_folder: Path) -> list[str | Path]:
    """No devices, capabilities, /proc or /tmp: only the programs and that folder."""
    command: list[str | Path] = [program("bwrap"), "--unshare-all", "--unshare-user"]
    command += ["--uid", "1000", "--cap-drop", "ALL", "--die-with-parent", "--clearenv"]
    for folder in ("/usr", "/bin", "/lib", "/lib64", BIN.parent.resolve()):
        command += ["--ro-bind-try", folder, folder]
    (device,) = yaml.safe_load((DEPLOY / "nnmux.cdi.yaml").read_text())["devices"]
    (mount,) = device["containerEdits"]["mounts"]
    assert "ro" in mount["options"]
    command += ["--ro-bind", socket_folder, mount["containerPath"]]
    for variable in device["containerEdits"]["env"]:
        command += ["--setenv", *variable.split("=")]
    trial = subprocess.run([*command, "/bin/true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"needs namespaces: {trial.stderr.strip()}")
    return command


def innermost(pid: int) -> int:
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return innermost(int(children[0])) if children else pid


def mapped_inodes(pid: int) -> set[str]:
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "memfd:" in line}


def test_shared_memory_from_one_folder_and_across_a_restart(tmp_path: Path, models: Path) -> None:
    (tmp_path / "run").mkdir()
    client_program = BIN.parent.resolve() / "tests" / "prompted_client"
    with ExitStack() as stack:
        client = None
        for number, ending in enumerate((signal.SIGTERM, signal.SIGKILL, signal.SIGTERM), 1):
            with remote_daemon(tmp_path, "--models", models) as daemon:
                client = client or stack.enter_context(
                    running(*container(daemon.socket.parent), client_program, "negate")
                )
                answer, inode = ask(client, str(number)).split(maxsplit=1)
                assert answer == str(-number), inode
                assert inode in mapped_inodes(daemon.process.pid)
                inside = innermost(client.pid)
                for kind in NAMESPACES:
                    assert os.readlink(f"/proc/{inside}/ns/{kind}") != os.readlink(
                        f"/proc/self/ns/{kind}"
                    )
                assert "CapEff:\t0000000000000000" in Path(f"/proc/{inside}/status").read_text()
                daemon.process.send_signal(ending)
                daemon.process.wait()
