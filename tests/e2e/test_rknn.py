"""The backend `rknn`, on its simulated runtime. tests/vm/rknn_test.cc has its dma-bufs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array
from tests.vendors.common.simulation import Simulation, simulated_daemon
from tests.vendors.common.vendor import ShapeList
from tests.vendors.rknn.conformance import VENDOR, wrap

Board = tuple[Daemon, Simulation]

NEGATE = "g (float[{0}] x) => (float[{0}] y) {{ y = Neg(x) }}"
# The width is not a multiple of the NPU's stride, and the layouts all differ.
NCHW = (2, 3, 4, 5)
INT8 = {"type": "int8", "scale": "0.5", "zero_point": "-3"}


@pytest.fixture(scope="module")
def board() -> Iterator[Board]:
    with simulated_daemon("rknn", config=VENDOR.config) as running:
        yield running


def negation(
    folder: Path, shape: tuple[int | str, ...], shapes: ShapeList = (), **settings: str
) -> Path:
    graph = NEGATE.format(",".join(map(str, shape)))
    return wrap(write_model(folder / "m.onnx", graph), shapes, **settings)


def halves(*shape: int) -> Array:
    """Values that INT8 holds exactly."""
    return (np.random.default_rng(0).integers(-100, 100, shape) / 2).astype(np.float32)


def infer(daemon: Daemon, model: Path | str, x: Array, device: str = "auto") -> Array:
    with libnnmux.load(daemon.address, model, device) as loaded:
        return loaded.infer({"x": x})[0]


def assert_same(actual: Array, expected: Array) -> None:
    np.testing.assert_array_equal(actual, expected, strict=True)


def backend_report(daemon: Daemon) -> str:
    checks = json.loads(daemon.nnmux("doctor", "--json").stdout)["checks"]
    (finding,) = (check for check in checks if "rknn" in f"{check['check']} {check['detail'][:20]}")
    return json.dumps(finding)


@pytest.mark.parametrize(
    "stored", [INT8, {"type": "float16"}, {"type": "int8", "fraction_bits": "1"}]
)
def test_by_default_the_ports_are_the_onnx_files(
    board: Board, tmp_path: Path, stored: dict[str, str]
) -> None:
    path = negation(tmp_path, NCHW, (), **stored)
    assert_same(infer(board[0], path, halves(*NCHW)), -halves(*NCHW))


def test_indices_stay_integers(board: Board, tmp_path: Path) -> None:
    graph = "g (int64[1, 2, 2, 2] x) => (int64[1, 2, 2, 2] y) { y = Neg(x) }"
    x = np.arange(8).reshape(1, 2, 2, 2) + 2**40
    assert_same(infer(board[0], wrap(write_model(tmp_path / "m.onnx", graph), type="int8"), x), -x)


def test_an_input_may_be_nhwc_and_an_output_quantised(board: Board, tmp_path: Path) -> None:
    forms = "nnmux.inputs=float_nhwc RGB nnmux.outputs=quantized"
    path = negation(tmp_path, NCHW, (), custom_string=forms, **INT8)
    x = halves(*NCHW)
    assert_same(infer(board[0], path, x.transpose(0, 2, 3, 1)), (-2 * x - 3).astype(np.int8))


def test_a_declared_normalisation_has_a_number_for_each_channel(
    board: Board, tmp_path: Path
) -> None:
    declared = "nnmux.inputs=float_nhwc nnmux.std=2 nnmux.mean=1,2"
    path = negation(tmp_path, NCHW, custom_string=declared)
    assert_failed(board[0].nnmux("explain", path), 1, "each of the 3 channels")
    path = negation(tmp_path, NCHW, custom_string=f"{declared},3", mean="1,2,3", std="2")
    assert_same(infer(board[0], path, halves(*NCHW).transpose(0, 2, 3, 1)), -halves(*NCHW))


@pytest.mark.parametrize("width", [5, 16])
def test_an_image_is_normalised_by_the_npu(board: Board, tmp_path: Path, width: int) -> None:
    settings = {"custom_string": "nnmux.inputs=image", "mean": "128", "std": "2", "type": "float16"}
    path = negation(tmp_path, (2, 3, 4, width), (), **settings)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, width, 3), np.uint8)
    expected = (128 - pixels.transpose(0, 3, 1, 2).astype(np.float32)) / 2
    assert_same(infer(board[0], path, pixels), expected)


def test_native_tensors_have_their_channels_in_groups(board: Board, tmp_path: Path) -> None:
    forms = "nnmux.inputs=native nnmux.outputs=native"
    path = negation(tmp_path, (1, 20, 3, 3), (), custom_string=forms, **INT8)
    x = (2 * halves(1, 2, 3, 3, 16)).astype(np.int8)
    y = infer(board[0], path, x)
    assert_same(y[:, 0], -x[:, 0] - 6)
    assert_same(y[:, 1, ..., :4], -x[:, 1, ..., :4] - 6)


@pytest.mark.parametrize("form", ["float", "image"])
def test_a_dynamic_model_takes_the_shapes_in_its_list(
    board: Board, tmp_path: Path, form: str
) -> None:
    daemon, simulation = board
    shapes = [[(1, 3, 2, 5)], [(1, 3, 6, 16)]]
    path = negation(tmp_path, (1, 3, "H", "W"), shapes, custom_string=f"nnmux.inputs={form}")

    def feed(x: Array) -> dict[str, Array]:
        return {"x": x.transpose(0, 2, 3, 1).astype(np.uint8) if form == "image" else x}

    with libnnmux.load(daemon.address, path) as model:
        for (shape,) in shapes * 4:
            x = np.abs(2 * halves(*shape))
            assert_same(model.infer(feed(x))[0], -x)
        with pytest.raises(libnnmux.Error, match=r"converted only for \[1,.*; \[1,"):
            model.infer(feed(halves(1, 3, 2, 16)))
        before = len(simulation.events("set_input_shapes"))
        for _ in range(10):
            model.infer(feed(x))
        assert len(simulation.events("set_input_shapes")) - before <= 3  # Once for each core.


def test_memory_is_bound_again_after_a_failed_change_of_shapes(tmp_path: Path) -> None:
    shapes = [[(1, 3, 2, 5)], [(1, 3, 6, 16)]]
    path = negation(tmp_path, (1, 3, "H", "W"), shapes, custom_string="nnmux.inputs=image")
    small, large = ({"x": np.ones(shape, np.uint8)} for shape in [(1, 2, 5, 3), (1, 6, 16, 3)])
    with (
        simulated_daemon("rknn", config="settings.cores = '1'") as (daemon, simulation),
        libnnmux.load(daemon.address, path) as model,
    ):
        for point in ("rknn_set_input_shapes", "rknn_set_io_mem"):
            model.infer(small)
            with simulation.fault(point, "fail -5"), pytest.raises(libnnmux.Error, match=point):
                model.infer(large)
            assert_same(model.infer(small)[0], np.full((1, 3, 2, 5), -1, np.float32))


def test_each_core_has_a_context_and_a_thread_and_they_share_weights(
    board: Board, tmp_path: Path
) -> None:
    daemon, simulation = board
    simulation.assert_released()
    with libnnmux.load(daemon.address, negation(tmp_path, (7,))):
        assert sorted(simulation.live()) == ["context", "context", "context", "weights"]
        assert len({event.thread for event in simulation.events("create")[-3:]}) == 3


@pytest.mark.parametrize(
    ("forms", "complaint"),
    [
        ("nnmux.inputs=yuv", "'yuv'; expected one of float, float_nhwc, image, native"),
        ("nnmux.outputs=float,float", "has 2 forms"),
        ("nnmux.outputs=native", "needs every one of rknn.inputs"),
        ("nnmux.inputs=image", "input 'x': its shape is [3]"),
        ("nnmux.input=image", "unknown setting 'rknn.input'"),
        ("nnmux.mean=0", "expected both or neither"),
        ("nnmux.mean=0 nnmux.std=0", "rknn.std has '0'"),
    ],
)
def test_forms_that_cannot_be_are_refused(
    board: Board, tmp_path: Path, forms: str, complaint: str
) -> None:
    assert_failed(
        board[0].nnmux("explain", negation(tmp_path, (3,), custom_string=forms)), 1, complaint
    )


@pytest.mark.parametrize(
    ("point", "code", "meaning"),
    [
        ("rknn_init", -1, "may be from a newer RKNN-Toolkit2"),
        ("rknn_init", -6, "newer than the runtime"),
        ("rknn_init", -10, "driver do not match"),
        ("rknn_init", -13, "for another chip"),
        ("rknn_dup_context", -4, "memory ran out"),
        ("rknn_query", -5, "refused a parameter"),
        ("rknn_set_core_mask", -1, "for core 0"),
        ("rknn_inputs_set", -8, "refused an input"),
        ("rknn_run", -2, "timed out"),
        ("rknn_outputs_get", -9, "refused an output"),
    ],
)
def test_errors_are_translated_and_leak_nothing(
    board: Board, tmp_path: Path, point: str, code: int, meaning: str
) -> None:
    daemon, simulation = board
    simulation.assert_released()
    path = negation(tmp_path, (3,))
    with simulation.fault(point, f"fail {code}"):
        result = daemon.nnmux("run", path, "--fill", "x=1")
    assert_failed(result, 1, point, f"returned {code}", meaning, "librknnrt 2.3.2")
    assert_same(infer(daemon, path, halves(3)), -halves(3))


def test_a_lack_of_npu_memory_fails_the_load(board: Board, tmp_path: Path) -> None:
    daemon, simulation = board
    path = negation(tmp_path, NCHW, custom_string="nnmux.inputs=image")
    with simulation.fault("rknn_create_mem", "fail -4"):
        assert_failed(daemon.nnmux("explain", path), 1, "rknn_create_mem")


def test_a_damaged_file_and_an_onnx_one_are_refused(board: Board, tmp_path: Path) -> None:
    (tmp_path / "bad.rknn").write_bytes(b"RKNN" + bytes(100))
    assert_failed(board[0].nnmux("explain", tmp_path / "bad.rknn"), 1, "damaged")
    onnx_file = negation(tmp_path, (3,)).with_suffix(".onnx")
    assert_failed(board[0].nnmux("explain", onnx_file, "--device", "rknn"), 1, "format 'rknn'")


def test_a_model_outlives_a_crash_of_the_runtime(board: Board, tmp_path: Path) -> None:
    daemon, simulation = board
    with libnnmux.load(daemon.address, negation(tmp_path, (3,), name="crashes")) as model:
        with (
            simulation.fault("rknn_run", "once crash"),
            pytest.raises(libnnmux.Error, match="SEGV"),
        ):
            model.infer({"x": halves(3)})
        assert_same(model.infer({"x": halves(3)})[0], -halves(3))


@contextmanager
def named(folder: Path, settings: str, **converted: str) -> Iterator[Board]:
    negation(folder, NCHW, (), **(INT8 | converted))
    (folder / "m.toml").write_text(settings)
    with simulated_daemon("rknn", "--models", folder) as running:
        yield running


@pytest.mark.parametrize(
    ("settings", "converted"),
    [
        ("[rknn]\nmean = 0\nstd = 1", {}),
        ("[rknn]\nmean = [123.5, 116, 103]\nstd = 255", {"mean": "123.5,116,103", "std": "255"}),
        ("", {"custom_string": "nnmux.mean=7 nnmux.std=2,4,8", "mean": "7", "std": "2,4,8"}),
    ],
)
def test_one_client_runs_on_the_npu_and_on_the_cpu(
    tmp_path: Path, settings: str, converted: dict[str, str]
) -> None:
    with named(tmp_path, settings, **converted) as (daemon, simulation):
        assert_same(infer(daemon, "m", halves(*NCHW), "cpu"), -halves(*NCHW))
        assert not simulation.events("end")
        for device in ("auto", "npu"):
            assert_same(infer(daemon, "m", halves(*NCHW), device), -halves(*NCHW))
        assert len(simulation.events("end")) >= 2


def test_the_selftest_of_a_name_uses_its_declared_normalisation(tmp_path: Path) -> None:
    with named(tmp_path, "[rknn]\nmean = 9\nstd = 255", mean="9", std="255", type="") as (
        daemon,
        _,
    ):
        report = daemon.nnmux("doctor", "--selftest", "m", "--json")
    verdicts = {check["check"]: check["verdict"] for check in json.loads(report.stdout)["checks"]}
    assert (verdicts["load"], verdicts["cpu"]) == ("ok", "ok")


def test_an_undeclared_normalisation_leaves_the_portable_file_serving(tmp_path: Path) -> None:
    with named(tmp_path, "", std="255") as (daemon, simulation):
        assert_same(infer(daemon, "m", halves(*NCHW)), -halves(*NCHW))
        shown = json.loads(succeeded(daemon.nnmux("model", "show", "m", "--json")))
        assert "other answers than 'm.onnx'" in shown["error"]
        with pytest.raises(libnnmux.Error, match="mean = 0 and std = 1"):
            infer(daemon, "m", halves(*NCHW), "npu")
        assert not simulation.events("end")


def test_settings_choose_the_ports_and_show_reports_the_runtime(tmp_path: Path) -> None:
    with named(tmp_path, "[rknn]\ninputs = ['native']\noutputs = 'quantized'") as (daemon, _):
        x = (2 * halves(2, 4, 5, 3)).astype(np.int8)
        assert_same(infer(daemon, "m", x), -x.transpose(0, 3, 1, 2) - 6)
        shown: dict[str, Any] = json.loads(succeeded(daemon.nnmux("model", "show", "m", "--json")))
        assert {port["type"] for port in shown["inputs"] + shown["outputs"]} == {"int8"}
        assert shown["properties"]["interface"] == "zero-copy"
        assert shown["properties"]["driver"] == "0.9.8"


@pytest.mark.parametrize(("chip", "cores"), [("rk3588s", 3), ("rk3576", 2), ("rk3568", 1)])
def test_the_chip_gives_the_number_of_cores(tmp_path: Path, chip: str, cores: int) -> None:
    tree = tmp_path / "compatible"
    tree.write_text(f"rockchip,{chip}-evb1\0rockchip,{chip}\0")
    config = f"""paths = ['{tree}']
        settings.device_tree = '{tree}'
        environment.NNMUX_SIMULATED_CORES = '{cores}'"""
    with simulated_daemon("rknn", config=config) as (daemon, simulation):
        with libnnmux.load(daemon.address, negation(tmp_path, (3,))):
            assert simulation.live().count("context") == cores
        report = backend_report(daemon)
    for mention in (
        f"{chip.upper()} NPU",
        "librknnrt 2.3.2",
        "rknn/librknnrt.so",
        "not yet run on",
    ):
        assert mention in report


def test_doctor_lists_the_paths_tried_and_the_loaders_errors(tmp_path: Path) -> None:
    (tmp_path / "librknnrt.so").write_text("no library")
    (tmp_path / "nnmux.toml").write_text(f"[backends.rknn]\nlibrary_path = ['{tmp_path}']")
    with private_daemon("--config", tmp_path / "nnmux.toml") as daemon:
        report = backend_report(daemon)
    assert f"{tmp_path}/librknnrt.so: file too short" in report
    assert "/usr/local/lib/librknnrt.so: cannot open" in report
