"""Native plugins behind a real daemon: the examples, `op new`, and each kind of fault."""

import json
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
import pytest
from flatbuffers import flexbuffers
from numpy.lib.stride_tricks import sliding_window_view

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.e2e.tflite_writer import Op, Subgraph, Tensor, model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array
from tests.harness.paths import BIN

EXAMPLES = BIN.parent / "examples" / "ops"
TEST_PLUGINS = BIN.parent / "tests" / "ops"
VECTOR = np.array([1, -2, 3, -4], np.float32)
SHAPES = [(2, 9, 7, 3), (1, 1, 1, 1), (1, 40, 33, 8)]


def custom_model(path: Path, graph: str) -> Path:
    header = '<ir_version: 8, opset_import: ["": 17, "custom": 1]>'
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return path


def install(library: Path, target: Path) -> Path:
    shutil.copyfile(library, target)
    target.chmod(0o644)
    return target


@contextmanager
def plugin_daemon(folder: Path, settings: str = "") -> Iterator[Daemon]:
    """It has the examples, and the plugin `probes`."""
    ops = folder / "ops"
    ops.mkdir(mode=0o755)
    for name in ("median_blur", "correlation"):
        install(EXAMPLES / f"lib{name}.so", ops / f"{name}.so")
    install(TEST_PLUGINS / "libprobes.so", ops / "probes.so")
    (ops / "probes.toml").write_text("domain = 'custom'")
    (ops / "probes.toml").chmod(0o644)
    (folder / "nnmux.toml").write_text(settings)
    options = ("--ops", ops, "--config", folder / "nnmux.toml", "--threads", "2")
    with private_daemon(*options, quiet=True) as running:
        yield running


@pytest.fixture(scope="module")
def served(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    with plugin_daemon(tmp_path_factory.mktemp("served")) as running:
        yield running


def median_blur(x: Array, size: int) -> Array:
    margin = (size // 2, size // 2)
    padded = np.pad(x, ((0, 0), margin, margin, (0, 0)), "edge")
    return np.asarray(np.median(sliding_window_view(padded, (size, size), (1, 2)), (-2, -1)))


def correlation(first: Array, second: Array, radius: int) -> Array:
    margin, side = (radius, radius), 2 * radius + 1
    padded = np.pad(second, ((0, 0), margin, margin, (0, 0)))
    shifted = sliding_window_view(padded, (side, side), (1, 2))
    costs: Array = (first[..., None, None] * shifted).mean(3)
    return costs.reshape(*first.shape[:3], side * side)


def picture(shape: tuple[int, ...]) -> Array:
    return np.random.default_rng(1).standard_normal(shape, np.float32)


# Each model is Neg(operator(Abs(x), ...)), where Correlation's second input is x.
CASES = {
    "MedianBlur": ("a", {"size": 5}, lambda x: -median_blur(np.abs(x), 5)),
    "Correlation": ("a, x", {"radius": 2}, lambda x: -correlation(np.abs(x), x, 2)),
}


@pytest.mark.parametrize("name", CASES)
def test_an_example_in_the_middle_of_an_onnx_model(
    served: Daemon, tmp_path: Path, name: str
) -> None:
    inputs, attributes, reference = CASES[name]
    stated = ", ".join(f"{key} = {value}" for key, value in attributes.items())
    path = custom_model(
        tmp_path / "model.onnx",
        f"""g (float[n, h, w, c] x) => (float[n, h, w, k] y) {{
            a = Abs(x)  b = custom.{name} <{stated}> ({inputs})  y = Neg(b) }}""",
    )
    with libnnmux.load(served.address, path) as model:
        for x in map(picture, SHAPES):
            np.testing.assert_allclose(model.infer({"x": x})[0], reference(x), atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_an_example_in_the_middle_of_a_tflite_model(
    served: Daemon, tmp_path: Path, name: str
) -> None:
    inputs, attributes, reference = CASES[name]
    fed = picture(SHAPES[0])
    expected = reference(fed)
    x, a, b, y = Tensor(fed), Tensor(fed), Tensor(expected), Tensor(expected)
    options = bytes(flexbuffers.Dumps(attributes))
    custom = Op(name, [a] if inputs == "a" else [a, x], [b], custom_options=options)
    graph = Subgraph(Op("ABS", [x], [a]), custom, Op("NEG", [b], [y]))
    (path := tmp_path / "model.tflite").write_bytes(model_bytes(graph))
    with libnnmux.load(served.address, path) as model:
        np.testing.assert_allclose(model.infer({graph.name(x): fed})[0], expected, atol=1e-5)


def test_neighbours_cross_once_and_are_timed_apart(served: Daemon, tmp_path: Path) -> None:
    path = custom_model(
        tmp_path / "model.onnx",
        """g (float[1, 6, 6, 2] x) => (float[1, 6, 6, 2] y) {
            a = Abs(x)  b = custom.MedianBlur(a)  c = custom.Total(b, b)  y = Neg(c) }""",
    )
    plan = json.loads(succeeded(served.nnmux("explain", path, "--json")))
    timed = [step["op"] for step in plan["steps"] if step["device"] == "ops"]
    assert (timed, plan["partitions"]) == (["custom::MedianBlur", "Total"], 3)
    x = picture((1, 6, 6, 2))
    with libnnmux.load(served.address, path) as model:
        np.testing.assert_array_equal(model.infer({"x": x})[0], -2 * median_blur(np.abs(x), 3))


def test_a_new_project_builds_passes_its_test_and_runs(
    served: Daemon, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    assert "make -C Triple test" in succeeded(served.nnmux("op", "new", "Triple"))
    assert_failed(served.nnmux("op", "new", "Triple"), 1, "'Triple'", "exists")
    assert_failed(served.nnmux("op", "new", "../up"), 1, "'../up'", "letters")

    def make_test() -> subprocess.CompletedProcess[str]:
        return subprocess.run(["make", "-C", "Triple", "test"], capture_output=True, text=True)

    assert "all tests passed" in succeeded(make_test())
    succeeded(served.nnmux("op", "add", "Triple/Triple.so"))
    graph = "g (float[4] x) => (float[4] y) { y = custom.Triple <scale = 3.0> (x) }"
    with libnnmux.load(served.address, custom_model(tmp_path / "model.onnx", graph)) as model:
        np.testing.assert_array_equal(model.infer({"x": VECTOR})[0], 3 * VECTOR)

    source = Path("Triple/Triple.c")
    source.write_text(source.read_text().replace("x[i] * scale", "x[i] + scale"))
    assert make_test().returncode != 0


@pytest.fixture(scope="module")
def impatient(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Daemon]:
    waits = ("init", "compile", "run", "release")
    settings = "[backends.ops]\n" + "".join(f"{wait}_timeout = '2s'\n" for wait in waits)
    # It has no OpenCL, whose driver could take longer than that to start.
    settings += "settings.library = 'libAbsentOpenCL.so'"
    with plugin_daemon(tmp_path_factory.mktemp("impatient"), settings) as running:
        yield running


def test_an_opencl_operator_says_why_it_cannot_run(impatient: Daemon, tmp_path: Path) -> None:
    graph = "g (float[1,2,2,1] x) => (float[1,2,2,81] y) { y = custom.Correlation(x, x) }"
    result = impatient.nnmux("run", custom_model(tmp_path / "model.onnx", graph))
    assert_failed(result, 1, "'correlation'", "libAbsentOpenCL.so")


@pytest.fixture
def bystanders(impatient: Daemon, tmp_path: Path) -> Iterator[None]:
    """A built-in model and another plugin's run throughout the test, and never fail."""
    plain = write_model(
        tmp_path / "plain.onnx", "g (float[1,5,5,1] x) => (float[1,5,5,1] y) { y = Abs(x) }"
    )
    graph = "g (float[1,5,5,1] x) => (float[1,5,5,1] y) { y = custom.MedianBlur(x) }"
    blur = custom_model(tmp_path / "blur.onnx", graph)
    x = picture((1, 5, 5, 1))
    stop = threading.Event()
    with (
        libnnmux.load(impatient.address, plain) as first,
        libnnmux.load(impatient.address, blur) as second,
        ThreadPoolExecutor() as pool,
    ):

        def run_both() -> None:
            np.testing.assert_array_equal(first.infer({"x": x})[0], np.abs(x))
            np.testing.assert_array_equal(second.infer({"x": x})[0], median_blur(x, 3))

        def keep_running() -> None:
            while not stop.wait(0.01):
                run_both()

        running = pool.submit(keep_running)
        yield
        stop.set()
        running.result()
        run_both()


def faulty_model(folder: Path, where: str, what: str) -> Path:
    node = f'custom.Faulty <where = "{where}", what = "{what}"> (a)'
    graph = f"g (float[n] x) => (float[n] y) {{ a = Abs(x)  b = {node}  y = Neg(b) }}"
    return custom_model(folder / f"{where}-{what}.onnx", graph)


CALLBACKS = ("validate", "infer_shapes", "init", "prepare", "compute")


@pytest.mark.usefixtures("bystanders")
@pytest.mark.parametrize(
    ("where", "what", "cause"),
    [
        *((where, "fail", f"{where}: as asked") for where in CALLBACKS),
        *((where, "crash", "SIGSEGV") for where in CALLBACKS),
        ("init", "hang", "2000 ms"),
        ("compute", "hang", "2000 ms"),
        ("infer_shapes", "huge", "over the limit"),
        ("prepare", "scratch", "over the limit"),
    ],
)
def test_a_fault_names_the_plugin_and_spares_other_models(
    impatient: Daemon, tmp_path: Path, where: str, what: str, cause: str
) -> None:
    with (
        pytest.raises(libnnmux.Error) as raised,
        libnnmux.load(impatient.address, faulty_model(tmp_path, where, what)) as model,
    ):
        model.infer({"x": VECTOR})
    assert "'probes'" in str(raised.value) and cause in str(raised.value)


@pytest.mark.usefixtures("bystanders")
@pytest.mark.parametrize("what", ["crash", "hang"])
def test_a_fault_in_destroy_is_reported(impatient: Daemon, tmp_path: Path, what: str) -> None:
    def backend() -> dict[str, Any]:
        rows = json.loads(succeeded(impatient.nnmux("status", "--json")))["backends"]
        return dict(next(row for row in rows if row["name"] == "ops"))

    with libnnmux.load(impatient.address, faulty_model(tmp_path, "destroy", what)) as model:
        np.testing.assert_array_equal(model.infer({"x": VECTOR})[0], -np.abs(VECTOR))
        before = backend()["restarts"]
    deadline = time.monotonic() + 30
    while backend()["restarts"] == before:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert "'probes'" in json.dumps(backend())


@pytest.mark.usefixtures("bystanders")
@pytest.mark.parametrize(
    ("flaw", "cause"),
    [
        ("crash_on_load", "SIGSEGV"),
        ("hang_on_load", "2000 ms"),
        ("missing_symbol", "undefined symbol: defined_nowhere"),
        ("no_entry", "exports none of"),
        ("foreign", "was built for RISC-V"),
    ],
)
def test_a_library_that_cannot_be_opened_is_refused(
    impatient: Daemon, tmp_path: Path, flaw: str, cause: str
) -> None:
    library = TEST_PLUGINS / f"lib{'probes' if flaw == 'foreign' else flaw}.so"
    copy = install(library, tmp_path / f"{flaw}.so")
    if flaw == "foreign":
        machine_field, risc_v = 18, 243
        with copy.open("r+b") as file:
            file.seek(machine_field)
            file.write(bytes([risc_v]))
    assert_failed(impatient.nnmux("op", "add", copy), 1, f"'{flaw}'", cause)
