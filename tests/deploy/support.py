"""Programs, and a private network of namespaces that touches none of the machine's."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
# Where `./run test deploy` puts the programs that Debian lacks.
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnmux/deploy/bin"


def program(name: str) -> str:
    """Skips the test on a machine that lacks it."""
    path = shutil.which(name, path=f"{TOOLS}:{os.environ['PATH']}:/usr/sbin")
    if path is None:
        pytest.skip(f"needs {name}; ./run test deploy installs it")
    return path


@contextmanager
def running(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[str]]:
    """A process with pipes for its input and output, which is killed at the end."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(process: subprocess.Popen[str], line: str) -> str:
    assert process.stdin and process.stdout
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


@dataclass(frozen=True)
class Host:
    """A network namespace."""

    pid: int
    ip: str

    @property
    def enter(self) -> list[str]:
        """Put it before a command to run that here."""
        return ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]

    def configure(self, *commands: str) -> None:
        script = "\n".join(commands) + "\n"
        subprocess.run(
            [*self.enter, program("ip"), "-batch", "-"], input=script, text=True, check=True
        )


@contextmanager
def _host(unshare: Sequence[str], ip: str) -> Iterator[Host]:
    with running(*unshare, "--net", "sh", "-c", "echo ready && exec cat") as holder:
        assert holder.stdout
        if holder.stdout.readline() != "ready\n":
            pytest.skip("needs user and network namespaces")
        host = Host(holder.pid, ip)
        host.configure("link set lo up")
        yield host


@contextmanager
def network(count: int) -> Iterator[tuple[Host, list[Host]]]:
    """A hub, and `count` nodes that each have a link to it."""
    with ExitStack() as stack:
        hub = stack.enter_context(_host(["unshare", "--user", "--map-root-user"], "127.0.0.1"))
        nodes = []
        for index in range(count):
            node = stack.enter_context(_host([*hub.enter, "unshare"], f"10.77.{index}.2"))
            hub.configure(
                f"link add node{index} type veth peer name hub netns {node.pid}",
                f"address add 10.77.{index}.1/24 dev node{index}",
                f"link set node{index} up",
            )
            node.configure(f"address add {node.ip}/24 dev hub", "link set hub up")
            nodes.append(node)
        yield hub, nodes
