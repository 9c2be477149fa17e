"""The Python package as pip installs it, in a new environment."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.daemon import private_daemon
from tests.harness.packages import publish_working_tree
from tests.harness.paths import ROOT, SHAPES

PROGRAM = """
import pathlib, sys, grpc, google.protobuf.descriptor_pb2, numpy, nnmux, onnxruntime

assert (pathlib.Path(nnmux.__file__).parent / "py.typed").exists()
ours = nnmux.InferenceSession(sys.argv[1], address=sys.argv[2])
(port,) = ours.get_inputs()
shape = [extent if isinstance(extent, int) else 1 for extent in port.shape]
feed = {port.name: numpy.random.default_rng(1).random(shape, numpy.float32)}
expected = onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)
numpy.testing.assert_allclose(ours.run(None, feed), expected, atol=1e-4)
with grpc.insecure_channel("unix:" + sys.argv[2]) as channel:
    assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\\x08\\x01"
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libgrpc++" in line})
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_beside_grpcio_protobuf_and_onnxruntime(source: str, tmp_path: Path):
    if source == "wheel":
        (requirement,) = map(str, (ROOT / "build/packages").glob("nnmux-*.whl"))
    else:
        requirement = f"git+{publish_working_tree(tmp_path)}"
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    pinned = ["-c", ROOT / "requirements.txt", "grpcio", "protobuf", "onnxruntime"]
    subprocess.run([python, "-m", "pip", "install", "--quiet", requirement, *pinned], check=True)
    with private_daemon() as daemon:
        command = [python, "-c", PROGRAM, SHAPES / "shapes.onnx", daemon.address]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    # The wheel brings its own libraries.
    assert result.stdout.startswith(str(tmp_path)) == (source == "wheel")
