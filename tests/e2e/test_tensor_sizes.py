"""Empty and large tensors, through every interface."""

import json
import mmap
from contextlib import closing

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tritonclient.grpc import service_pb2

from tests.e2e.interfaces import (
    INLINE,
    SHARED_MEMORY,
    Refused,
    channel_to,
    each_interface,
    everywhere,
    python_package,
    remote_library,
    stock_grpc,
)
from tests.e2e.oip import ask, connect, one_input
from tests.e2e.support import write_model
from tests.e2e.test_remote import plain_channel

MODELS = {
    "vector": "g (float[N] x) => (float[N] y, float s) {y = Neg(x) s = ReduceSum<keepdims=0>(x)}",
    "matrix": """g (float[N,M] x) => (float[N,M] y, float[N] s) <int64[1] axes = {1}> {
        y = Neg(x) s = ReduceSum<keepdims = 0>(x, axes) }""",
    "detector": """g (float[1,3,4] boxes, float[1,1,3] scores) => (float[K,4] found)
        <int64[1] most = {9}, float[1] overlap = {0.5}, float[1] least = {0.5}, int64 box = {2},
         int64 first = {0}> {
        kept = NonMaxSuppression(boxes, scores, most, overlap, least)
        rows = Gather<axis = 1>(kept, box)
        all = Gather(boxes, first)
        found = Gather(all, rows) }""",
    # Crops each box out of a picture of ones, and gives the sum of its 2x2 samples.
    "classifier": """g (float[K,4] found) => (float[K,1] score, int64[K] best)
        <int64[4] size = {1,1,8,8}, float[1,1,2,2] w = {1,1,1,1}> {
        picture = ConstantOfShape<value = float[1] {1}>(size)
        count = Shape<end = 1>(found)
        batch = ConstantOfShape<value = int64[1] {0}>(count)
        crops = RoiAlign<output_height = 2, output_width = 2>(picture, found, batch)
        sums = Conv(crops, w)
        score = Flatten(sums)
        odds = Softmax(score)
        best = ArgMax<axis = 1, keepdims = 0>(odds) }""",
    "sevenfold": """g (float[1,3,640,640] x) => (float[7,3,640,640] y) <int64[4] n = {7,1,1,1}> {
        y = Tile(x, n) }""",
    "fill": "g (uint8[1] x, int64[1] size) => (uint8[N] y) { y = Expand(x, size) }",
    "head": """g (uint8[N] x) => (uint8[1] y) <int64[1] a = {0}, int64[1] b = {1}> {
        y = Slice(x, a, b) }""",
}
BOXES = np.array([[[1, 1, 3, 3], [1, 1, 3, 3], [4, 4, 6, 6]]], np.float32)
INLINE_OUTPUTS = 255 << 20
MESSAGE_SIZE = 8 << 20


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    (folder / "models").mkdir()
    for name, graph in MODELS.items():
        write_model(folder / "models" / f"{name}.onnx", graph)
    with everywhere(folder, f"message_size = {MESSAGE_SIZE}") as daemon:
        yield daemon


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        assert_array_equal(result, wanted, strict=True)


EMPTY = [("vector", (0,)), ("matrix", (2, 0)), ("matrix", (0, 2))]


@each_interface
@pytest.mark.parametrize(("model", "shape"), EMPTY)
def test_empty_tensors(server, infer, model, shape):
    x = np.zeros(shape, np.float32)
    assert_same(infer(server, model, {"x": x}), [x, x.sum(-1)])


@pytest.mark.parametrize(("model", "shape"), EMPTY)
@pytest.mark.parametrize("transport", ["socket", "address"])
def test_empty_tensors_in_a_binding(server, model, shape, transport):
    nnmux = python_package()
    x = nnmux.shared_zeros(shape)
    binding = nnmux.InferenceSession(model, address=getattr(server, transport)).bind({"x": x})
    binding.outputs["s"][...] = 7
    assert_same(binding.run(), [x, x.sum(-1)])


def scores(value):
    return np.full((1, 1, 3), value, np.float32)


def classes(count):
    return [np.full((count, 1), 4, np.float32), np.zeros(count, np.int64)]


@each_interface
def test_an_empty_detection_list_feeds_a_second_model(server, infer):
    for score, count in ((0.1, 0), (0.9, 2), (0.1, 0)):
        (found,) = infer(server, "detector", {"boxes": BOXES, "scores": scores(score)})
        assert found.shape == (count, 4)
        assert_same(infer(server, "classifier", {"found": found}), classes(count))


def test_an_empty_detection_list_feeds_a_second_model_in_place(server):
    nnmux = python_package()
    detector, classifier = (
        nnmux.InferenceSession(name, address=server.socket) for name in ("detector", "classifier")
    )
    inputs = {"boxes": nnmux.shared_array(BOXES), "scores": nnmux.shared_array(scores(0))}
    detect = detector.bind(inputs, {"found": nnmux.shared_zeros((3, 4))})
    for score, count in ((0.1, 0), (0.9, 2), (0.1, 0)):
        inputs["scores"][...] = score
        (found,) = detect.run()
        assert_same(classifier.bind({"found": found}).run(), classes(count))


@each_interface
def test_5_mb_in_and_34_mb_out(server, infer):
    x = np.random.default_rng(1).integers(0, 10, (1, 3, 640, 640)).astype(np.float32)
    assert_same(infer(server, "sevenfold", {"x": x}), [np.tile(x, (7, 1, 1, 1))])


def fill(size):
    return {"x": np.array([7], np.uint8), "size": np.array([size], np.int64)}


@pytest.mark.parametrize("infer", INLINE)
def test_an_inline_output_of_one_byte_over_the_limit(server, infer):
    with pytest.raises(Refused, match=f"'y' needs {INLINE_OUTPUTS + 1} .* only {INLINE_OUTPUTS}"):
        infer(server, "fill", fill(INLINE_OUTPUTS + 1))


def test_an_inline_output_at_the_limit(server):
    (y,) = stock_grpc(server, "fill", fill(INLINE_OUTPUTS))
    assert (y.size, y[0], y[-1]) == (INLINE_OUTPUTS, 7, 7)


@pytest.mark.parametrize("infer", SHARED_MEMORY)
def test_a_shared_output_of_one_byte_over_the_limit(server, infer):
    with pytest.raises(Refused, match=r"uint8\[4294967297\] is over the limit of 4 GiB"):
        infer(server, "fill", fill((4 << 30) + 1))


def message_of(size):
    """A ModelInferRequest for 'head' that is exactly so large."""
    tensor = {"name": "x", "datatype": "UINT8"}

    def holding(count):
        return service_pb2.ModelInferRequest(
            model_name="head",
            inputs=[tensor | {"shape": [count]}],
            raw_input_contents=[bytes(count)],
        ).SerializeToString()

    message = holding(size - 64)
    return holding(size - 64 + size - len(message))


@pytest.mark.parametrize(("transport", "limit"), [("tcp", MESSAGE_SIZE), ("socket", 256 << 20)])
def test_a_message_at_the_limit_and_one_byte_over(server, transport, limit):
    with channel_to(server) if transport == "socket" else plain_channel(server) as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        answer = service_pb2.ModelInferResponse.FromString(infer(message_of(limit)))
        assert answer.raw_output_contents == [b"\0"]
        with pytest.raises(
            grpc.RpcError, match=f"RESOURCE_EXHAUSTED(?s:.*){limit + 1} vs. {limit}"
        ):
            infer(message_of(limit + 1))


def test_a_rest_body_at_the_limit_and_one_byte_over(server):
    body = json.dumps(one_input("UINT8", [7])).replace("[7]", "[7PADDING]")
    with closing(connect(server)) as connection:

        def send(size):
            padded = body.replace("PADDING", " " * (size - len(body) + len("PADDING")))
            return ask(connection, "/v2/models/head/infer", padded)

        assert send(MESSAGE_SIZE)[1]["outputs"][0]["data"] == [7]
        status, answer = send(MESSAGE_SIZE + 1)
        assert status == 413 and f"{MESSAGE_SIZE} bytes (remote.message_size)" in answer["error"]


def test_the_library_names_the_limit_of_a_remote_message(server):
    with pytest.raises(Refused, match=str(MESSAGE_SIZE)):
        remote_library(server, "head", {"x": np.zeros(MESSAGE_SIZE + 1, np.uint8)})


def test_parts_of_one_shared_array_in_a_binding(server):
    nnmux = python_package()
    session = nnmux.InferenceSession("vector", address=server.socket)
    page = nnmux.shared_array(np.arange(mmap.PAGESIZE // 4, dtype=np.float32))
    assert_array_equal(session.bind({"x": page[-3:]}).run()[0], -page[-3:])
    assert session.bind({"x": page[page.size :]}).run()[0].shape == (0,)
    with pytest.raises(nnmux.InvalidArgument, match="output 'y' overlaps input 'x'"):
        session.bind({"x": page[:4]}, {"y": page[3:7]})
    with pytest.raises(nnmux.InvalidArgument, match="offset 1 is misaligned"):
        session.bind({"x": page.view(np.uint8)[1:9].view(np.float32)})
