"""A tenant pays for the large messages that it makes the daemon hold."""

import json

import grpc
import onnx
import pytest
from tritonclient.grpc.service_pb2 import ModelInferRequest

from tests.e2e.interfaces import administer, everywhere
from tests.e2e.support import succeeded, write_model
from tests.e2e.test_grpc import call, needing_weights
from tests.harness.daemon import COMMAND_SECONDS
from tests.harness.remote_daemon import wait_until

MIB = 1 << 20
SPREAD = "g (float[1] x) => (float[] y) <int64[1] n = {2097152}> { y = Expand(x, n) }"
TRITON = "/inference.GRPCInferenceService/"
REQUEST = ModelInferRequest(
    model_name="spread",
    inputs=[{"name": "x", "datatype": "FP32", "shape": [1]}],
    raw_input_contents=[bytes(4)],
).SerializeToString()
NATIVE_REQUEST = {"model": {"name": "spread"}, "inputs": [{"shape": [1], "data": bytes(4)}]}


@pytest.fixture
def server(tmp_path):
    (tmp_path / "models").mkdir()
    write_model(tmp_path / "models" / "spread.onnx", SPREAD)
    with everywhere(tmp_path, '[limits]\nmapped_memory = "12 MiB"') as daemon:
        yield daemon


@pytest.fixture
def channel(server):
    # Without probing, gRPC takes no more of an answer than the program has asked for.
    options = [("grpc.max_receive_message_length", -1), ("grpc.http2.bdp_probe", 0)]
    with grpc.insecure_channel(f"unix:{server.socket}", options) as opened:
        yield opened


def held(server, what="buffer_bytes"):
    tenants = json.loads(succeeded(administer(server, "status", "--json")))["tenants"]
    return sum(tenant[what] for tenant in tenants)


@pytest.mark.parametrize("method", ["ModelInfer", "ModelStreamInfer"])
def test_an_answer_that_is_not_read(server, channel, method):
    unread = channel.stream_stream(TRITON + method)(iter([REQUEST]), timeout=COMMAND_SECONDS)
    wait_until(lambda: held(server) > 8 * MIB + 4, "the answer to be charged")
    with pytest.raises(grpc.RpcError, match="mapped_memory"):
        call(channel, "Infer", NATIVE_REQUEST)
    assert len(next(unread)) > 8 * MIB
    wait_until(lambda: held(server) == 0, "the charge to end")
    assert len(call(channel, "Infer", NATIVE_REQUEST).outputs[0].data) == 8 * MIB


@pytest.mark.parametrize(
    "method",
    [TRITON + "ModelInfer", "/nnmux.v1.Inference/Infer", "/nnmux.v1.Inference/LoadModel"],
)
def test_what_a_request_has_beside_its_tensors(channel, method):
    session = call(channel, "OpenSession", {})
    metadata = [("nnmux-session", next(session).token)]
    # Field 15, which no request has, of 16 MiB.
    padded = b"\x7a\x80\x80\x80\x08" + bytes(16 * MIB)
    with pytest.raises(grpc.RpcError, match="mapped_memory"):
        list(channel.stream_stream(method)(iter([padded]), metadata=metadata))


def test_what_the_message_of_a_weights_file_has_beside_its_data(channel):
    session = call(channel, "OpenSession", {})
    token = next(session).token

    def load(label):
        first = {"chunk": needing_weights(), "end_of_file": True}
        return list(call(channel, "LoadModel", [first, {"chunk": bytes(4), "label": label}], token))

    with pytest.raises(grpc.RpcError, match="mapped_memory"):
        load("x" * 16 * MIB)
    question, answer = load("x" * MIB)
    assert question.wanted_file == b"w.bin"
    assert answer.model.outputs[0].name == "y"


@pytest.mark.parametrize("padded", ["answer", "last message"])
def test_a_load_that_is_refused_for_a_message_leaves_no_model(server, channel, padded):
    session = call(channel, "OpenSession", {})
    token = next(session).token
    model = onnx.load(server.folder / "models" / "spread.onnx")
    last = {}
    if padded == "answer":
        model.metadata_props.add(key="note", value="x" * 16 * MIB)
    else:
        last["label"] = "x" * 16 * MIB
    with pytest.raises(grpc.RpcError, match="mapped_memory"):
        list(call(channel, "LoadModel", [{"chunk": model.SerializeToString()}, last], token))
    assert held(server, "model_bytes") == 0
