"""The conformance suite's behaviour: what every backend must do, whatever its operators."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.support import BACKENDS, assert_failed, require_backend, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array, Priority
from tests.vendors.common.simulation import Simulation, simulated_daemon
from tests.vendors.common.vendor import ShapeList, Vendor, vendors

VENDORS = vendors()

GRAPHS = {
    "rectifier": """g (float[N, 3] x, float[3] b) => (float[N, 3] y)
        { s = Add(x, b) y = Relu(s) }""",
    "double": "g (float[3] x) => (float[3] y) { y = Add(x, x) }",
    "aliases": """g (float[2] x, float[2] unused)
        => (float[2] a, float[2] b, float[2] c, float[2] d)
        { a = Identity(x) b = Constant<value = float[2] {4, 5}>() c = Relu(x) d = Identity(c) }""",
    "total": """g (float[2] x, float[2] total) => (float[2] y, float[2] next)
        { next = Add(x, total) y = Neg(next) }""",
    "sum": "g (float[N] a, float[M] b) => (float[N] y) { y = Add(a, b) }",
}
# Some vendors' files list the shapes that they take.
SHAPES: dict[str, ShapeList] = {
    "rectifier": [[(count, 3), (3,)] for count in (*range(1, 45), 64, 1000, 300_000)],
    "sum": [[(2,), (2,)], [(3,), (3,)]],
}
BIAS = np.array([1, -1, 0.5], np.float32)

# Minutes of work on any device here, in many steps.
LAYERS = 2000
ENDLESS = (
    f"g (float[1024, 1024] t0) => (float[1024, 1024] t{LAYERS}) {{"
    + "\n".join(f"t{i + 1} = MatMul(t{i}, t0)" for i in range(LAYERS))
    + "}"
)


@dataclass(frozen=True)
class Subject:
    """A backend in a daemon, with each of GRAPHS in a form that it takes."""

    device: str
    daemon: Daemon
    models: dict[str, Path | str]
    vendor: Vendor | None = None
    simulation: Simulation | None = None

    def load(self, name: str) -> AbstractContextManager[libnnmux.Model]:
        return libnnmux.load(self.daemon.address, self.models[name], self.device)


def write_models(vendor: Vendor | None, uploads: Path, named: Path) -> dict[str, Path | str]:
    def write(folder: Path, name: str) -> Path:
        path = write_model(folder / f"{name}.onnx", GRAPHS[name])
        if vendor is None or vendor.wrap is None:
            return path
        wrapped = vendor.wrap(path, SHAPES.get(name, []))
        path.unlink(missing_ok=True)
        return wrapped

    if vendor is None or vendor.takes_uploads:
        write(named, "rectifier")
        return {name: write(uploads, name) for name in GRAPHS}
    for name in GRAPHS:
        write(named, name)
    return {name: name for name in GRAPHS}


@pytest.fixture(scope="module", params=[*BACKENDS, *VENDORS])
def subject(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Subject]:
    device, vendor = request.param, VENDORS.get(request.param)
    named = tmp_path_factory.mktemp("named")
    models = write_models(vendor, tmp_path_factory.mktemp("uploads"), named)
    if vendor is None:
        with private_daemon("--models", named) as daemon:
            require_backend(daemon, device)
            yield Subject(device, daemon, models)
        return
    with simulated_daemon(device, "--models", named, config=vendor.config) as (daemon, simulation):
        yield Subject(device, daemon, models, vendor, simulation)
        for path in named.iterdir():
            path.unlink()
        simulation.assert_released()


@pytest.fixture(autouse=True)
def skip_what_does_not_apply(request: pytest.FixtureRequest, subject: Subject) -> None:
    if subject.vendor is not None and request.node.originalname in subject.vendor.skipped:
        pytest.skip(subject.vendor.skipped[request.node.originalname])


@pytest.fixture
def rectifier(subject: Subject) -> Iterator[libnnmux.Model]:
    with subject.load("rectifier") as model:
        yield model


def rows(count: int) -> Array:
    return np.random.default_rng(count).standard_normal((count, 3), np.float32)


def assert_rectifies(model: libnnmux.Model, count: int) -> None:
    (y,) = model.infer({"x": rows(count), "b": BIAS})
    np.testing.assert_array_equal(y, np.maximum(rows(count) + BIAS, 0), strict=True)


def test_shapes_may_change_between_calls(rectifier: libnnmux.Model) -> None:
    for count in (1, 1000, 7, 1, 300_000):
        assert_rectifies(rectifier, count)


def test_a_tensor_may_be_empty_unless_the_vendor_forbids_it(
    subject: Subject, rectifier: libnnmux.Model
) -> None:
    assert_rectifies(rectifier, 1)
    takes_it = subject.vendor is None or subject.vendor.takes_empty_tensors
    with nullcontext() if takes_it else pytest.raises(libnnmux.Error):
        rectifier.infer({"x": rows(0), "b": BIAS})
    for count in (0, 7) if takes_it else (7,):
        assert_rectifies(rectifier, count)


def test_nan_and_infinity_pass_through(subject: Subject) -> None:
    x = np.array([np.nan, np.inf, -np.inf], np.float32)
    with subject.load("double") as model:
        np.testing.assert_array_equal(model.infer({"x": x})[0], x)


def test_an_output_may_be_an_input_a_constant_or_another_output(subject: Subject) -> None:
    x = np.array([-1, 2], np.float32)
    with subject.load("aliases") as model:
        outputs = model.infer({"x": x, "unused": x})
    assert [output.tolist() for output in outputs] == [[-1, 2], [4, 5], [0, 2], [0, 2]]


@pytest.mark.parametrize("priority", [Priority.REALTIME, Priority.NORMAL, Priority.BACKGROUND])
def test_a_binding_runs_again_and_again_in_each_class(
    rectifier: libnnmux.Model, priority: Priority
) -> None:
    with rectifier.bind({"x": rows(64), "b": BIAS}, priority) as binding:
        assert [binding.run() for _ in range(20)] == [0] * 20
        assert binding.device_seconds() > 0


def test_clients_at_once_get_their_own_answers(subject: Subject) -> None:
    def call(first: int) -> None:
        with subject.load("rectifier") as model:
            for count in range(first, first + 40, 4):
                assert_rectifies(model, count)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(call, range(1, 5)))


def test_a_stream_feeds_an_output_back(subject: Subject) -> None:
    with subject.load("total") as model, model.stream({"next": "total"}) as stream:
        x = np.array([1, 2], np.float32)
        sums = [model.infer({"x": x}, stream)[0].tolist() for _ in range(3)]
    assert sums == [[-1, -2], [-2, -4], [-3, -6]]


def test_a_deadline_stops_a_run_and_the_backend_goes_on(
    subject: Subject, tmp_path: Path, rectifier: libnnmux.Model
) -> None:
    options = ("--device", subject.device, "--deadline", "200")
    if subject.simulation is None:
        path = write_model(tmp_path / "endless.onnx", ENDLESS)
        result = subject.daemon.nnmux("run", path, "--fill", "t0=0", *options)
    else:
        # No vendor's runtime can stop a job, so this one ends by itself, late.
        with subject.simulation.fault("job", "sleep 600"):
            result = subject.daemon.nnmux(
                "run", subject.models["double"], "--fill", "x=0", *options
            )
    assert_failed(result, 1, "deadline")
    assert_rectifies(rectifier, 5)


def test_shapes_that_do_not_fit_each_other_are_refused(subject: Subject) -> None:
    with subject.load("sum") as model:
        with pytest.raises(libnnmux.Error, match=(subject.vendor or Vendor()).misfit):
            model.infer({"a": np.ones(2, np.float32), "b": np.ones(3, np.float32)})
        assert model.infer({"a": BIAS, "b": BIAS})[0].tolist() == (2 * BIAS).tolist()


def test_a_named_model_runs_where_the_client_asks_and_explain_says_so(subject: Subject) -> None:
    device = subject.device
    result = subject.daemon.nnmux("explain", "rectifier", "--device", device, "--json")
    plan = json.loads(succeeded(result))
    assert plan["device"] == device
    assert {step["device"] for step in plan["steps"]} == {device}
    assert plan["steps"][-1]["outputs"] == [[1, 3]]
