"""The manual's C, C++ and Python, each run after the lines that it takes for granted."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import example, in_language
from tests.harness.daemon import COMMAND_SECONDS
from tests.harness.paths import LIBRARY, ROOT
from tests.harness.remote_daemon import client_environment

HERE = Path(__file__).parent
PYTHON = in_language("python")
PYTHON_CONTEXT = """
import itertools, numpy as np, nnmux
class camera:
    frames = itertools.count(3, -1)
    def read_into(image): return next(camera.frames)
audio = np.ones((3, 1, 576), np.float32)
"""


def run(command, checkout, daemon):
    environment = client_environment(address=daemon.address)
    environment["PYTHONPATH"] = str(ROOT / "build" / "python")
    result = subprocess.run(
        command,
        cwd=checkout,
        env=environment,
        capture_output=True,
        text=True,
        timeout=COMMAND_SECONDS,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize(
    ("language", "context", "compiler"),
    [("c", "context.c", ["cc", "-std=c99"]), ("cpp", "context.cc", ["c++", "-std=c++17"])],
)
def test_compiled(language, context, compiler, checkout, daemon):
    examples = in_language(language)
    (checkout / "examples.inc").write_text(
        "".join(
            f'BEGIN("{name}")\n{re.sub("#include.*", "", text)}END\n'
            for name, text in examples.items()
        )
    )
    library = [f"-L{LIBRARY.parent}", "-lnnmux", f"-Wl,-rpath,{LIBRARY.parent}"]
    flags = ["-Werror", "-I.", "-Iclient/include"]
    run([*compiler, HERE / context, *flags, *library], checkout, daemon)
    assert run(["./a.out"], checkout, daemon).split() == list(examples)


@pytest.mark.parametrize(
    ("name", "before", "check"),
    [
        ("README-1", "", "ort is nnmux"),
        ("python-1", "", "scores.shape == (1, 4)"),
        ("python-2", "session = nnmux.InferenceSession('model.onnx')", "(boxes == 1).all()"),
        ("python-3", "session = nnmux.InferenceSession('listener.onnx')", "speech == 1"),
    ],
)
def test_python(name, before, check, checkout, daemon):
    pytest.importorskip("nnmux", reason="needs python3-dev and pybind11-dev at build time")
    text = PYTHON[name].replace("640, 640", "224, 224")
    script = f"{PYTHON_CONTEXT}{before}\n{text}print(bool({check}))"
    assert run([sys.executable, "-c", script], checkout, daemon) == "True\n"


def test_no_python_is_left_out():
    assert set(PYTHON) == {"README-1", "daemon-1", "python-1", "python-2", "python-3"}


def test_stock_grpc(checkout, daemon):
    # Debian's protoc stands in for grpcio-tools, which is the same generator.
    options = example("daemon", "grpc_tools").partition("grpc_tools.protoc")[2].split()
    plugin = f"--plugin=protoc-gen-grpc_python={shutil.which('grpc_python_plugin')}"
    run(["protoc", plugin, *options], checkout, daemon)
    text = PYTHON["daemon-1"].replace("/run/nnmux/nnmux.sock", daemon.address)
    assert run([sys.executable, "-c", f"{text}print(scores.sum())"], checkout, daemon) == "1000.0\n"
