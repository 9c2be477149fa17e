"""A stock gRPC client, which knows nothing of nnmux but what reflection tells it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import onnx
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from tests.e2e.support import write_model
from tests.harness.daemon import COMMAND_SECONDS, Daemon

SERVICE = "nnmux.v1.Inference"


@pytest.fixture
def channel(daemon: Daemon) -> Iterator[grpc.Channel]:
    options = [("grpc.max_receive_message_length", -1)]
    with grpc.insecure_channel(f"unix:{daemon.address}", options) as opened:
        yield opened


def call(channel: grpc.Channel, name: str, request: Any, token: str = "") -> Any:
    """Calls a method with a dict for its request, or a list of them if it takes a stream."""
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
    method = pool.FindServiceByName(SERVICE).methods_by_name[name]
    takes, gives = GetMessageClass(method.input_type), GetMessageClass(method.output_type)
    sides = (method.client_streaming, method.server_streaming)
    kind = getattr(channel, "_".join("stream" if side else "unary" for side in sides))
    stub = kind(f"/{SERVICE}/{name}", takes.SerializeToString, gives.FromString)
    message = (takes(**part) for part in request) if method.client_streaming else takes(**request)
    metadata = [("nnmux-session", token)] if token else []
    return stub(message, metadata=metadata, timeout=COMMAND_SECONDS)


def needing_weights():
    """A model whose one float is in the file w.bin."""
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[1] x) => (float[1] y) { y = Add(x, w) }'
    )
    weights = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[1])
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="w.bin")
    return model.SerializeToString()


@pytest.mark.parametrize("service", ["", SERVICE])
def test_health(channel: grpc.Channel, service: str) -> None:
    request = health_pb2.HealthCheckRequest(service=service)
    reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=COMMAND_SECONDS)
    assert reply.status == health_pb2.HealthCheckResponse.SERVING


def test_reflection_lists_the_services(channel: grpc.Channel) -> None:
    services = ProtoReflectionDescriptorDatabase(channel).get_services()
    assert {SERVICE, "grpc.health.v1.Health"} <= set(services)


def test_load_in_chunks_and_infer_inline(channel: grpc.Channel, tmp_path: Path) -> None:
    graph = "g (float[N] x) => (float[N] y) { y = Neg(x) }"
    file = write_model(tmp_path / "m.onnx", graph).read_bytes()
    session = call(channel, "OpenSession", {})
    token = next(session).token
    chunks = [{"chunk": file[at : at + 16]} for at in range(0, len(file), 16)]
    (reply,) = call(channel, "LoadModel", chunks, token)
    assert reply.model.inputs[0].dimensions[0].name == "N"

    x = np.arange(4 << 20, dtype="<f4")  # Four times gRPC's default limit.
    request = {
        "model": {"handle": reply.model.handle},
        "inputs": [{"shape": x.shape, "data": x.tobytes()}],
    }
    (y,) = call(channel, "Infer", request, token).outputs
    np.testing.assert_array_equal(np.frombuffer(y.data, "<f4"), -x)

    with pytest.raises(grpc.RpcError) as refusal:
        call(channel, "Infer", request)
    assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
    session.cancel()


def test_a_frame_inline_and_its_way_back(channel: grpc.Channel, tmp_path: Path) -> None:
    graph = "g (uint8[1,3,2,3] x) => (uint8[1,3,2,3] y) { y = Identity(x) }"
    file = write_model(tmp_path / "m.onnx", graph).read_bytes()
    session = call(channel, "OpenSession", {})
    token = next(session).token
    (reply,) = call(channel, "LoadModel", [{"chunk": file}], token)
    frame = {"format": "BGR", "width": 4, "height": 2, "fit": "LETTERBOX", "layout": "NHWC"}
    request = {"model": {"handle": reply.model.handle}, "inputs": [{"frame": frame}]}
    assert call(channel, "Plan", request, token).input_bytes == [24]

    request["inputs"] = [{"frame": frame, "data": bytes([1, 2, 3] * 9)}]
    result = call(channel, "Infer", request, token)
    assert list(result.outputs[0].data) == [0] * 6 + [3, 2, 1] * 2 + [0] * 6
    assert (result.frames[0].scale_y, result.frames[0].offset_y) == (2, -2)
    session.cancel()
