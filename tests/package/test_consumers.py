"""Projects outside the checkout build against nnmux, and run a model in the packaged daemon."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.e2e.support import succeeded
from tests.harness.daemon import Daemon, private_daemon, run_program
from tests.harness.packages import publish_working_tree
from tests.harness.paths import ROOT, SHAPES

LIBRARIES = "usr/lib/x86_64-linux-gnu"


@pytest.fixture
def daemon(root: Path) -> Iterator[Daemon]:
    with private_daemon(program=[root / "usr/bin/nnmuxd"]) as running:
        yield running


@pytest.fixture
def project(tmp_path: Path) -> Path:
    folder = tmp_path / "project"
    shutil.copytree(Path(__file__).with_name("consumer"), folder)
    for name in ("classify.c", "classify.cc"):
        shutil.copy(ROOT / "examples" / name, folder)
    return folder


def call(folder: Path, *command: str | Path) -> str:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=3600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def classify(daemon: Daemon, program: Path) -> str:
    return succeeded(run_program(daemon.address, program, SHAPES / "shapes.onnx")).split()[0]


def build_and_run(daemon: Daemon, project: Path, *options: str) -> None:
    call(project, "cmake", "-B", "build", "-G", "Ninja", *options)
    call(project, "ninja", "-C", "build", f"-j{len(os.sched_getaffinity(0))}")
    assert classify(daemon, project / "build/classify_c") == "circle"
    assert classify(daemon, project / "build/classify_cc") == "square"


def test_find_package(daemon: Daemon, root: Path, project: Path) -> None:
    build_and_run(daemon, project, f"-DCMAKE_PREFIX_PATH={root}/usr")
    assert str(ROOT) not in (project / "build/build.ninja").read_text()


def test_pkg_config(daemon: Daemon, root: Path, project: Path) -> None:
    where = [f"PKG_CONFIG_SYSROOT_DIR={root}", f"PKG_CONFIG_LIBDIR={root / LIBRARIES}/pkgconfig"]
    flags = call(project, "env", *where, "pkg-config", "--cflags", "--libs", "nnmux").split()
    call(project, "cc", "classify.c", *flags, f"-Wl,-rpath,{root / LIBRARIES}")
    assert classify(daemon, project / "a.out") == "circle"


def test_clone(daemon: Daemon, project: Path, tmp_path: Path) -> None:
    options = [
        f"-DNNMUX_URL={publish_working_tree(tmp_path)}",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
    ]
    build_and_run(daemon, project, *options)

    entries = json.loads((project / "build/compile_commands.json").read_text())
    own = [entry["command"] for entry in entries if Path(entry["file"]).parent == project]
    flags = {word[:2] for command in own for word in command.split() if word.startswith("-")}
    assert flags == {"-I", "-c", "-o"}
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (project / "build/CMakeCache.txt").read_text()
    built = project / "build/_deps/nnmux-build"
    folders = {file.relative_to(built).parts[0] for file in built.rglob("*.o")}
    assert folders == {"base", "client", "proto", "shm"}
