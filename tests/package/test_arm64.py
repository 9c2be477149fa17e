"""The arm64 packages under qemu-user, which finds their libraries through QEMU_LD_PREFIX."""

from pathlib import Path

import numpy as np
import pytest

from tests.e2e.support import real_file, succeeded
from tests.harness import packages
from tests.harness.daemon import private_daemon, run_program
from tests.harness.paths import SHAPES


@pytest.fixture(scope="module")
def arm64(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("arm64")
    packages.unpack(folder, "arm64")
    return folder


def test_dependencies_are_those_of_amd64() -> None:
    assert packages.dependencies("arm64") == packages.dependencies("amd64")


@pytest.mark.parametrize("cpu", ["cortex-a53", "cortex-a76"])
@pytest.mark.parametrize(
    ("model", "picture", "tolerance"),
    [
        ("shapes.onnx", "circle.png", 1e-4),
        ("ultraface_rfb320.onnx", "grace_hopper.bmp", 1e-3),
        ("mobilenet_v2_uint8.tflite", "grace_hopper.bmp", 2),
    ],
)
def test_answers_are_those_of_this_machine(
    arm64: Path, tmp_path: Path, cpu: str, model: str, picture: str, tolerance: float
) -> None:
    def find(name: str) -> Path:
        return SHAPES / name if (SHAPES / name).exists() else real_file(name)

    libraries = f"LD_LIBRARY_PATH={arm64}/usr/lib/aarch64-linux-gnu"
    qemu = ["qemu-aarch64", "-cpu", cpu, "-E", libraries]
    run: list[str | Path] = ["run", find(model), "--input", find(picture), "--output-dir"]
    with private_daemon(program=[*qemu, arm64 / "usr/bin/nnmuxd"]) as daemon:
        nnmux = arm64 / "usr/bin/nnmux"
        succeeded(run_program(daemon.address, *qemu, nnmux, *run, tmp_path / "arm64"))
    with private_daemon() as daemon:
        succeeded(daemon.nnmux(*run, tmp_path / "native"))

    outputs = sorted((tmp_path / "native").iterdir())
    assert outputs
    for output in outputs:
        actual = np.load(tmp_path / "arm64" / output.name).astype(float)
        np.testing.assert_allclose(actual, np.load(output).astype(float), rtol=0, atol=tolerance)
