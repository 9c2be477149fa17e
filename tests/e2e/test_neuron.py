"""The Neuron backend through the daemon, on the simulated adapter."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.support import assert_failed, real_file, succeeded, write_model
from tests.e2e.tflite_cases import CALL_ONCE, F32, assign, const, read, x, y
from tests.e2e.tflite_writer import Op, Subgraph, model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import Daemon
from tests.harness.real_models import FEEDS, STEADY_VALUES
from tests.vendors.common.simulation import Simulation, simulated_daemon

MOBILENET = "mobilenet_v2_uint8.tflite"
KNOWN_CLASSES = {
    "grace_hopper.bmp": ["653", "military uniform"],
    "cat_720p.jpg": ["286", "Egyptian cat"],
}
# As between LiteRT's own sets of kernels.
QUANTISED_STEPS = 8
DOUBLE = "g (float[3] x) => (float[3] y) { y = Add(x, x) }"


@contextmanager
def board(description: str = "", config: str = "") -> Iterator[tuple[Daemon, Simulation]]:
    """`description` is as tests/vendors/neuron/adapter/board.h says."""
    with simulated_daemon("neuron", config=config) as (daemon, simulation):
        (simulation.folder / "neuron").write_text(description)
        yield daemon, simulation


def compiled(simulation: Simulation, field: str = "operations") -> list[str]:
    return [event.fields[field] for event in simulation.events("compile")]


def assert_classifies(daemon: Daemon, device: str) -> None:
    for picture, known in KNOWN_CLASSES.items():
        files = ("--input", real_file(picture), "--labels", real_file("imagenet_labels.txt"))
        best = succeeded(daemon.nnmux("run", real_file(MOBILENET), "--device", device, *files))
        assert best.splitlines()[0].split(maxsplit=2)[::2] == known


def test_mobilenet_runs_whole_on_an_mdla() -> None:
    with board("devices mtk-mdla") as (daemon, simulation):
        assert_classifies(daemon, "npu")
        operations = compiled(simulation)[0].split()
    assert operations.count("CONV_2D") == 36 and operations.count("DEPTHWISE_CONV_2D") == 17
    assert "TRANSPOSE" not in operations


def test_mobilenet_is_split_where_the_driver_declines() -> None:
    with board("devices mtk-mdla\ndeclines ADD") as (daemon, simulation):
        model = real_file(MOBILENET)
        assert_failed(daemon.nnmux("run", model, "--device", "neuron"), 1, "declines its ADD")
        assert_classifies(daemon, "neuron,cpu")
        options = ("--device", "neuron,cpu", "--json", "--runs", "1")
        plan = json.loads(succeeded(daemon.nnmux("explain", model, *options)))
        assert not any("ADD" in operations for operations in compiled(simulation))
    declined = [node for node in plan["placement"] if "declines its ADD" in node["reason"]]
    assert [node["device"] for node in declined] == ["cpu"] * 10
    convolutions = [node for node in plan["placement"] if node["op"] == "nnmux::QuantizedConv"]
    assert {node["device"] for node in convolutions} == {"neuron"}


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("anomaly_f32.tflite", "neuron"),
        ("fastestdet.onnx", "neuron"),
        ("kws_int8.tflite", "neuron"),
        ("resnet_cifar_f32.tflite", "neuron"),
        ("ultraface_rfb320.onnx", "neuron"),
        ("wake_words_int8.tflite", "neuron"),
        ("movenet_int8.tflite", "neuron,cpu"),
    ],
)
def test_real_models_agree_with_the_cpu(name: str, device: str) -> None:
    path, feeds = real_file(name), FEEDS[name]()
    with board() as (daemon, simulation):
        with libnnmux.load(daemon.address, path, "cpu") as model:
            expected = model.infer(feeds)
        with libnnmux.load(daemon.address, path, device) as model:
            actual = model.infer(feeds)
        assert simulation.events("compute")
    for ours, theirs in zip(actual, expected, strict=True):
        difference = np.abs(ours.astype(float) - theirs).ravel()
        if name in STEADY_VALUES:
            assert difference[STEADY_VALUES[name]].max() < 0.05
        else:
            is_float = theirs.dtype == np.float32
            assert difference.max() <= (
                1e-4 * np.abs(theirs).max() if is_float else QUANTISED_STEPS
            )


def test_fp16_is_only_for_clients_that_ask(tmp_path: Path) -> None:
    path = write_model(tmp_path / "double.onnx", DOUBLE)
    with board("devices mtk-mdla") as (daemon, simulation):
        assert_failed(daemon.nnmux("run", path, "--device", "npu", "--fill", "x=1"), 1, ":fp16")
        with libnnmux.load(daemon.address, path, "npu:fp16") as model:
            (doubled,) = model.infer({"x": np.float32([0.1, 1, 2])})
        assert compiled(simulation, "relaxed") == ["1"]
    np.testing.assert_array_equal(doubled, np.float16([0.2, 2, 4]))


def test_a_variable_carries_over_for_each_client(tmp_path: Path) -> None:
    step, start = x(F32, 3), const(x(F32, 3))
    total, following, result = x(F32, 3), y(F32), y(F32)
    main = Subgraph(
        CALL_ONCE,
        *read("total", total),
        Op("ADD", [total, step], [following], "Add"),
        *assign("total", following),
        Op("NEG", [following], [result]),
    )
    path = tmp_path / "total.tflite"
    path.write_bytes(model_bytes(main, Subgraph(*assign("total", start))))
    frame = np.float32([1, 2, 3])
    with (
        board() as (daemon, simulation),
        libnnmux.load(daemon.address, path, "neuron") as first,
        libnnmux.load(daemon.address, path, "neuron") as second,
    ):
        for runs in range(1, 5):
            for model in (first, second):
                (actual,) = model.infer({"": frame})
                np.testing.assert_allclose(actual, -(start.data + runs * frame), 1e-6)
        assert len(simulation.events("compute")) == 8


def test_a_new_worker_compiles_from_the_cache(tmp_path: Path) -> None:
    path, ones = write_model(tmp_path / "double.onnx", DOUBLE), {"x": np.ones(3, np.float32)}
    empty_cache = f"[cache]\nfolder = '{tmp_path / 'cache'}'"
    with (
        board(config=empty_cache) as (daemon, simulation),
        libnnmux.load(daemon.address, path, "neuron") as model,
    ):
        with simulation.fault("job", "once crash"), pytest.raises(libnnmux.Error, match="SIGSEGV"):
            model.infer(ones)
        assert model.infer(ones)[0].tolist() == [2, 2, 2]
        assert compiled(simulation, "cached") == ["0", "1"]
