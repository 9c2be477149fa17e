"""Unmodified tritonclient, perf_analyzer and grpcurl against the daemon."""

import json
import queue
import re
import subprocess
import time

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype, triton_to_np_dtype

from tests.e2e.oip import TYPES, serving
from tests.e2e.support import write_model
from tests.e2e.tflite_cases import resources
from tests.e2e.tflite_writer import model_bytes
from tests.harness.remote_daemon import wait_until
from tests.harness.stock_clients import GRPCURL, PERF_ANALYZER, perf_analyzer

A = np.array([[1, 5, 3, 2], [4, 0, -1, 9]], np.float32)
B = np.full((2, 4), 0.5, np.float32)
ONES = np.ones(2, np.float32)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("oip")) as daemon:
        yield daemon


class Client:
    """One of tritonclient's two, whose calls differ a little."""

    def __init__(self, module, address):
        self.module = module
        self.stock = module.InferenceServerClient(address)

    def inputs(self, **arrays):
        made = []
        for name, array in arrays.items():
            made.append(self.module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
            made[-1].set_data_from_numpy(array)
        return made

    def infer(self, model, arrays, **options):
        return self.stock.infer(model, self.inputs(**arrays), **options)

    def describe(self, call, *arguments):
        options = {"as_json": True} if self.module is tritonclient.grpc else {}
        found = getattr(self.stock, call)(*arguments, **options)
        return found.get("config", found.get("models", found)) if options else found


@pytest.fixture(params=["socket", "tcp", "http"])
def client(request, server):
    made = {
        "socket": lambda: Client(tritonclient.grpc, f"unix:{server.socket}"),
        "tcp": lambda: Client(tritonclient.grpc, server.address),
        "http": lambda: Client(tritonclient.http, server.address_of("REST")),
    }[request.param]()
    yield made
    made.stock.close()


def refused(pattern):
    return pytest.raises(InferenceServerException, match=pattern)


def test_health_and_metadata(client):
    stock = client.stock
    assert stock.is_server_live() and stock.is_server_ready() and stock.is_model_ready("sums")
    assert not stock.is_model_ready("absent") and not stock.is_model_ready("broken")
    assert "sequence" in client.describe("get_server_metadata")["extensions"]
    metadata = client.describe("get_model_metadata", "sums")
    assert metadata["versions"] == ["1"]
    assert [
        (each["name"], each["datatype"], list(map(int, each["shape"])))
        for each in metadata["inputs"]
    ] == [("a", "FP32", [-1, 4]), ("b", "FP32", [-1, 4])]
    with refused("no model named 'absent'"):
        stock.get_model_metadata("absent")


def test_configuration_tells_of_batches_and_sequences(client):
    config = client.describe("get_model_config", "sums")
    assert config["max_batch_size"] > 0 and "sequence_batching" not in config
    assert config["output"][1]["data_type"] == "TYPE_FP32"
    assert list(map(int, config["output"][1]["dims"])) == [4]
    config = client.describe("get_model_config", "total")
    assert int(config["sequence_batching"]["max_sequence_idle_microseconds"]) == 60_000_000
    assert [each["name"] for each in config["input"] + config["output"]] == ["x", "y"]


def test_inference_gives_the_outputs_that_are_asked_for(client):
    result = client.infer("sums", {"b": B, "a": A}, request_id="first", parameters={"other": 1})
    np.testing.assert_array_equal(result.as_numpy("sum"), A + B)
    np.testing.assert_array_equal(result.as_numpy("difference"), A - B)
    response = result.get_response()
    assert (response["id"] if isinstance(response, dict) else response.id) == "first"
    wanted = [client.module.InferRequestedOutput("difference")]
    result = client.infer("sums", {"a": A, "b": B}, outputs=wanted)
    assert result.as_numpy("sum") is None
    np.testing.assert_array_equal(result.as_numpy("difference"), A - B)


def extremes(datatype):
    dtype = np.dtype(triton_to_np_dtype(datatype))
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        values = [limits.min, limits.max, limits.smallest_subnormal, 0.1, -0.0, np.nan, -np.inf]
        return np.array(values, dtype)
    if dtype.kind == "b":
        return np.array([True, False])
    return np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)


def test_every_type_comes_back_exactly(client):
    for datatype in TYPES:
        x = extremes(datatype)
        assert client.infer(datatype, {"x": x}).as_numpy("y").tobytes() == x.tobytes()
    for count in (0, 1920 * 1080 * 3):
        x = np.arange(count).astype(np.uint8)
        np.testing.assert_array_equal(client.infer("UINT8", {"x": x}).as_numpy("y"), x)


def test_every_type_comes_back_exactly_from_json(server):
    with tritonclient.http.InferenceServerClient(server.address_of("REST")) as stock:
        for datatype in TYPES:
            x = extremes(datatype)
            given = tritonclient.http.InferInput("x", x.shape, datatype)
            given.set_data_from_numpy(x, binary_data=False)
            wanted = [tritonclient.http.InferRequestedOutput("y", binary_data=False)]
            result = stock.infer(
                datatype, [given], outputs=wanted, request_compression_algorithm="gzip"
            )
            assert result.as_numpy("y").tobytes() == x.tobytes()


def test_typed_contents(server):
    def infer(datatype, field, values):
        tensor = {"name": "x", "datatype": datatype, "shape": [len(values)]}
        inputs = [tensor | {"contents": {f"{field}_contents": values}}]
        request = service_pb2.ModelInferRequest(model_name=datatype, inputs=inputs)
        return stub.ModelInfer(request).raw_output_contents[0]

    with grpc.insecure_channel(server.address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        for datatype in set(TYPES) - {"FP16"}:
            x = extremes(datatype)
            field = re.sub(r"(?<=int)(8|16|32)", "", datatype.lower())
            assert infer(datatype, field, x.tolist()) == x.tobytes()
        picture = np.arange(3 * 416 * 416, dtype=np.float32)
        assert infer("FP32", "fp32", picture.tolist()) == picture.tobytes()
        assert infer("UINT8", "uint", [200] * picture.size) == b"\xc8" * picture.size
        with pytest.raises(grpc.RpcError, match="element 1 is 128, which is out of the range"):
            infer("INT8", "int", [127, 128])
        with pytest.raises(grpc.RpcError, match="needs 4 bytes, but its data has 0"):
            infer("FP32", "fp64", [1.0])


def test_mistakes_are_named(client):
    with refused("input 'b' is missing"):
        client.infer("sums", {"a": A})
    with refused("input 'a': the type is float64, expected float32"):
        client.infer("sums", {"a": A.astype(np.float64), "b": B})
    with refused("no output 'z'"):
        client.infer("FP32", {"x": ONES}, outputs=[client.module.InferRequestedOutput("z")])
    with refused("BYTES"):
        client.infer("FP32", {"x": np.array([b"text"], object)})


def test_only_the_serving_version_answers(client):
    assert client.describe("get_model_metadata", "versioned")["versions"] == ["3"]
    result = client.infer("versioned", {"x": ONES}, model_version="3")
    np.testing.assert_array_equal(result.as_numpy("y"), -ONES)
    assert not client.stock.is_model_ready("versioned", "1")
    with refused("not the one that serves, which is 3"):
        client.infer("versioned", {"x": ONES}, model_version="1")


def test_classification(client):
    wanted = [client.module.InferRequestedOutput("sum", class_count=2)]
    result = client.infer("sums", {"a": A, "b": B}, outputs=wanted)
    assert result.as_numpy("sum").tolist() == [
        [b"5.500000:1:east", b"3.500000:2:south"],
        [b"9.500000:3", b"4.500000:0:north"],
    ]
    wanted = [client.module.InferRequestedOutput("y", class_count=9)]
    result = client.infer("FP32", {"x": np.array([np.nan, -1, 2], np.float32)}, outputs=wanted)
    assert result.as_numpy("y").tolist() == [b"2.000000:2", b"-1.000000:1", b"nan:0"]
    with refused("cannot be classified"):
        client.infer("BOOL", {"x": np.array([True])}, outputs=wanted)


def test_sequences_keep_their_own_state(client):
    def add(sequence, **flags):
        return client.infer("total", {"x": ONES}, sequence_id=sequence, **flags).as_numpy("y")[0]

    assert [add(1, sequence_start=True), add(1), add("1", sequence_start=True)] == [1, 2, 1]
    with refused("the shape is"):
        client.infer("total", {"x": A}, sequence_id=1, sequence_end=True)
    assert [add(1, sequence_end=True), add("1"), add("1", sequence_start=True)] == [3, 2, 1]
    with refused("needs sequence_start"):
        add(1)
    with refused("needs a sequence_id"):
        add(0)


def test_a_sequence_is_its_tenant_s_on_every_transport(server):
    tcp, rest = (
        Client(tritonclient.grpc, server.address),
        Client(tritonclient.http, server.address_of("REST")),
    )
    tcp.infer("total", {"x": ONES}, sequence_id=7, sequence_start=True)
    assert rest.infer("total", {"x": ONES}, sequence_id=7).as_numpy("y")[0] == 2
    with refused("needs sequence_start"):
        Client(tritonclient.grpc, f"unix:{server.socket}").infer(
            "total", {"x": ONES}, sequence_id=7
        )


def test_a_sequence_holds_a_model_s_variables(server):
    # A delay line: each answer is the input less that of two requests before.
    graphs = list(resources())[3]
    (server.folder / "models" / "delay.tflite").write_bytes(model_bytes(*graphs))
    client = Client(tritonclient.grpc, server.address)
    metadata = client.describe("get_model_metadata", "delay")
    given, answer = metadata["inputs"][0]["name"], metadata["outputs"][0]["name"]
    results = [
        client.infer(
            "delay", {given: np.full(3, x, np.float32)}, sequence_id=1, sequence_start=x == 1
        )
        for x in (1, 10, 100, 1000)
    ]
    assert [result.as_numpy(answer)[0] for result in results[2:]] == [99, 990]


def test_a_stream_answers_in_order_and_outlives_an_error(server):
    client, answers = Client(tritonclient.grpc, server.address), queue.Queue()
    client.stock.start_stream(lambda result, error: answers.put(error or result))
    for index, x in enumerate([ONES, ONES, A, ONES]):
        options = {"sequence_id": 9, "sequence_start": index == 0, "request_id": str(index)}
        client.stock.async_stream_infer("total", client.inputs(x=x), **options)
    first, second, error, last = (answers.get(timeout=60) for _ in range(4))
    client.stock.stop_stream()
    assert [each.as_numpy("y")[0] for each in (first, second, last)] == [1, 2, 3]
    assert last.get_response().id == "3" and "the shape is [2,4]" in error.message()
    assert last.get_response().parameters["triton_final_response"].bool_param


def test_a_timeout_stops_a_run(client):
    with refused("deadline"):
        client.infer("loop", {"count": np.array(1 << 40)}, timeout=20_000)
    assert client.infer("loop", {"count": np.array(1)}, timeout=2**63 - 1).as_numpy("y") == 1


@pytest.mark.parametrize(
    ("is_local", "level", "expected"),
    [(False, 1, "normal"), (False, 2, "background"), (True, 1, "realtime"), (True, 2, "normal")],
)
def test_priority_levels_start_at_the_tenant_s_highest_class(server, is_local, level, expected):
    name, address = (
        f"level{level}{is_local}",
        f"unix:{server.socket}" if is_local else server.address,
    )
    write_model(
        server.folder / "models" / f"{name}.onnx", "g (float[2] x) => (float[2] y) {y = Neg(x)}"
    )
    Client(tritonclient.grpc, address).infer(name, {"x": ONES}, priority=level)
    with grpc.insecure_channel(address) as channel:
        metrics = channel.unary_unary("/nnmux.v1.Inference/GetMetrics")(b"").decode(
            errors="replace"
        )
    lines = "".join(line for line in metrics.splitlines() if name in line)
    assert set(re.findall("realtime|normal|background", lines)) == {expected}


def test_statistics_count_runs(client):
    def statistics():
        return client.describe("get_inference_statistics", "FP64")["model_stats"][0]

    before = int(statistics().get("inference_count", 0))
    for _ in range(3):
        client.infer("FP64", {"x": np.zeros(1)})
    after = statistics()
    assert (
        int(after["inference_count"])
        == int(after["inference_stats"]["queue"]["count"])
        == before + 3
    )
    assert int(after["inference_stats"]["success"]["ns"]) > 0 and after["version"] == "1"
    assert len(client.describe("get_inference_statistics")["model_stats"]) > len(TYPES)


def test_the_repository_is_listed_but_not_changed(client):
    assert not client.stock.is_model_ready("broken")
    index = {each["name"]: each for each in client.describe("get_model_repository_index")}
    assert (index["versioned"]["version"], index["versioned"]["state"]) == ("3", "READY")
    assert index["broken"]["state"] == "UNAVAILABLE" and index["broken"]["reason"]
    for call in (client.stock.load_model, client.stock.unload_model):
        with refused("only an administrator"):
            call("sums")


def test_an_administrator_loads_and_unloads(server):
    def state():
        with grpc.insecure_channel(f"unix:{server.socket}") as channel:
            report = channel.unary_unary("/nnmux.v1.Inference/ManageModels")(b"\x0a\x04list")
        return re.search(rb'"name":"late","state":"(\w+)"', report)[1]

    write_model(
        server.folder / "models" / "late.onnx", "g (float[2] x) => (float[2] y) {y = Neg(x)}"
    )
    stock = tritonclient.grpc.InferenceServerClient(f"unix:{server.folder}/admin.sock")
    stock.load_model("late")
    assert state() == b"ready"
    stock.unload_model("late")
    assert state() == b"suspended"
    with refused("takes no parameter"):
        stock.load_model("late", config="{}")


def test_shared_memory_is_refused(client):
    client.stock.unregister_system_shared_memory()
    client.stock.unregister_cuda_shared_memory()
    assert not client.describe("get_system_shared_memory_status")
    with refused("not offered"):
        client.stock.register_system_shared_memory("region", "/key", 8)
    given = client.module.InferInput("x", [2], "FP32")
    given.set_shared_memory("region", 8)
    with refused("not offered"):
        client.stock.infer("FP32", [given])


def test_sequences_are_charged_until_they_have_been_idle(tmp_path):
    with serving(tmp_path, "allow_anonymous = true\n[remote.anonymous.limits]\nfds = 16") as daemon:
        client = Client(tritonclient.grpc, daemon.address)

        def starts(model, sequence):
            try:
                return client.infer(model, {"x": ONES}, sequence_id=sequence, sequence_start=True)
            except InferenceServerException as error:
                assert "fds" in error.message()
                return None

        for sequence in range(1, 40):
            wait_until(lambda: starts("brief", sequence), "idle sequences to end")  # noqa: B023
        with refused("idle for too long"):
            client.infer("brief", {"x": ONES}, sequence_id=1)
        assert not all(starts("total", sequence) for sequence in range(1, 20))


def test_an_idle_stream_does_not_hold_up_a_drain(tmp_path):
    with serving(tmp_path) as daemon:
        client, answers = Client(tritonclient.grpc, daemon.address), queue.Queue()
        client.stock.start_stream(lambda result, error: answers.put(error or result))
        client.stock.async_stream_infer("FP32", client.inputs(x=ONES))
        assert answers.get(timeout=60).as_numpy("y")[0] == 1
        start = time.monotonic()
        daemon.process.terminate()
        assert isinstance(answers.get(timeout=60), InferenceServerException)
        assert daemon.process.wait(60) == 0 and "without waiting" not in daemon.log
        assert time.monotonic() - start < 5  # When a drain gives up.


@pytest.mark.skipif(not PERF_ANALYZER.exists(), reason="'./run test' installs perf_analyzer")
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("sums", "-i grpc -b 2"),
        ("sums", "-i http --async --concurrency-range 4"),
        ("sums", "-i http --input-tensor-format json --output-tensor-format json"),
        ("total", "-i grpc --streaming --concurrency-range 2"),
    ],
)
def test_perf_analyzer(server, model, options):
    address = server.address if "grpc" in options else server.address_of("REST")
    report = perf_analyzer(model, "-u", address, *options.split(), window_ms=250)
    assert float(report["Inferences/Second"]) > 0 and "Server Queue" in report


@pytest.mark.skipif(not GRPCURL.exists(), reason="'./run test' installs grpcurl with micromamba")
def test_grpcurl_needs_only_reflection(server):
    def grpcurl(*arguments):
        command = [GRPCURL, "-plaintext", *arguments]
        return subprocess.check_output(command, text=True, timeout=60)

    service = "inference.GRPCInferenceService"
    assert service in grpcurl(f"unix://{server.socket}", "list").split()
    health = grpcurl(
        "-d", json.dumps({"service": service}), server.address, "grpc.health.v1.Health/Check"
    )
    assert json.loads(health) == {"status": "SERVING"}
    tensor = {
        "name": "x",
        "datatype": "UINT8",
        "shape": [3],
        "contents": {"uint_contents": [1, 2, 3]},
    }
    request = json.dumps({"model_name": "UINT8", "inputs": [tensor]})
    answer = json.loads(grpcurl("-d", request, server.address, f"{service}/ModelInfer"))
    assert answer["raw_output_contents"] == ["AQID"]
