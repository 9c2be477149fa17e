"""Past a fixed limit, the refusal names it and comes under a cap on memory and time."""

import gzip
import threading
from contextlib import ExitStack, closing, contextmanager

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from tritonclient.grpc.service_pb2 import ModelInferRequest

from tests.e2e.caps import MIB, capped
from tests.e2e.interfaces import administer, everywhere
from tests.e2e.oip import ask, connect
from tests.e2e.plugins import copy_plugin, registry_in
from tests.e2e.support import assert_failed, write_model
from tests.e2e.test_grpc import call
from tests.e2e.tflite_writer import Op, Subgraph, Tensor, model_bytes
from tests.harness.daemon import COMMAND_SECONDS, run_program
from tests.harness.libnnmux import Error
from tests.harness.paths import BIN
from tests.harness.remote_daemon import wait_until

EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
INVALID = grpc.StatusCode.INVALID_ARGUMENT
NEGATE = "g (float[N] x) => (float[N] y) { y = Neg(x) }"
NAMED = {"model": {"name": "negate"}}
NATIVE = "/nnmux.v1.Inference/"
TRITON = "/inference.GRPCInferenceService/"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name in ("models", "ops"):
        (folder / name).mkdir(0o755)
    write_model(folder / "models" / "negate.onnx", NEGATE)
    with everywhere(folder, 'message_size = "1 MiB"\n[ops]\nfolder = "ops"') as daemon:
        yield daemon


@pytest.fixture
def channel(server):
    """The administrator's, whom no tenant's limit stops first."""
    with grpc.insecure_channel(f"unix:{server.folder}/admin.sock") as opened:
        yield opened


@pytest.fixture
def token(channel):
    session = call(channel, "OpenSession", {})
    yield next(session).token
    session.cancel()


@contextmanager
def refused(server, code, mention, **cap):
    with capped(server.process.pid, **cap), pytest.raises(grpc.RpcError) as refusal:
        yield
    assert (refusal.value.code(), mention in refusal.value.details()) == (code, True), refusal.value


def plugin(name="p", files=("p.so",), content=b""):
    return {
        "action": "add",
        "name": name,
        "files": [{"name": f, "content": content} for f in files],
    }


ONE = {"shape": [1], "data": bytes(4)}
REQUESTS = {
    "rank": ("Infer", NAMED | {"inputs": [{"shape": [1] * 17}]}, EXHAUSTED, "limit of 16"),
    "tensor": ("Infer", NAMED | {"inputs": [{"shape": [2**30 + 1]}]}, EXHAUSTED, "4 GiB"),
    "strides": (
        "Infer",
        NAMED | {"inputs": [ONE | {"shape": [3], "strides": [2**32]}]},
        EXHAUSTED,
        "reach past 4294967296",
    ),
    "fields": ("Infer", NAMED | {"inputs": [{}] * 2**18}, EXHAUSTED, "262144 fields"),
    "runs": ("Explain", NAMED | {"inputs": [ONE], "runs": 10_001}, EXHAUSTED, "at most 10000"),
    "trace": ("Trace", {"milliseconds": 60_001}, INVALID, "1 to 60000"),
    "period": ("OpenStream", NAMED | {"period_ns": 3600 * 10**9 + 1}, INVALID, "3600000000000"),
    "queue": ("OpenStream", NAMED | {"queue_limit": 1025}, EXHAUSTED, "at most 1024"),
    "plugin files": ("ManageOps", plugin(files=map(str, range(65))), EXHAUSTED, "limit of 64"),
    "plugin name": ("ManageOps", plugin(name="p" * 101), INVALID, "up to 100"),
    "plugin file name": ("ManageOps", plugin(files=["p" * 201]), INVALID, "up to 200"),
    "plugin settings": (
        "ManageOps",
        plugin(files=["p.so", "p.toml"], content=b" " * (MIB + 1)),
        INVALID,
        "larger than 1 MiB",
    ),
}


@pytest.mark.parametrize("limit", REQUESTS)
def test_a_request(server, channel, token, limit):
    method, request, code, mention = REQUESTS[limit]
    with refused(server, code, mention):
        call(channel, method, request, token)


def test_a_device(server, channel, token):
    with refused(server, INVALID, "at most 1000"):
        list(call(channel, "LoadModel", [{"name": "negate", "device": "c" * 1001}], token))


def ints(name, values):
    return f"int64[{len(values)}] {name} = {{{','.join(map(str, values))}}}"


def chain(length):
    nodes = " ".join(f"v{index + 1} = Sin(v{index})" for index in range(length))
    return f"g (float[1] v0) => (float[1] v{length}) {{ {nodes} }}"


def of_one_float(constants, nodes):
    return f"g (float[1] x) => (float[] y) <{', '.join(constants)}> {{ {nodes} }}"


# Each is run on inputs of zeros, of these shapes.
MODELS = {
    "inline outputs": (
        f"""g (float[1] x) => (float[] y, float[] z) <{ints("n", [50 * MIB])}> {{
            y = Expand(x, n) z = Neg(y) }}""",
        "beside 209715200 of other outputs",
    ),
    "working memory": (
        of_one_float(
            [ints("n", [2**30])],
            "a = Expand(x, n) b = Softmax(a) c = Softmax(b) d = Sum(a, b, c) e = Softmax(d) "
            "y = ReduceMax(e)",
        ),
        "limit of 8 GiB",
    ),
    "borders": (
        of_one_float(
            [ints("n", [2] * 8), ints("pads", [1] * 16)],
            'a = Expand(x, n) y = Pad<mode = "edge">(a, pads)',
        ),
        "borders and corners, over the limit of 4096",
    ),
    "taps": (
        of_one_float([ints("n", [2**22 + 1])], 'y = Resize<mode = "linear">(x, , , n)'),
        "limit of 4194304 taps",
    ),
    "window": (
        of_one_float(
            [ints("n", [1, 1, 4097, 4097])],
            "a = Expand(x, n) y = LpPool<p = 3, kernel_shape = [4097, 4097]>(a)",
        ),
        "more than 16777216 inputs",
    ),
    "steps": (
        of_one_float(
            [ints("n", [2**20, 1, 1]), ints("a", [1, 256, 1]), ints("b", [1, 256, 256])],
            "s = Expand(x, n) w = Expand(x, a) r = Expand(x, b) "
            "all, y = RNN<hidden_size = 256>(s, w, r)",
        ),
        "limit of 262144",
    ),
    "attributes": (
        of_one_float([ints("n", [1])], f"y = Neg<{', '.join(f'a{i} = 1' for i in range(257))}>(x)"),
        "257 attributes, more than 256",
    ),
}


def load(server, channel, token, graph, **options):
    file = write_model(server.folder / "model.onnx", graph).read_bytes()
    (reply,) = call(channel, "LoadModel", [{"chunk": file, **options}], token)
    return {"model": {"handle": reply.model.handle}}


@pytest.mark.parametrize("limit", MODELS)
def test_a_model(server, channel, token, limit):
    graph, mention = MODELS[limit]
    with refused(server, EXHAUSTED, mention):
        model = load(server, channel, token, graph, device="cpu")
        call(channel, "Infer", model | {"inputs": [ONE]}, token)


def test_a_tensor_that_decides_a_shape(server, channel, token):
    graph = "g (float[1] x, int64[N] n) => (float[] y) { y = Expand(x, n) }"
    model = load(server, channel, token, graph)
    extents = {"shape": [MIB // 8 + 1], "data": bytes(MIB + 8)}
    with refused(server, EXHAUSTED, "decides a shape and has 1048584 bytes"):
        call(channel, "Infer", model | {"inputs": [ONE, extents]}, token)


def test_intermediate_results(server, channel, token):
    with refused(server, EXHAUSTED, "at most 4096"):
        load(server, channel, token, chain(4098), device="cpu:intermediates")


def test_tflite_subgraphs(server, channel, token):
    def nest(inner):
        truth, y = Tensor(np.array([True])), Tensor(np.array([True]))
        branches = {"thenSubgraphIndex": inner, "elseSubgraphIndex": inner}
        return Subgraph(Op("IF", [truth, truth], [y], "If", **branches))

    file = model_bytes(*(nest(index + 1) for index in range(19)), nest(0))
    with refused(server, EXHAUSTED, "nest more than 16 deep"):
        list(call(channel, "LoadModel", [{"chunk": file}], token))


def test_plugins_and_their_nodes(tmp_path):
    def run(nodes):
        with pytest.raises(Error) as refusal:
            registry.run(f"g (float[N,3] v0) => (float[A,B] y) {{ {nodes} }}")
        return str(refusal.value)

    with registry_in(tmp_path) as registry, capped(registry.daemon.pid):
        crowded = copy_plugin("crowded", tmp_path / "source" / "crowded.so")
        assert_failed(registry.daemon.nnmux("op", "add", crowded), 1, "1025 operators, over")
        registry.add("version1", "mark")
        assert "more than 256 inputs" in run(f"y = test.Mark({','.join(['v0'] * 257)})")
        pairs = " ".join(f"a{n} = test.Mark(v{n}) v{n + 1} = Sin(a{n})" for n in range(512))
        assert "1025 parts, over the limit of 1024" in run(f"{pairs} y = test.Mark(v512)")


STREAMS = [NATIVE + "LoadModel", TRITON + "ModelStreamInfer", REFLECTION]


def send(channel, method, message, token):
    stream = channel.stream_stream(method)
    metadata = [("nnmux-session", token)]
    return list(stream(iter([message]), metadata=metadata, timeout=COMMAND_SECONDS))


@pytest.mark.parametrize("method", STREAMS)
def test_fields_in_a_stream(server, channel, token, method):
    # Field 15, empty, which no request has. Parsed, these would take 400 MiB.
    with refused(server, EXHAUSTED, "262144 fields"):
        send(channel, method, b"\x7a\x00" * (8 * MIB), token)


@pytest.mark.parametrize("method", STREAMS)
def test_a_broken_message_does_not_pass_for_the_end_of_its_stream(server, channel, token, method):
    with refused(server, INVALID, "is not a valid"):
        send(channel, method, b"\x7a\x05", token)


def test_a_question_to_reflection(server, channel, token):
    question = ServerReflectionRequest(file_containing_symbol="a." * MIB)
    with refused(server, EXHAUSTED, "reflection's limit of 4096"):
        send(channel, REFLECTION, question.SerializeToString(), token)


@pytest.mark.parametrize("method", [NATIVE + "OpenSession", "/grpc.health.v1.Health/Watch"])
def test_a_call_that_stays_open_does_not_keep_its_question(server, channel, method):
    question = HealthCheckRequest(service="s" * 4 * MIB).SerializeToString()
    with capped(server.process.pid), ExitStack() as calls:
        for _ in range(32):
            opened = channel.unary_stream(method)(question)
            calls.callback(opened.cancel)
            next(opened)


def test_typed_contents(server, channel):
    request = ModelInferRequest(inputs=[{"contents": {"int64_contents": [-1] * (17 * MIB // 10)}}])
    with refused(server, EXHAUSTED, "262144 fields"):
        channel.unary_unary(TRITON + "ModelInfer")(request.SerializeToString())


def test_one_clients_calls(server):
    with ExitStack() as stack:
        first, second = (
            stack.enter_context(grpc.insecure_channel(f"unix:{server.socket}", [("number", n)]))
            for n in range(2)
        )
        session = call(first, "OpenSession", {})
        token = next(session).token
        done = threading.Event()
        stack.callback(done.set)
        loads = [
            channel.stream_stream(NATIVE + "LoadModel")(
                iter(done.wait, True), metadata=[("nnmux-session", token)]
            )
            for channel in [first, second] * 64 + [second]
        ]
        wait_until(lambda: any(each.done() for each in loads), "a refusal")
        (ended,) = [each for each in loads if each.done()]
        assert "128 gRPC calls in progress for one client" in ended.details()


@pytest.mark.parametrize(
    ("body", "headers", "mention"),
    [
        (b"[" * MIB, {}, "32 levels deep"),
        (b'{"id":"' + b"x" * 500_000 + b'"}', {}, "262144 bytes beside"),
        (gzip.compress(bytes(128 * MIB), 1), {"Content-Encoding": "gzip"}, "remote.message_size"),
    ],
    ids=["depth", "outline", "compressed"],
)
def test_a_rest_body(server, body, headers, mention):
    with capped(server.process.pid), closing(connect(server)) as connection:
        assert mention in ask(connection, "/v2/models/negate/infer", body, headers)[1]["error"]


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)
    path.chmod(0o644)
    return path


def test_a_named_models_files(server):
    models = server.folder / "models"
    with capped(server.process.pid):
        sparse(models / "labelled.txt", 1 << 30)
        (models / "labelled.toml").write_text('labels = "labelled.txt"')
        sparse(models / "verbose.toml", 1 << 30)
        for name in ("labelled", "verbose"):
            write_model(models / f"{name}.onnx", NEGATE)
        sparse(server.folder / "vast.onnx", (4 << 30) + 1).rename(models / "vast.onnx")
        for name, mention in (
            ("labelled", "at most 4 MiB"),
            ("verbose", "larger than 1 MiB"),
            ("vast", "the limit is 4294967296"),
        ):
            assert_failed(administer(server, "model", "reload", name), 1, mention)


@pytest.mark.parametrize(
    ("command", "size", "mention"),
    [
        (("run",), (4 << 30) + 1, "the limit is 4294967296"),
        (("run", "negate", "--input"), 5 << 30, "over the limit of 4 GiB"),
        (("op", "add"), 250 * MIB + 1, "more than 250.0 MiB"),
    ],
)
def test_the_commands_files(server, tmp_path, command, size, mention):
    # Reading such a file takes longer.
    cap = ("prlimit", "--cpu=1", "env", f"NNMUX_ADMIN_ADDRESS={server.folder}/admin.sock")
    file = sparse(tmp_path / "vast", size)
    assert_failed(run_program(server.socket, *cap, BIN / "nnmux", *command, file), 1, mention)


def test_dots_in_settings(tmp_path):
    file = tmp_path / "nnmux.toml"
    file.write_text("a." * 100_000 + "a = 1")
    result = run_program("", "prlimit", "--cpu=1", BIN / "nnmuxd", "--check", "--config", file)
    assert_failed(result, 1, "nnmux.toml:1", "more than 1000 dots")
