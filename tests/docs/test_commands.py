"""The manual's shell sessions, on sockets and ports of their own."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from tests.docs.pages import example
from tests.e2e.support import real_file, require_backend
from tests.harness.daemon import COMMAND_SECONDS
from tests.harness.paths import BIN, SHAPES
from tests.harness.remote_daemon import client_environment

# A pause lasts for as long as the daemon needs to start, and the user is the administrator already.
SHELL = """set -e
trap 'jobs -p | xargs -r kill; wait' EXIT
sleep() { until [ -S "$PWD/nnmux.sock" ]; do kill -0 $!; command sleep 0.01; done; }
sudo() { "$@"; }
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def paste(checkout):
    """Runs lines in one shell, and gives what they print."""
    address = str(checkout / "nnmux.sock")
    own = {"/tmp/nnmux.sock": address, "0.0.0.0": "127.0.0.1", "box.example": "localhost"}
    own |= {f":{port}": f":{free_port()}" for port in (8000, 8001)}
    environment = client_environment(address=address) | {
        "PATH": f"{BIN}:{os.environ['PATH']}",
        "CACHE_DIRECTORY": str(BIN.parent / "test-cache"),
        "no_proxy": "*",
    }

    def run(*parts):
        script = "\n".join(parts)
        for printed, used in own.items():
            script = script.replace(printed, used)
        result = subprocess.run(
            ["bash", "-c", SHELL + script],
            cwd=checkout,
            env=environment,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def start(options=""):
    return f"nnmuxd --socket $NNMUX_ADDRESS {options} & sleep 1"


def without(word, lines):
    return "\n".join(line for line in lines.splitlines() if word not in line)


def test_readme(paste):
    printed = paste(example("README", "export NNMUX_ADDRESS"))
    assert printed.splitlines()[0].endswith("triangle")
    assert "RUNS/S" in printed


def test_run_prints_what_is_shown(paste):
    command, output = example("command", "$ nnmux run").removeprefix("$ ").split("\n", 1)
    assert paste(start(), command) == output


def test_bench_with_open_dimensions(paste, checkout):
    for name in ("minilm.onnx", "silero_vad.onnx"):
        shutil.copy(real_file(name), checkout)
    assert paste(start(), example("command", "sequence_length=128")).count("p99") == 2


def test_classes(paste):
    # Background work would wait for as long as the machine is busy.
    assert "p99" in paste(start(), without("background", example("scheduling", "nnmux bench")))


def test_named_models(paste, checkout):
    (checkout / "models").mkdir()
    shutil.copy(checkout / "detector.onnx", checkout / "models")
    shutil.copy(SHAPES / "shapes.onnx", checkout / "better.onnx")
    shutil.copy(SHAPES / "cross.png", checkout / "frame.jpg")
    lines = without("nnmuxd", example("models", "cp better.onnx")).replace("/srv/", "")
    assert "detector.onnx" in paste(start("--models models"), lines)


def test_a_new_operator(paste):
    lines = example("native-ops", "nnmux op new")
    printed = paste("umask 022; mkdir ops", start("--ops ops"), lines, "nnmux op list --json")
    (plugin,) = json.loads(printed.splitlines()[-1])["plugins"]
    assert (plugin["name"], plugin["state"]) == ("Swish", "ready")


def test_an_rknn_operator_builds(paste):
    lines = example("rknn", "cc -O2"), "nnmux op add librknn_correlation.so"
    assert "ready" in paste("umask 022; mkdir ops", start("--ops ops"), *lines)


def test_opencl(paste, daemon):
    require_backend(daemon, "opencl")
    lines = example("opencl", "nnmux explain").replace("model.onnx", "examples/shapes/shapes.onnx")
    assert "opencl" in paste(start(), "ln -s examples/shapes/cross.png picture.png", lines)


def test_anonymous_remote_client(paste):
    assert "float32" in paste(example("remote", "--allow-anonymous"))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_remote_client_with_a_token(paste):
    config = f"cat >nnmux.toml <<'END'\n{example('remote', '[remote]')}END"
    client = example("remote", "NNMUX_TOKEN_FILE=")
    lines = example("remote", "openssl req"), config, start("--config nnmux.toml"), client
    assert "camera" in paste(*lines)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_rest(paste):
    # tests/e2e/test_oip_clients.py runs perf_analyzer.
    printed = paste(without("perf_analyzer", example("triton", "curl")))
    assert json.loads(printed)["name"] == "shapes"
