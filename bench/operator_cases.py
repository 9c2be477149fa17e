"""A model of one node for each operator, at any size."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.harness.libnnmux import Array

OPSET, IR_VERSION = 24, 11
# For operators that are gone from OPSET, or that ONNX Runtime lacks in it.
OLDER_OPSETS = {"Upsample": 9, "Scatter": 10, "GlobalLpPool": 21, "RoiAlign": 21}
MICROSOFT = "com.microsoft::"


@dataclass(frozen=True)
class Fed:
    """An input of the model. The node's other inputs are constants."""

    array: Array


class Case:
    """`label` is the operator's name, and then whatever tells its cases apart."""

    def __init__(self, label: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> None:
        self.label, self.op = label, label.split()[0]
        self._inputs, self._outputs, self._attributes = inputs, outputs, attributes
        self.feeds = {f"x{i}": x.array for i, x in enumerate(inputs) if isinstance(x, Fed)}

    def model(self) -> onnx.ModelProto:
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self._inputs)]
        outputs = [f"y{i}" for i in range(self._outputs)]
        domain, _, op = self.op.rpartition("::")
        node = helper.make_node(op, names, outputs, domain=domain, **self._attributes)
        constants = [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in zip(names, self._inputs, strict=True)
            if name and name not in self.feeds
        ]
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in outputs]
        opset = OLDER_OPSETS.get(op, OPSET)
        return helper.make_model(
            helper.make_graph([node], op, ports, results, constants),
            opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)],
            ir_version=IR_VERSION,
        )


_random = np.random.default_rng(0)
f32 = np.float32


def weights(*shape: int) -> Array:
    return _random.standard_normal(shape, f32) / f32(np.sqrt(np.prod(shape[1:])))


def floats(*shape: int, low: float = -3, high: float = 3, dtype: Any = f32) -> Fed:
    return Fed(_random.uniform(low, high, shape).astype(dtype))


def ints(*shape: int, low: int = 0, high: int = 100, dtype: Any = np.int64) -> Fed:
    return Fed(_random.integers(low, high, shape).astype(dtype))


def each(ops: str, *inputs: Any, note: str = "", **attributes: Any) -> Iterator[Case]:
    return (Case(f"{op} {note}".strip(), *inputs, **attributes) for op in ops.split())


def elementwise(n: int) -> Iterator[Case]:
    shape = (1, n, n, n)
    x, y, positive = floats(*shape), floats(*shape), floats(*shape, low=1, high=9)
    a, b = (ints(*shape, low=1, dtype=np.int32) for _ in range(2))
    p, q = (ints(*shape, high=2, dtype=bool) for _ in range(2))
    yield from each("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Neg Reciprocal", x)
    yield from each("Round Sign Sin Sinh Tan Celu Elu Gelu HardSigmoid HardSwish LeakyRelu", x)
    yield from each("Mish Relu Selu Shrink Sigmoid Softplus Softsign Swish Tanh ThresholdedRelu", x)
    yield from each("Acos Asin Atanh", floats(*shape, low=-0.99, high=0.99))
    yield from each("Acosh Log Sqrt", positive)
    yield from each("Add Sub Mul Div Max Min Mean Sum Pow", positive, y)
    yield from each("Equal Greater GreaterOrEqual Less LessOrEqual", x, y)
    yield from each("Add Mul PRelu", x, weights(n, 1, 1), note="by channel")
    yield from each("Add Mul Div Mod Max Equal BitwiseAnd BitwiseOr BitwiseXor", a, b, note="int32")
    yield from each("Add Mul Less", ints(*shape), ints(*shape), note="int64")
    yield from each("Exp Tanh Sqrt", floats(*shape, low=0, dtype=np.float64), note="float64")
    yield from each("And Or Xor", p, q)
    yield Case("Add float16", floats(*shape, dtype=np.float16), floats(*shape, dtype=np.float16))
    yield Case("Pow constant", positive, f32(1.7))
    yield Case("Mod", x, positive, fmod=1)
    yield Case("Not", p)
    yield Case("BitwiseNot", a)
    yield Case("BitShift", *(ints(*shape, high=9, dtype=np.uint32),) * 2, direction="LEFT")
    yield Case("Clip", x, f32(0), f32(1))
    yield Case("Where", p, x, y)
    yield Case("CastLike", x, np.int32(0))
    for name in ("FLOAT16", "INT64", "UINT8", "BOOL", "DOUBLE"):
        yield Case(f"Cast to {name.lower()}", positive, to=getattr(TensorProto, name))
    for dtype in ("float16", "int64", "uint8", "bool"):
        yield Case(f"Cast from {dtype}", ints(*shape, high=2, dtype=dtype), to=TensorProto.FLOAT)


def reductions(n: int) -> Iterator[Case]:
    x, positive = floats(1, n, n, n), floats(1, n, n, n, low=0.9, high=1.1)
    reduce = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin"
    for note, axis in (("inner", 3), ("outer", 1)):
        yield from each(
            f"{reduce} ReduceProd ReduceSum ReduceSumSquare", positive, [axis], note=note
        )
        along = "ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization"
        yield from each(along, x, note=note, axis=axis)
        yield Case(f"CumSum {note}", x, axis)
    yield Case("ReduceSum int64", ints(n, n, n), [2])
    scale, bias = floats(n, low=1).array, weights(n)
    yield Case("BatchNormalization", x, scale, bias, bias, scale)
    yield from each("InstanceNormalization LayerNormalization", x, scale, bias)
    yield Case("GroupNormalization", x, scale, bias, num_groups=4)
    yield Case("RMSNormalization", x, scale)
    yield Case("MeanVarianceNormalization", x)
    yield Case("LRN", x, size=5)
    losses = "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss"
    yield from each(losses, floats(n * n, n), ints(n * n, high=n))


def movement(n: int) -> Iterator[Case]:
    x, rows = floats(1, n, n, n), floats(n * n, n)
    yield from each("Identity Dropout Flatten Shape Size Trilu", x)
    yield from each("Squeeze Unsqueeze", x, [0])
    yield from each("DepthToSpace SpaceToDepth", x, blocksize=2)
    yield Case("Reshape", x, [n, -1])
    yield Case("CenterCropPad", x, [1, n, n - 2, n + 2])
    yield Case("Expand", floats(n, 1, n), [n, n, n])
    yield Case("Tile", x, [1, 1, 2, 2])
    for note, axis in (("inner", 3), ("outer", 1)):
        yield Case(f"Concat {note}", x, floats(1, n, n, n), axis=axis)
        yield Case(f"Split {note}", x, outputs=2, axis=axis, num_outputs=2)
        yield Case(f"Slice {note}", x, [0], [n], [axis], [2])
        yield Case(f"Gather {note}", x, ints(n, high=n), axis=axis)
        places = ints(1, n, n, n, high=n)
        yield Case(f"GatherElements {note}", x, places, axis=axis)
        yield from each(
            "Scatter ScatterElements", x, places, floats(1, n, n, n), note=note, axis=axis
        )
    for order in ((0, 2, 3, 1), (0, 2, 1, 3), (0, 1, 3, 2)):
        yield Case(f"Transpose {''.join(map(str, order))}", x, perm=order)
    for mode in ("constant", "reflect", "edge"):
        yield Case(f"Pad {mode}", x, [0, 0, 1, 1] * 2, mode=mode)
    some_rows = Fed(_random.permutation(n * n)[: n * n // 2, None])
    yield Case("GatherND", rows, some_rows)
    yield Case("GatherND elements", floats(n, n), ints(n * n, n, 2, high=n))
    yield Case("ScatterND", rows, some_rows, floats(n * n // 2, n))
    yield Case("TensorScatter", x, floats(1, n, 1, n), ints(1, high=n))
    yield Case("ReverseSequence", floats(n, n, n), ints(n, low=1, high=n))
    yield Case("OneHot", ints(n, n, high=n), n, np.array([0, 1], f32))
    yield Case("EyeLike", rows)
    yield Case("ConstantOfShape", Fed(np.array([n, n, n])))
    yield Case("Range", Fed(np.array(0)), n**3, 1)


def selection(n: int) -> Iterator[Case]:
    yield Case("TopK 5 of each row", floats(n, n * n), [5], outputs=2)
    yield Case("TopK 1 of short rows", floats(n * n, n), [1], outputs=2)
    yield Case("TopK 4 of short rows", floats(n * n, n), [4], outputs=2)
    yield Case("TopK outer", floats(n, n * n), [4], outputs=2, axis=0)
    yield Case("TopK of one row", floats(n**3), [4 * n], outputs=2)
    yield Case("TopK of a rising row", Fed(np.arange(n**3, dtype=f32)), [n], outputs=2)
    yield Case("TopK whole rows", floats(n, 8 * n), [8 * n], outputs=2)
    yield Case("TopK int64", ints(n, n * n, high=1 << 40), [5], outputs=2)
    yield Case("Compress", floats(n * n, n), ints(n * n, high=2, dtype=bool), axis=0)
    yield Case("NonZero", ints(n, n, n, high=2, dtype=bool))
    yield Case("Unique", ints(4 * n * n, high=n * n), outputs=4)
    boxes, scores = floats(1, n * n, 4, low=0, high=1), floats(1, 4, n * n, low=0, high=1)
    yield Case(
        "NonMaxSuppression", boxes, scores, [100], np.array([0.5], f32), np.array([0.3], f32)
    )


def spatial(n: int) -> Iterator[Case]:
    x = floats(1, n, n, n)
    pools = "AveragePool MaxPool LpPool"
    yield from each("GlobalAveragePool GlobalLpPool GlobalMaxPool", x)
    yield from each(pools, x, note="2x2", kernel_shape=[2, 2], strides=[2, 2])
    yield from each(pools, x, note="3x3", kernel_shape=[3, 3], pads=[1] * 4)
    yield from each(pools, floats(1, n, n * n), note="1-D", kernel_shape=[4], strides=[2])
    yield from each(pools, floats(1, 8, n // 2, n, n), note="3-D", kernel_shape=[2] * 3)
    yield Case("MaxPool with indices", x, outputs=2, kernel_shape=[2, 2], strides=[2, 2])
    places = Fed(4 * np.arange(n**3).reshape(1, n, n, n))
    yield Case("MaxUnpool", x, places, kernel_shape=[2, 2], strides=[2, 2])
    for mode in ("nearest", "linear", "cubic"):
        yield Case(f"Resize {mode}", x, None, np.array([1, 1, 2, 2], f32), mode=mode)
        yield Case(f"GridSample {mode}", x, floats(1, n, n, 2, low=-1, high=1), mode=mode)
    yield Case("Resize down", x, None, np.array([1, 1, 0.4, 0.4], f32), mode="linear", antialias=1)
    yield Case("Upsample", x, np.array([1, 1, 2, 2], f32))
    regions = Fed(np.sort(floats(n, 4, low=0, high=n).array))
    yield Case("RoiAlign", x, regions, ints(n, high=1), output_height=7, output_width=7)
    yield Case("Col2Im", floats(1, 9 * 8, (n - 2) ** 2), [n, n], [3, 3])


def products(n: int) -> Iterator[Case]:
    x, m = floats(1, n, n, n), 4 * n
    matrix, heads = floats(m, m), [floats(1, 4, 2 * n, n) for _ in range(3)]
    yield Case("Conv 3x3", x, weights(n, n, 3, 3), pads=[1] * 4)
    yield Case("Conv 1x1", x, weights(n, n, 1, 1))
    yield Case("Conv depthwise", x, weights(n, 1, 3, 3), pads=[1] * 4, group=n)
    yield Case("Conv 1-D", floats(1, n, n * n), weights(n, n, 3))
    yield Case("Conv 3-D", floats(1, 8, 8, n, n), weights(8, 8, 3, 3, 3))
    yield Case("ConvTranspose", x, weights(n, n, 2, 2), strides=[2, 2])
    yield from each("Gemm MatMul", matrix, weights(m, m))
    yield Case("MatMul of two inputs", floats(n, n, n), floats(n, n, n))
    yield Case("MatMul by a vector", floats(1, 4 * m), weights(4 * m, m))
    yield Case("MatMul float64", *(floats(m, m, dtype=np.float64) for _ in range(2)))
    yield Case("Einsum", floats(n, n, n), floats(n, n, n), equation="bij,bkj->bik")
    yield Case("Attention", *heads)
    yield Case("RotaryEmbedding", heads[0], *(floats(1, 2 * n, n // 2) for _ in range(2)))
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        w, r = weights(1, gates * m, n), weights(1, gates * m, m)
        yield Case(op, floats(n, 1, n), w, r, hidden_size=m)


def quantised(n: int) -> Iterator[Case]:
    m, q, signed = 4 * n, (f32(0.05), np.uint8(128)), (f32(0.001), np.int8(0))
    x, y = (ints(1, n, n, n, high=256, dtype=np.uint8) for _ in range(2))
    matrix = ints(m, m, high=256, dtype=np.uint8)
    w, kernel = (ints(*s, low=-60, high=60, dtype=np.int8).array for s in ((m, m), (n, n, 3, 3)))
    yield Case("QuantizeLinear", floats(1, n, n, n), *q)
    yield Case("DequantizeLinear", x, *q)
    yield Case("DynamicQuantizeLinear", floats(1, n, n, n), outputs=3)
    yield Case("MatMulInteger", matrix, w, q[1])
    yield Case("ConvInteger", x, kernel.view(np.uint8), q[1])
    yield Case("QLinearMatMul", matrix, *q, w, *signed, *q)
    yield Case("QLinearConv", x, *q, kernel, *signed, *q)
    for op, inputs, attributes in (
        ("QGemm", (matrix, *q, w, *signed, None, *q), {}),
        ("QLinearAdd", (x, *q, y, *q, *q), {}),
        ("QLinearMul", (x, *q, y, *q, *q), {}),
        ("QLinearConcat", (*q, x, *q, y, *q), {"axis": 1}),
        ("QLinearWhere", (ints(1, n, n, n, high=2, dtype=bool), x, *q, y, *q, *q), {}),
        ("QLinearAveragePool", (x, *q, *q), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("QLinearGlobalAveragePool", (x, *q, *q), {}),
        ("QLinearLeakyRelu", (x, *q, *q), {}),
        ("QLinearSigmoid", (x, *q, *q), {}),
        ("QLinearSoftmax", (x, *q, f32(1 / 256), np.uint8(0)), {"opset": 13}),
    ):
        case = Case(MICROSOFT + op, *inputs, **attributes)
        case.label = op
        yield case


def control_flow(n: int) -> Iterator[Case]:
    real, flag, node = TensorProto.FLOAT, TensorProto.BOOL, helper.make_node

    def body(inputs: dict[str, int], outputs: dict[str, int], *nodes: Any) -> onnx.GraphProto:
        ports = [
            [
                helper.make_tensor_value_info(name, kind, None if kind == real else [])
                for name, kind in side.items()
            ]
            for side in (inputs, outputs)
        ]
        return helper.make_graph(nodes, "body", ports[0], ports[1])

    steps = body(
        {"i": TensorProto.INT64, "go": flag, "a": real},
        {"again": flag, "b": real},
        node("Identity", ["go"], ["again"]),
        node("Neg", ["a"], ["b"]),
    )
    yield Case("Loop", n, True, floats(n, n), body=steps)
    sums = body({"a": real, "b": real}, {"c": real}, node("Add", ["a", "b"], ["c"]))
    yield Case("Scan", floats(n, n), floats(n, n, n), body=sums, num_scan_inputs=1)
    value = numpy_helper.from_array(weights(n, n, n))
    branch = body({}, {"a": real}, node("Constant", [], ["a"], value=value))
    yield Case("If", Fed(np.array(True)), then_branch=branch, else_branch=branch)


def cases(n: int) -> Iterator[Case]:
    """Most have an input of n³ elements. `n` is a multiple of 8."""
    families = (elementwise, reductions, movement, selection, spatial, products, quantised)
    for family in (*families, control_flow):
        yield from family(n)
