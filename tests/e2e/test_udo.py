"""The example UDO packages, in the middle of models, through the daemon."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from flatbuffers import flexbuffers

from tests.e2e.support import require_backend, succeeded
from tests.e2e.tflite_writer import Op, Subgraph, Tensor, model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array
from tests.harness.paths import BIN

SHAPES = [(1, 3, 8, 8), (2, 37, 5, 11), (1, 1, 1, 1)]


@pytest.fixture(scope="module")
def daemon(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    folder = tmp_path_factory.mktemp("udo") / "ops"
    shutil.copytree(BIN.parent / "examples" / "ops" / "udo", folder, ignore=build_files)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)
    with private_daemon("--ops", folder) as running:
        yield running


def build_files(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if "cmake" in name.lower()]


def between(folder: Path, node: str, element: str = "float") -> Path:
    """A model with `node`, from a to b, after one built-in operator and before another."""
    outer = "Neg" if element == "float" else "BitwiseNot"
    text = f"""<ir_version: 8, opset_import: ["": 18, "example": 1]>
        g ({element}[N, C, H, W] x) => ({element}[N, C, H, W] y)
        {{ a = {outer}(x)  b = example.{node}(a)  y = {outer}(b) }}"""
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


def noise(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def median(x: Array) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.asarray(np.median(windows, axis=(-1, -2)), x.dtype)


def test_the_packages_are_listed_with_their_cores(daemon: Daemon) -> None:
    for plugin, words in {
        "channels": ("L2Normalize", "gpu"),
        "median": ("Median3x3", "dsp"),
    }.items():
        shown = json.dumps(json.loads(succeeded(daemon.nnmux("op", "show", plugin, "--json"))))
        assert all(word in shown for word in (*words, "udo"))


def test_the_cpu_example_normalises_channels(daemon: Daemon, tmp_path: Path) -> None:
    with libnnmux.load(daemon.address, between(tmp_path, "L2Normalize<epsilon = 1.5>")) as model:
        for x in map(noise, SHAPES):
            expected = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1.5)
            np.testing.assert_allclose(model.infer({"x": x})[0], expected, rtol=1e-5)


def test_the_gpu_example_gives_probabilities(daemon: Daemon, tmp_path: Path) -> None:
    require_backend(daemon, "opencl")
    path = between(tmp_path, "ChannelSoftmax<temperature = 2.0>")
    with libnnmux.load(daemon.address, path) as model:
        for x in map(noise, SHAPES):
            weights = np.exp(-x / 2)
            expected = -weights / weights.sum(axis=1, keepdims=True)
            # Half floats have 11 bits.
            np.testing.assert_allclose(model.infer({"x": x})[0], expected, rtol=2e-3)
        with pytest.raises(libnnmux.Error, match="half floats"):
            model.infer({"x": np.full(SHAPES[0], 1e5, np.float32)})


def test_the_dsp_example_filters_floats_to_half_a_level(daemon: Daemon, tmp_path: Path) -> None:
    with libnnmux.load(daemon.address, between(tmp_path, "Median3x3")) as model:
        for x in map(noise, SHAPES):
            step = (max(x.max(), 0) - min(x.min(), 0)) / 254
            np.testing.assert_allclose(model.infer({"x": x})[0], median(x), atol=0.501 * step)


def test_the_dsp_example_filters_bytes_exactly(daemon: Daemon, tmp_path: Path) -> None:
    with libnnmux.load(daemon.address, between(tmp_path, "Median3x3", "uint8")) as model:
        # The last one's lines do not fit in VTCM.
        for shape in (*SHAPES, (1, 2, 3, 3000)):
            x = np.random.default_rng(shape).integers(0, 256, shape, np.uint8)
            np.testing.assert_array_equal(model.infer({"x": x})[0], median(x), strict=True)


@pytest.mark.parametrize("name", ["L2Normalize", "Median3x3"])
def test_a_tflite_models_tensors_are_not_transposed(daemon, tmp_path, name):
    fed = noise((2, 5, 7, 3))
    if name == "Median3x3":
        options, error = {}, (fed.max() - fed.min()) / 500
        expected = median(fed.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
    else:
        options, error = {"epsilon": 1.5}, 1e-6
        expected = fed / np.maximum(np.linalg.norm(fed, axis=3, keepdims=True), 1.5)
    x, a, b, y = (Tensor(fed) for _ in range(4))
    custom = Op(name, [a], [b], custom_options=bytes(flexbuffers.Dumps(options)))
    graph = Subgraph(Op("NEG", [x], [a]), custom, Op("NEG", [b], [y]))
    (path := tmp_path / "model.tflite").write_bytes(model_bytes(graph))
    with libnnmux.load(daemon.address, path) as model:
        np.testing.assert_allclose(model.infer({graph.name(x): fed})[0], expected, atol=error)


def test_a_node_that_the_package_declines_fails_with_the_reason(
    daemon: Daemon, tmp_path: Path
) -> None:
    path = between(tmp_path, "L2Normalize<epsilon = -1.0>")
    with (
        pytest.raises(libnnmux.Error, match=r"'channels'.*SNPE_UDO_INVALID_ARGUMENT"),
        libnnmux.load(daemon.address, path) as model,
    ):
        model.infer({"x": noise(SHAPES[0])})
