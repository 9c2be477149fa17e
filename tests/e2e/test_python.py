"""The Python package, beside ONNX Runtime in the same process."""

import asyncio
import gc
import json
import multiprocessing
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

from tests.e2e.support import real_file, write_model
from tests.harness.daemon import private_daemon
from tests.harness.paths import ROOT
from tests.harness.remote_daemon import remote_daemon

nnmux = pytest.importorskip("nnmux", reason="needs python3-dev and pybind11-dev at build time")

TWO_OUTPUTS = """g (float[n,3] x, float[3] y) => (float[n,3] sum, float[n,3] product) {
    sum = Add(x, y)
    product = Mul(x, y)
}"""
ACCUMULATOR = "g (float[n] x, float[n] h) => (float[n] y, float[n] h2) {h2 = Add(x, h) y = Neg(h2)}"
# Hours of work, in small steps.
ENDLESS = """g (float[1] x) => (float[1] y) {
    n = Constant<value = int64 {100000000000}>()
    go = Constant<value = bool {1}>()
    y = Loop(n, go, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e) {
        d = Identity(c)
        e = Sin(a)
    }>
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3)
Y = np.float32([1, 2, 3])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    write_model(models / "two.onnx", TWO_OUTPUTS)
    write_model(models / "accumulator.onnx", ACCUMULATOR)
    write_model(models / "endless.onnx", ENDLESS)
    return models


@pytest.fixture(scope="module", autouse=True)
def served(folder):
    with private_daemon("--models", folder) as daemon, pytest.MonkeyPatch.context() as patch:
        patch.setenv("NNMUX_ADDRESS", daemon.address)
        yield daemon


def assert_same(ours, theirs):
    assert [(a.dtype, a.shape) for a in ours] == [(a.dtype, a.shape) for a in theirs]
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(a, b)


def test_a_path_bytes_and_a_name_all_load(folder):
    path = folder / "two.onnx"
    for source in (path, str(path), path.read_bytes(), bytearray(path.read_bytes()), "two"):
        assert_same(nnmux.InferenceSession(source).run(None, {"y": Y, "x": X}), [X + Y, X * Y])


def test_it_takes_onnx_runtimes_arguments(folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
    session = nnmux.InferenceSession(
        str(folder / "two.onnx"), sess_options=options, providers=providers, enable_fallback=0
    )
    results = session.run(["product"], {"x": X, "y": Y}, onnxruntime.RunOptions())
    assert_same(results, [X * Y])
    assert session.get_session_options() is options


def test_it_has_what_programs_ask_of_onnx_runtimes_module():
    assert nnmux.get_device() == onnxruntime.get_device()
    ours, theirs = nnmux.SessionOptions(), onnxruntime.SessionOptions()
    for name in ("intra_op_num_threads", "graph_optimization_level", "enable_cpu_mem_arena"):
        assert int(getattr(ours, name)) == int(getattr(theirs, name))


@pytest.mark.parametrize("names", [None, [], ["product", "sum"], ("sum",), ["sum", "sum"]])
def test_outputs_come_as_onnx_runtime_gives_them(folder, names):
    ours, theirs = (
        runtime.InferenceSession(folder / "two.onnx").run(names, {"x": X, "y": Y})
        for runtime in (nnmux, onnxruntime)
    )
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "x",
    [X.tolist(), np.asfortranarray(X), X[::-1], X.astype(">f4"), X[:0], np.broadcast_to(Y, (4, 3))],
    ids=["list", "by columns", "reversed", "big-endian", "empty", "broadcast"],
)
def test_any_layout_of_an_input_gives_the_same(x):
    dense = np.array(x, np.float32)
    results = nnmux.InferenceSession("two").run(None, {"x": x, "y": Y})
    assert_same(results, [dense + Y, dense * Y])


@pytest.mark.parametrize(
    "dtype",
    [
        *[
            "bool",
            "uint8",
            "int8",
            "uint16",
            "int16",
            "uint32",
            "int32",
            "uint64",
            "int64",
            "float16",
            "float32",
            "float64",
        ]
    ]
    + [ml_dtypes.bfloat16],
)
def test_each_type_and_a_scalar_go_there_and_back(tmp_path, dtype):
    name = np.dtype(dtype).name
    name = {"float32": "float", "float64": "double"}.get(name, name)
    path = write_model(tmp_path / "m.onnx", f"g ({name} x) => ({name} y) {{ y = Identity(x) }}")
    session = nnmux.InferenceSession(path)
    assert session.get_inputs()[0].type == f"tensor({name})"
    for value in (np.ones((), dtype), np.ones((), dtype)[()], 1):
        assert_same(session.run(None, {"x": value}), [np.ones((), dtype)])


@pytest.mark.parametrize("name", ["silero_vad.onnx", "fastestdet.onnx"])
def test_real_models_describe_themselves_as_in_onnx_runtime(name):
    ours, theirs = (runtime.InferenceSession(real_file(name)) for runtime in (nnmux, onnxruntime))
    assert [(port.name, port.type, port.shape) for port in ours.get_inputs()] == [
        (port.name, port.type, port.shape) for port in theirs.get_inputs()
    ]
    assert [(port.name, port.type) for port in ours.get_outputs()] == [
        (port.name, port.type) for port in theirs.get_outputs()
    ]
    for field, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), field), field


def test_metadata_is_onnx_runtimes(folder):
    model = onnx.load(folder / "two.onnx")
    model.producer_name, model.domain, model.model_version = "maker", "org.example", -7
    model.doc_string, model.graph.doc_string = "about the model", "about the graph"
    onnx.helper.set_model_props(model, {"characters": "a\n字\n", "empty": ""})
    ours, theirs = (
        runtime.InferenceSession(model.SerializeToString()).get_modelmeta()
        for runtime in (nnmux, onnxruntime)
    )
    assert vars(ours) == {field: getattr(theirs, field) for field in vars(ours)}


@pytest.mark.parametrize(
    ("names", "feed", "options", "mention"),
    [
        (None, {"x": X}, {}, "'y'"),
        (None, {"x": X, "y": Y, "z": Y}, {}, "'z'"),
        (None, {"x": X.astype(np.float64), "y": Y}, {}, "float64"),
        (None, {"x": X.T, "y": Y}, {}, "[3,2]"),
        (None, {"x": np.array(["a"]), "y": Y}, {}, "'x' has the type <U1"),
        (None, {"x": [[1], [2, 3]], "y": Y}, {}, "input 'x'"),
        (["total"], {"x": X, "y": Y}, {}, "no output 'total'; expected one of 'sum', 'product'"),
        (None, {"x": None, "y": Y}, {}, "'x' is None"),
        (None, {"x\0z": X, "y": Y}, {}, "NUL"),
        (None, {"": X, "y": Y}, {}, "name is empty"),
        (None, {"x": X, "y": Y}, {"priority": "high"}, "'high'"),
        (None, {"x": X, "y": Y}, {"deadline": -1}, "-1"),
    ],
)
def test_a_wrong_call_names_its_cause(names, feed, options, mention):
    with pytest.raises(ValueError) as caught:
        nnmux.InferenceSession("two").run(names, feed, **options)
    assert isinstance(caught.value, nnmux.InvalidArgument) and mention in str(caught.value)


def test_a_failed_load_names_its_cause(tmp_path):
    for source in (tmp_path / "gone.onnx", "gone"):
        with pytest.raises(FileNotFoundError, match="gone"):
            nnmux.InferenceSession(source)
    with pytest.raises(ConnectionError, match="nowhere"):
        nnmux.InferenceSession("two", address=tmp_path / "nowhere")
    with pytest.raises(ValueError, match="NUL"):
        nnmux.InferenceSession("two\0more")
    with pytest.raises(nnmux.Unsupported, match="npu"):
        nnmux.InferenceSession("two", device="npu")


def test_returned_arrays_are_the_callers_for_good():
    session = nnmux.InferenceSession("two")
    kept = [session.run(["sum"], {"x": X + step, "y": Y})[0] for step in range(50)]
    kept[0] += 1
    del session
    gc.collect()
    assert_same(kept, [X + 1 + Y] + [X + step + Y for step in range(1, 50)])


def test_a_session_lets_go_of_its_model_when_it_is_dropped(served, tmp_path):
    def labels():
        return served.nnmux("status", "--json").stdout

    session = nnmux.InferenceSession(write_model(tmp_path / "brief.onnx", ACCUMULATOR, opset=16))
    assert "brief.onnx" in labels()
    gc.disable()
    try:
        del session
        assert "brief.onnx" not in json.dumps(json.loads(labels())["clients"])
    finally:
        gc.enable()


def test_threads_share_a_session():
    session = nnmux.InferenceSession("two")

    def work(rows):
        x = np.full((rows, 3), rows, np.float32)
        for _ in range(50):
            assert_same(session.run(None, {"x": x, "y": Y}), [x + Y, x * Y])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(1, 25)))


def test_a_run_releases_the_gil_and_ends_at_its_deadline():
    session = nnmux.InferenceSession("endless", deadline=2)
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(time.monotonic())

    thread = threading.Thread(target=tick)
    thread.start()
    start = time.monotonic()
    with pytest.raises(TimeoutError):
        session.run(None, {"x": [1]})
    done.set()
    thread.join()
    assert any(start + 0.2 < moment < start + 1.8 for moment in ticks)


def test_a_binding_uses_shared_arrays_in_place():
    whole = nnmux.shared_zeros((4, 3))
    x, y = whole[2:], nnmux.shared_array(Y)
    binding = nnmux.InferenceSession("two").bind({"x": x, "y": y}, {"product": whole[:2]})
    for step in range(3):
        x[...] = X + step
        assert_same(binding.run(), [X + step + Y, (X + step) * Y])
    assert_same([whole[:2], binding.outputs["sum"]], [(X + 2) * Y, X + 2 + Y])


def test_a_binding_cuts_an_output_to_the_shape_that_the_data_gives(tmp_path):
    graph = "g (float[4] x) => (int64[1,n] at) { at = NonZero(x) }"
    session = nnmux.InferenceSession(write_model(tmp_path / "m.onnx", graph))
    x = nnmux.shared_array([0, 5, 0, 7], np.float32)
    with pytest.raises(ValueError, match="'at' depends on the data"):
        session.bind({"x": x})
    binding = session.bind({"x": x}, {"at": nnmux.shared_zeros((1, 4), np.int64)})
    assert_same(binding.run(), [np.int64([[1, 3]])])


def test_only_dense_shared_arrays_can_be_bound():
    session, y = nnmux.InferenceSession("two"), nnmux.shared_array(Y)
    with pytest.raises(ValueError, match="'x' is not in shared memory"):
        session.bind({"x": X.tolist(), "y": y})
    with pytest.raises(ValueError, match="'x' is not in shared memory"):
        session.bind({"x": X, "y": y})
    with pytest.raises(ValueError, match="'x' is not dense"):
        session.bind({"x": nnmux.shared_array(X)[::-1], "y": y})


def test_streams_keep_their_own_state():
    session = nnmux.InferenceSession("accumulator")
    first, second = (session.stream({"h2": "h"}, shapes={"h": [3]}) for _ in range(2))
    for step in (1, 2):
        assert_same(first.run(None, {"x": Y}), [-step * Y])
    assert_same(second.run(["y"], {"x": Y}), [-Y])
    assert_same(first.bind({"x": nnmux.shared_array(Y)}).run(), [-3 * Y])
    with pytest.raises(ValueError, match="no output 'h2'"):
        first.run(["h2"], {"x": Y})
    assert first.stats().frames == 3
    first.reset()
    assert_same(first.run(None, {"x": Y}), [-Y])


def test_asyncio_runs_sessions_streams_and_bindings():
    session = nnmux.InferenceSession("two")
    stream = nnmux.InferenceSession("accumulator").stream({"h2": "h"}, shapes={"h": [3]})
    binding = session.bind({"x": nnmux.shared_array(X), "y": nnmux.shared_array(Y)})

    async def main():
        return await asyncio.gather(
            binding.arun(),
            session.arun(["sum"], {"x": X, "y": Y}, priority="background"),
            *(stream.arun(None, {"x": Y}) for _ in range(20)),
        )

    bound, plain, *steps = asyncio.run(main())
    assert_same(bound + plain, [X + Y, X * Y, X + Y])
    assert_same([y for (y,) in steps], [-step * Y for step in range(1, 21)])


def test_cancelling_a_task_stops_its_bound_run():
    binding = nnmux.InferenceSession("endless").bind(
        {"x": nnmux.shared_zeros(1)}, {"y": nnmux.shared_zeros(1)}
    )

    async def main():
        # Again and again, also while it waits for the run to stop.
        for _ in range(10):
            task = asyncio.create_task(binding.arun())
            await asyncio.sleep(0.005)
            while task.cancel():
                await asyncio.sleep(0)
            assert task.cancelled()
        for _ in range(2):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(binding.arun(), 0.05)

    asyncio.run(main())


def test_run_async_calls_back_as_onnx_runtime_does():
    session, answers = nnmux.InferenceSession("two"), queue.Queue()
    session.run_async(["sum"], {"x": X, "y": Y}, lambda *answer: answers.put(answer), "mine")
    outputs, user_data, error = answers.get(timeout=60)
    assert_same(outputs, [X + Y])
    assert (user_data, error) == ("mine", "")
    session.run_async(None, {"x": X}, lambda *answer: answers.put(answer), None)
    assert "'y'" in answers.get(timeout=60)[2]


def test_run_async_takes_the_feed_as_it_is_at_the_call():
    session, answers, feed = nnmux.InferenceSession("two"), queue.Queue(), {"y": Y}
    for step in range(40):
        feed["x"] = X + step
        session.run_async(["sum"], feed, lambda *answer: answers.put(answer), step)
    for _ in range(40):
        outputs, step, _ = answers.get(timeout=60)
        assert_same(outputs, [X + step + Y])


@pytest.mark.parametrize("is_remote", [False, True], ids=["local", "remote"])
def test_every_way_of_running_works_before_and_after_a_restart(folder, tmp_path, is_remote):
    def daemon_on(address):
        return remote_daemon(tmp_path, "--models", folder, "--listen", address, "--allow-anonymous")

    def check():
        assert_same(session.run(None, {"x": X, "y": Y}), [X + Y, X * Y])
        assert_same(asyncio.run(session.arun(["product"], {"x": X, "y": Y})), [X * Y])
        assert_same(binding.run(), [X + Y, X * Y])
        binding.outputs["sum"][...] = 0
        assert_same(asyncio.run(binding.arun()), [X + Y, X * Y])
        for step in (1, 2):
            assert_same(stream.run(None, {"x": Y}), [-step * Y])

    with daemon_on("127.0.0.1:0") as daemon:
        port = daemon.address
        address = port if is_remote else daemon.socket
        session = nnmux.InferenceSession("two", address=address)
        binding = session.bind({"x": nnmux.shared_array(X), "y": nnmux.shared_array(Y)})
        stream = nnmux.InferenceSession("accumulator", address=address).stream(
            {"h2": "h"}, shapes={"h": [3]}
        )
        check()
        with pytest.raises(nnmux.DeadlineMissed):
            nnmux.InferenceSession("endless", address=address).run(None, {"x": [1]}, deadline=0.05)
        if is_remote:
            with pytest.raises(PermissionError, match="anonymous"):
                nnmux.InferenceSession(folder / "two.onnx", address=address)
    with daemon_on(port):
        with pytest.raises(nnmux.StateLost):
            stream.run(None, {"x": Y})
        stream.reset()
        check()


def test_sessions_leave_no_fd_behind():
    def use_one():
        session = nnmux.InferenceSession("two")
        asyncio.run(session.arun(None, {"x": X, "y": Y}))
        asyncio.run(session.bind({"x": nnmux.shared_array(X), "y": nnmux.shared_array(Y)}).arun())
        return len(os.listdir("/proc/self/fd"))

    first = use_one()
    assert min([use_one() for _ in range(20)][-5:]) <= first


def run_program(text):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "build" / "python")}
    result = subprocess.run(
        [sys.executable, "-c", text], env=environment, capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0, result.stderr


LEAVES_RUNS_IN_FLIGHT = """
import asyncio, contextlib, threading, nnmux

def repeat(feed):
    while True:
        with contextlib.suppress(ValueError):
            session.run(None, feed)

session = nnmux.InferenceSession("two")
for feed in 2 * [{"x": [[1, 1, 1]], "y": [1, 2, 3]}, {}]:
    threading.Thread(target=repeat, args=[feed], daemon=True).start()
with contextlib.suppress(asyncio.TimeoutError):
    asyncio.run(asyncio.wait_for(nnmux.InferenceSession("endless").arun(None, {"x": [1]}), 0.2))
"""


def test_a_program_exits_cleanly_with_runs_in_flight():
    run_program(LEAVES_RUNS_IN_FLIGHT)


def test_a_pickled_session_runs_in_a_spawned_process():
    session = nnmux.InferenceSession("two")
    assert_same(pickle.loads(pickle.dumps(session)).run(["sum"], {"x": X, "y": Y}), [X + Y])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same(pool.apply(session.run, (["sum"], {"x": X, "y": Y})), [X + Y])


FORKS = """
import asyncio, multiprocessing, os, sys, grpc, nnmux
from google.protobuf import descriptor_pb2

def add(value):
    return nnmux.InferenceSession("two").run(["sum"], {"x": [[value] * 3], "y": [1, 2, 3]})[0][0, 2]

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(add, range(4)) == [3, 4, 5, 6]

session = nnmux.InferenceSession("two")
feed = {"x": [[1, 1, 1]], "y": [1, 2, 3]}
(kept,) = session.run(["sum"], feed)
stream = session.stream()
def in_stream():
    asyncio.run(stream.arun(None, feed))
in_stream()
for attempt in (lambda: session.run(None, feed), lambda: add(0), in_stream):
    if os.fork() == 0:
        kept[...] = 0
        try:
            attempt()
        except nnmux.Error as error:
            del session
            sys.exit(0 if "spawn" in str(error) else 1)
        sys.exit(2)
    assert os.wait()[1] == 0
assert kept.tolist() == session.run(["sum"], feed)[0].tolist() == [[2, 3, 4]]
with grpc.insecure_channel("unix:" + os.environ["NNMUX_ADDRESS"]) as channel:
    assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\\x08\\x01"
"""


def test_forked_children_connect_afresh_or_are_told_why_not_and_leave_the_parent_whole():
    run_program(FORKS)
