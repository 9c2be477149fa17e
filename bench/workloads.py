"""The models that are compared: their files, their inputs, and how much arithmetic they do."""

import json
import math
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto
from onnx.helper import tensor_dtype_to_np_dtype

from tests.harness import peers
from tests.harness.download_models import WRITERS, how_to_get
from tests.harness.libnnmux import Array, Feeds
from tests.harness.model_files import write_missing
from tests.harness.paths import DOWNLOADS, find_file
from tests.harness.real_models import DENSE_SET, EDGE_SET, FEEDS

SETS = {"edge": EDGE_SET, "dense": DENSE_SET}
OTHERS = "other"


@dataclass(frozen=True)
class Workload:
    path: Path
    group: str  # A key of SETS, or OTHERS.
    feeds: Feeds
    # Of its convolutions, matrix products and recurrent layers, as the file states them.
    multiply_adds: int
    quantised: bool
    # The extent that the feeds give each of an ONNX model's named dimensions.
    dimensions: dict[str, int]


def find_models(names: list[str]) -> list[Path]:
    """Downloads what can be, and names what is missing."""
    try:
        wanted = {n: WRITERS[n] for n in names if n in WRITERS and find_file(n) is None}
        write_missing(wanted, DOWNLOADS)
    except Exception as error:  # The hub's client has many, with no common base.
        print(f"could not download the large models: {error}", file=sys.stderr)
    for name in names:
        if find_file(name) is None:
            print(f"Left out: {name}, which needs {how_to_get(name)} (see docs/performance.md).")
    return [path for name in names if (path := find_file(name))]


def made_up(shape: list[object], dtype: np.dtype[np.generic]) -> Array:
    """Noise, with 1 for each open dimension. Wide integers are mostly indices or masks: all 1."""
    extents = [extent if isinstance(extent, int) and extent >= 0 else 1 for extent in shape]
    noise = np.random.default_rng(1).random(extents)
    if dtype.kind == "f":
        return np.asarray(noise, dtype)
    return np.asarray(127 * noise if dtype.itemsize == 1 else np.ones(extents)).astype(dtype)


def onnx_multiply_adds(op: str, inputs: list[list[int]], output: list[int]) -> int:
    if op in ("Conv", "ConvInteger", "QLinearConv"):
        return math.prod(output) * math.prod(inputs[3 if op == "QLinearConv" else 1][1:])
    if op == "ConvTranspose":
        return math.prod(inputs[0]) * math.prod(inputs[1][1:])
    if op in ("MatMul", "MatMulInteger", "QLinearMatMul"):
        return math.prod(output) * inputs[0][-1]
    if op == "Gemm":
        return math.prod(inputs[0]) * output[-1]
    if op in ("GRU", "LSTM", "RNN"):
        return math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
    return 0


def onnx_workload(path: Path, group: str, feeds: Feeds | None) -> Workload:
    """Counts the nodes that really run, with their real shapes, in ONNX Runtime's profile."""
    with tempfile.TemporaryDirectory() as folder:
        options = peers.session_options(1, False, {"session.disable_prepacking": "1"})
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = peers.session(path, options)
        if feeds is None:
            feeds = {}
            for port in session.get_inputs():
                code = TensorProto.DataType.Value(port.type[len("tensor(") : -1].upper())
                feeds[port.name] = made_up(port.shape, tensor_dtype_to_np_dtype(code))
        session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = [event["args"] for event in events if event["args"].get("output_type_shape")]

    def shapes(tensors: list[dict[str, list[int]]]) -> list[list[int]]:
        return [shape for tensor in tensors for shape in tensor.values()]

    count = sum(
        onnx_multiply_adds(
            node["op_name"], shapes(node["input_type_shape"]), shapes(node["output_type_shape"])[0]
        )
        for node in nodes
    )
    quantised = any(node["op_name"].endswith("QuantizeLinear") for node in nodes)
    dimensions = {
        name: extent
        for port in session.get_inputs()
        for name, extent in zip(port.shape, feeds[port.name].shape, strict=False)
        if isinstance(name, str)
    }
    return Workload(path, group, feeds, count, quantised, dimensions)


def tflite_workload(path: Path, group: str, feeds: Feeds | None) -> Workload:
    interpreter = Interpreter(str(path))
    if feeds is None:
        ports = interpreter.get_input_details()
        feeds = {p["name"]: made_up(p["shape"].tolist(), np.dtype(p["dtype"])) for p in ports}
    tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
    count, quantised = 0, False
    for op in interpreter._get_ops_details():
        if op["op_name"] in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"):
            weights, output = tensors[op["inputs"][1]], tensors[op["outputs"][0]]["shape"].tolist()
            count += math.prod(output[:-1]) * math.prod(weights["shape"].tolist())
            quantised |= np.dtype(weights["dtype"]).itemsize == 1
    return Workload(path, group, feeds, count, quantised, {})


def workload(path: Path) -> Workload:
    """A model of neither set is fed the arrays of NAME.npz beside it, or else noise."""
    feeds: Feeds | None = None
    group = OTHERS
    if path == find_file(path.name) and path.name in FEEDS:
        group = next(group for group, members in SETS.items() if path.name in members)
        feeds = FEEDS[path.name]()
    elif path.with_suffix(".npz").exists():
        feeds = dict(np.load(path.with_suffix(".npz")))
    return (tflite_workload if path.suffix == ".tflite" else onnx_workload)(path, group, feeds)
