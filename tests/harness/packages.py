"""The Debian packages that `./run package` has built."""

import subprocess
from pathlib import Path

from tests.harness.paths import ROOT

NAMES = ["nnmux", "libnnmux0", "libnnmux-dev", "nnstreamer-nnmux"]


def package(name: str, architecture: str = "amd64") -> Path:
    found = list((ROOT / "build" / "packages").glob(f"{name}_*_{architecture}.deb"))
    assert found, f"run: ./run package {architecture}"
    return found[0]


def dependencies(architecture: str = "amd64") -> list[str]:
    """The names of the other packages that ours depend on."""
    names = set()
    for name in NAMES:
        command = ["dpkg-deb", "--field", str(package(name, architecture)), "Depends"]
        names |= {
            item.split()[0] for item in subprocess.check_output(command, text=True).split(",")
        }
    return sorted(names - set(NAMES))


def unpack(folder: Path, architecture: str = "amd64") -> None:
    for name in NAMES:
        subprocess.run(["dpkg-deb", "--extract", package(name, architecture), folder], check=True)


def publish_working_tree(folder: Path) -> str:
    """The URL of a new repository there, so that what is tested is not just the last commit."""
    origin = folder / "nnmux.git"
    git = ["git", f"--git-dir={origin}", "--work-tree=.", "-c", "user.name=a", "-c", "user.email=a"]
    for command in (
        ["git", "init", "--quiet", "--bare", "--initial-branch=main", str(origin)],
        [*git, "add", "--all"],
        [*git, "commit", "--quiet", "--no-gpg-sign", "--no-verify", "--message=All"],
    ):
        subprocess.run(command, cwd=ROOT, check=True)
    return origin.as_uri()
