"""Models that are large in weights, or in the number of shapes that depend on data."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.harness import libnnmux, peers
from tests.harness.daemon import Daemon


def model_of(nodes: list[Any], constants: dict[str, Any], outputs: list[str]) -> onnx.ModelProto:
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n"])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def field(number: int, contents: bytes) -> bytes:
    size = bytes(len(contents) >> shift & 127 | 128 for shift in (0, 7, 14, 21)) + b"\0"
    return bytes([number << 3 | 2]) + size + contents


def test_large_and_small_weights_mix(daemon: Daemon, tmp_path: Path) -> None:
    sizes = (3, 1020, 1024, 5, 300_000, 2000, 1)
    weights = {f"w{i}": np.arange(size, dtype=np.float32) + i for i, size in enumerate(sizes)}
    nodes = [helper.make_node("Concat", ["x", *weights], ["y"], axis=0)]
    path, x = tmp_path / "m.onnx", np.ones(2, np.float32)
    onnx.save(model_of(nodes, weights, ["y"]), path)

    def load_and_run(_: int) -> Any:
        with libnnmux.load(daemon.address, path) as model:
            return model.infer({"x": x})[0]

    with ThreadPoolExecutor(4) as threads:
        for y in threads.map(load_and_run, range(8)):
            np.testing.assert_array_equal(y, np.concatenate([x, *weights.values()]))

    whole = path.read_bytes()
    for size in (5000, 600_000, len(whole) - 9000):
        path.write_bytes(whole[:size])
        with pytest.raises(libnnmux.Error, match="cut short or corrupt"):
            load_and_run(0)


@pytest.mark.parametrize(("earlier", "last"), [(2, 2000), (2000, 2), (2000, 2000)])
def test_the_last_raw_data_counts(daemon: Daemon, tmp_path: Path, earlier: int, last: int) -> None:
    """The tensor comes in a second `graph` field, which protobuf merges with the first."""
    w = np.arange(last, dtype=np.float32)
    head = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[last]).SerializeToString()
    tensor = field(9, bytes(4 * earlier)) + head + field(9, w.tobytes())
    model = model_of([helper.make_node("Add", ["x", "w"], ["y"])], {}, ["y"])
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString() + field(7, field(5, tensor)))
    with libnnmux.load(daemon.address, tmp_path / "m.onnx") as loaded:
        np.testing.assert_array_equal(loaded.infer({"x": np.ones(1, np.float32)})[0], w + 1)


def test_a_long_chain_of_shapes_from_data(daemon: Daemon, tmp_path: Path) -> None:
    """Values cross the chain's halves from near and far, and outputs leave it on the way."""
    node, x = helper.make_node, "x"
    ports = [helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in ("go", "again")]
    count = helper.make_tensor_value_info("i", TensorProto.INT64, [])
    before, after = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "vw")
    steps = [node("Identity", ["go"], ["again"]), node("Neg", ["v"], ["w"])]
    body = helper.make_graph(steps, "body", [count, ports[0], before], [ports[1], after])
    nodes = []
    for i in range(120):
        nodes += [
            node("ReduceMin", [x], [f"least{i}"]),
            node("Greater", [x, f"least{i}"], [f"kept{i}"]),
            node("Compress", [x, f"kept{i}"], [f"rest{i}"]),
            node("Sub", [f"rest{i}", f"least{i // 2}"], [x := f"x{i}"]),
        ]
        if i % 7 == 0:
            nodes.append(node("Loop", ["two", "yes", x], [x := f"looped{i}"], body=body))
    path = tmp_path / "m.onnx"
    onnx.save(model_of(nodes, {"two": 2, "yes": True}, [x, "least0", "x30", "rest77"]), path)
    with libnnmux.load(daemon.address, path) as model:
        for size in (150, 131, 150):
            feeds = {"x": np.random.default_rng(size).permutation(size).astype(np.float32)}
            for y, expected in zip(
                model.infer(feeds), peers.reference_outputs(path, feeds), strict=True
            ):
                np.testing.assert_array_equal(y, expected)
