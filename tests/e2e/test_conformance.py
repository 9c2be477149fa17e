"""The conformance suite's behaviour: what every backend must do, whatever its operators."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.support import BACKENDS, assert_failed, require_backend, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array, Priority

RECTIFIER = "g (float[N, 3] x, float[3] b) => (float[N, 3] y) { s = Add(x, b) y = Relu(s) }"
BIAS = np.array([1, -1, 0.5], np.float32)

# Minutes of work on any device here, in many steps.
LAYERS = 2000
ENDLESS = (
    f"g (float[1024, 1024] t0) => (float[1024, 1024] t{LAYERS}) {{"
    + "\n".join(f"t{i + 1} = MatMul(t{i}, t0)" for i in range(LAYERS))
    + "}"
)


@pytest.fixture(scope="module", params=BACKENDS)
def device(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory, device: str) -> Path:
    models = tmp_path_factory.mktemp("models")
    write_model(models / "rectifier.onnx", RECTIFIER)
    return models


@pytest.fixture(scope="module")
def daemon(device: str, folder: Path) -> Iterator[Daemon]:
    with private_daemon("--models", folder) as running:
        require_backend(running, device)
        yield running


@pytest.fixture
def rectifier(daemon: Daemon, device: str, folder: Path) -> Iterator[libnnmux.Model]:
    with libnnmux.load(daemon.address, folder / "rectifier.onnx", device) as model:
        yield model


def rows(count: int) -> Array:
    return np.random.default_rng(count).standard_normal((count, 3), np.float32)


def assert_rectifies(model: libnnmux.Model, count: int) -> None:
    (y,) = model.infer({"x": rows(count), "b": BIAS})
    np.testing.assert_array_equal(y, np.maximum(rows(count) + BIAS, 0), strict=True)


def test_shapes_may_change_between_calls_and_be_empty(rectifier: libnnmux.Model) -> None:
    for count in (1, 1000, 0, 7, 1, 300_000):
        assert_rectifies(rectifier, count)


def test_nan_and_infinity_pass_through(daemon: Daemon, device: str, tmp_path: Path) -> None:
    path = write_model(tmp_path / "m.onnx", "g (float[3] x) => (float[3] y) { y = Add(x, x) }")
    x = np.array([np.nan, np.inf, -np.inf], np.float32)
    with libnnmux.load(daemon.address, path, device) as model:
        np.testing.assert_array_equal(model.infer({"x": x})[0], x)


def test_an_output_may_be_an_input_a_constant_or_another_output(
    daemon: Daemon, device: str, tmp_path: Path
) -> None:
    graph = """g (float[2] x, float[2] unused) => (float[2] a, float[2] b, float[2] c, float[2] d)
        { a = Identity(x) b = Constant<value = float[2] {4, 5}>() c = Relu(x) d = Identity(c) }"""
    x = np.array([-1, 2], np.float32)
    with libnnmux.load(daemon.address, write_model(tmp_path / "m.onnx", graph), device) as model:
        outputs = model.infer({"x": x, "unused": x})
    assert [output.tolist() for output in outputs] == [[-1, 2], [4, 5], [0, 2], [0, 2]]


@pytest.mark.parametrize("priority", [Priority.REALTIME, Priority.NORMAL, Priority.BACKGROUND])
def test_a_binding_runs_again_and_again_in_each_class(
    rectifier: libnnmux.Model, priority: Priority
) -> None:
    with rectifier.bind({"x": rows(64), "b": BIAS}, priority) as binding:
        assert [binding.run() for _ in range(20)] == [0] * 20
        assert binding.device_seconds() > 0


def test_clients_at_once_get_their_own_answers(daemon: Daemon, device: str, folder: Path) -> None:
    def call(first: int) -> None:
        with libnnmux.load(daemon.address, folder / "rectifier.onnx", device) as model:
            for count in range(first, first + 40, 4):
                assert_rectifies(model, count)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(call, range(1, 5)))


def test_a_stream_feeds_an_output_back(daemon: Daemon, device: str, tmp_path: Path) -> None:
    graph = """g (float[2] x, float[2] total) => (float[2] y, float[2] next)
        { next = Add(x, total) y = Neg(next) }"""
    with (
        libnnmux.load(daemon.address, write_model(tmp_path / "m.onnx", graph), device) as model,
        model.stream({"next": "total"}) as stream,
    ):
        x = np.array([1, 2], np.float32)
        sums = [model.infer({"x": x}, stream)[0].tolist() for _ in range(3)]
    assert sums == [[-1, -2], [-2, -4], [-3, -6]]


def test_a_deadline_stops_a_run_and_the_backend_goes_on(
    daemon: Daemon, device: str, tmp_path: Path, rectifier: libnnmux.Model
) -> None:
    path = write_model(tmp_path / "endless.onnx", ENDLESS)
    result = daemon.nnmux("run", path, "--device", device, "--fill", "t0=0", "--deadline", "200")
    assert_failed(result, 1, "deadline")
    assert_rectifies(rectifier, 5)


def test_shapes_that_do_not_fit_each_other_are_refused(
    daemon: Daemon, device: str, tmp_path: Path
) -> None:
    graph = "g (float[N] a, float[M] b) => (float[N] y) { y = Add(a, b) }"
    with libnnmux.load(daemon.address, write_model(tmp_path / "m.onnx", graph), device) as model:
        with pytest.raises(libnnmux.Error, match="Add"):
            model.infer({"a": np.ones(2, np.float32), "b": np.ones(3, np.float32)})
        assert model.infer({"a": BIAS, "b": BIAS})[0].tolist() == (2 * BIAS).tolist()


def test_a_named_model_runs_where_the_client_asks_and_explain_says_so(
    daemon: Daemon, device: str
) -> None:
    plan = json.loads(succeeded(daemon.nnmux("explain", "rectifier", "--device", device, "--json")))
    assert plan["device"] == device
    assert {step["device"] for step in plan["steps"]} == {device}
    assert plan["steps"][-1]["outputs"] == [[1, 3]]
