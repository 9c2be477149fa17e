"""What the end-to-end tests share."""

from pathlib import Path

import onnx.parser
import pytest

from tests.harness.daemon import Completed, Daemon
from tests.harness.download_models import how_to_get
from tests.harness.paths import SHAPES, find_file

# The conformance suite runs on each. All but the first are in workers.
BACKENDS = ("cpu", "cpu-worker", "opencl", "onnxruntime")


def require_backend(daemon: Daemon, device: str) -> None:
    """Skips the test on a machine that lacks the backend, but not if the backend is broken."""
    result = daemon.nnmux("explain", SHAPES / "shapes.onnx", "--device", device, "--runs", "1")
    if f"device '{device}' is not available" in result.stderr:
        pytest.skip(result.stderr.strip())
    assert result.returncode == 0, result.stderr


def real_file(name: str) -> Path:
    """A real model or picture. Skips the test on a machine that lacks it."""
    path = find_file(name)
    if path is None:
        pytest.skip(f"needs {how_to_get(name)}")
    return path


def write_model(path: Path, graph: str, opset: int = 17) -> Path:
    """Saves a graph given in ONNX's text syntax."""
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return path


def succeeded(result: Completed) -> str:
    """Standard output of a program that must have gone well."""
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def assert_failed(result: Completed, status: int, *mentions: str | Path) -> None:
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    for mention in mentions:
        assert str(mention) in result.stderr
