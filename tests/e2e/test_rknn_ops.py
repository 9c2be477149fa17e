"""RKNN custom operators through the daemon: hosted on any machine, and given to RKNN's runtime."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from tests.e2e.support import succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array
from tests.harness.paths import BIN
from tests.vendors.common.simulation import simulated_daemon
from tests.vendors.rknn.conformance import VENDOR, wrap

EXAMPLES = BIN.parent / "examples" / "ops"
PROBE = BIN.parent / "tests" / "ops" / "librknn_probe.so"
HALVE = BIN.parent / "tests" / "vendors" / "rknn" / "librknn_halve_op.so"
X = np.array([1, -2, 4], np.float32)


def write_custom(path: Path, graph: str) -> Path:
    header = '<ir_version: 8, opset_import: ["": 17, "rknn_cst": 1]>'
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return path


@contextmanager
def hosting(folder: Path, *files: Path, config: str = "") -> Iterator[Daemon]:
    (folder / "ops").mkdir()
    for file in files:
        shutil.copy(file, folder / "ops")
    (folder / "nnmux.toml").write_text(config)
    with private_daemon("--ops", folder / "ops", "--config", folder / "nnmux.toml") as daemon:
        yield daemon


@pytest.fixture(scope="module")
def examples(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    folder = tmp_path_factory.mktemp("rknn")
    rule = folder / "librknn_probe.toml"
    rule.write_text('shapes.cstProbe = "input0"')
    with hosting(folder, *EXAMPLES.glob("librknn_*"), PROBE, rule) as daemon:
        yield daemon


def random(seed: int, *shape: int) -> Array:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def correlation(first: Array, second: Array, radius: int) -> Array:
    padded = np.pad(second, [(0, 0), (0, 0), (radius, radius), (radius, radius)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, first.shape[2:], (2, 3))
    sums: Array = np.einsum("nchw,ncijhw->nijhw", first, windows) / first.shape[1]
    return sums.reshape(len(first), -1, *first.shape[2:])


def warp(features: Array, flow: Array) -> Array:
    """Bilinear sampling is a sum over all pixels, each weighted by a tent."""
    rows, columns = np.arange(features.shape[2]), np.arange(features.shape[3])
    across = np.maximum(0, 1 - abs((columns + flow[:, 0])[..., None] - columns))
    down = np.maximum(0, 1 - abs((rows[:, None] + flow[:, 1])[..., None] - rows))
    warped: Array = np.einsum("ncij,nhwi,nhwj->nchw", features, down, across)
    return warped


def test_the_cpu_example_runs_in_the_middle_of_a_model(examples: Daemon, tmp_path: Path) -> None:
    graph = """g (float[N, C, H, W] a, float[N, C, H, W] b) => (float[N, K, H, W] y) {
        p = Relu(a) q = Neg(b) costs = rknn_cst.cstCorrelation<radius = 2>(p, q) y = Abs(costs) }"""
    with libnnmux.load(examples.address, write_custom(tmp_path / "m.onnx", graph)) as model:
        for shape in [(2, 3, 5, 7), (1, 8, 1, 2)]:
            a, b = random(0, *shape), random(1, *shape)
            expected = abs(correlation(np.maximum(a, 0), -b, 2))
            np.testing.assert_allclose(model.infer({"a": a, "b": b})[0], expected, atol=1e-5)


def test_the_gpu_example_runs_in_the_middle_of_a_model(examples: Daemon, tmp_path: Path) -> None:
    graph = """g (float[N, C, H, W] a, float[N, 2, H, W] b) => (float[N, C, H, W] y) {
        p = Relu(a) flow = Add(b, b) warped = rknn_cst.cstWarp(p, flow) y = Neg(warped) }"""
    with libnnmux.load(examples.address, write_custom(tmp_path / "m.onnx", graph)) as model:
        for seed, (n, c, h, w) in enumerate([(2, 3, 5, 7), (2, 3, 5, 7), (1, 1, 9, 2)]):
            a, b = random(seed, n, c, h, w), random(seed + 10, n, 2, h, w)
            expected = -warp(np.maximum(a, 0), 2 * b)
            np.testing.assert_allclose(model.infer({"a": a, "b": b})[0], expected, atol=1e-5)


def probing(path: Path, does: str) -> Path:
    node = f'y = rknn_cst.cstProbe<does = "{does}">(x)'
    return write_custom(path, f"g (float[3] x) => (float[3] y) {{ {node} }}")


@pytest.mark.parametrize(
    ("does", "error"),
    [
        ("fail in init", "init returned -7"),
        ("fail in compute", "compute returned -7"),
        ("crash", "SIGSEGV"),
    ],
)
def test_a_failure_names_the_plugin_and_other_models_go_on(
    examples: Daemon, tmp_path: Path, does: str, error: str
) -> None:
    with libnnmux.load(examples.address, probing(tmp_path / "good.onnx", "")) as good:
        with (
            pytest.raises(libnnmux.Error, match=error) as failure,
            libnnmux.load(examples.address, probing(tmp_path / "bad.onnx", does)) as bad,
        ):
            bad.infer({"x": X})
        assert "rknn_probe" in str(failure.value)
        assert good.infer({"x": X})[0].tolist() == [2, -4, 8]


@pytest.mark.parametrize(
    ("variant", "expected"), [("LeakyRelu", [2, -4, 8]), ("declining LeakyRelu", [1, -1, 4])]
)
def test_init_chooses_between_an_override_and_the_built_in_operator(
    tmp_path: Path, variant: str, expected: list[int]
) -> None:
    graph = "g (float[3] x) => (float[3] y) { y = LeakyRelu<alpha = 0.5>(x) }"
    (tmp_path / "librknn_probe.toml").write_text("override = true")
    config = f"backends.ops.environment.RKNN_PROBE = '{variant}'"
    with (
        hosting(tmp_path, PROBE, tmp_path / "librknn_probe.toml", config=config) as daemon,
        libnnmux.load(daemon.address, write_model(tmp_path / "m.onnx", graph)) as model,
    ):
        assert model.infer({"x": X})[0].tolist() == expected


def test_stored_packages_reach_the_runtime_in_one_call(tmp_path: Path) -> None:
    onnx_file = write_model(tmp_path / "m.onnx", "g (float[3] x) => (float[3] y) { y = Neg(x) }")
    (tmp_path / "ops").mkdir()
    (tmp_path / "libbroken.so").write_text("no library")
    options = ("--ops", tmp_path / "ops")
    with simulated_daemon("rknn", *options, config=VENDOR.config) as (daemon, simulation):
        for library in (HALVE, EXAMPLES / "librknn_correlation.so", tmp_path / "libbroken.so"):
            succeeded(daemon.nnmux("op", "add", library, "--for", "rknn"))

        with libnnmux.load(daemon.address, wrap(onnx_file, custom_op="cstHalve")) as model:
            assert model.infer({"x": X})[0].tolist() == [-0.5, 1, -2]
            assert simulation.live().count("weights") == 3
        simulation.assert_released()
        assert {event.fields["count"] for event in simulation.events("register_custom_ops")} == {
            "2"
        }

        with libnnmux.load(daemon.address, wrap(onnx_file)) as model:
            assert model.infer({"x": X})[0].tolist() == [-1, 2, -4]
            assert simulation.live().count("weights") == 1
