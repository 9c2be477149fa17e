"""Small models for each TFLite operator, in float and in the quantised types that it has."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from tests.e2e.tflite_writer import Op, Subgraph, Tensor

F32, I8, U8, I16, I32, I64 = "float32", "int8", "uint8", "int16", "int32", "int64"
KINDS = (F32, I8, U8)
SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH = range(5)
_UNIT_VALID = {"padding": VALID, "strideH": 1, "strideW": 1}

# The main subgraph and any that it runs.
Case = Op | Subgraph | tuple[Subgraph, ...]

_random = np.random.default_rng(1)


def x(kind: str, *shape: int, low: float = -2, high: float = 2) -> Tensor:
    """An input with real values in [low, high]."""
    if kind == "bool":
        return Tensor(_random.random(shape) < 0.5)
    real = np.asarray(_random.uniform(low, high, shape))
    if kind not in (I8, U8, I16):
        return Tensor(real.astype(kind))
    tensor = y(kind, max(-low, high))
    levels = np.round(real / tensor.scales[0]) + tensor.zero_point
    return replace(tensor, data=np.asarray(levels).astype(kind))


def y(kind: str, reach: float = 2) -> Tensor:
    """An output that can hold real values within `reach` of 0."""
    data = np.zeros((), kind)
    if kind == I16:
        return Tensor(data, scales=[reach / 32000])
    if kind in (I8, U8):
        return Tensor(data, scales=[reach / 120], zero_point=-3 if kind == I8 else 131)
    return Tensor(data)


def unit(kind: str, scale: float, int8_zero: int) -> Tensor:
    """An output whose quantisation TFLite prescribes."""
    if kind == F32:
        return y(kind)
    return replace(y(kind), scales=[scale], zero_point=int8_zero + (128 if kind == U8 else 0))


def ints(values: Any, kind: str = I32) -> Tensor:
    return Tensor(np.array(values, kind), constant=True)


def fed(values: Any) -> Tensor:
    return Tensor(np.array(values, I32))


def const(tensor: Tensor) -> Tensor:
    return replace(tensor, constant=True)


def weighted(data: Tensor, *shape: int, axis: int = 0) -> list[Tensor]:
    """`data`, weights and a bias. Signed weights have a scale for each place along `axis`."""
    kind = data.data.dtype.name
    if kind == F32:
        return [data, const(x(F32, *shape)), const(x(F32, shape[axis]))]
    weights = const(x(U8, *shape, low=-0.5, high=0.5))
    if kind != U8:
        scales = _random.uniform(0.002, 0.005, shape[axis]).tolist()
        weights = Tensor(_random.integers(-127, 128, shape).astype(I8), True, scales, axis=axis)
    bias = ints(_random.integers(-9999, 9999, shape[axis]), I64 if kind == I16 else I32)
    return [data, weights, replace(bias, scales=[s * data.scales[0] for s in weights.scales])]


def convolutions() -> Iterator[Case]:
    forms = [
        (SAME, 1, 1, NONE),
        (SAME, 2, 1, RELU6),
        (VALID, 2, 1, RELU),
        (SAME, 1, 2, RELU_N1_TO_1),
    ]
    for kind, (padding, stride, dilation, fused) in product((*KINDS, I16), forms):
        window = {"padding": padding, "strideH": stride, "strideW": 1}
        fields = {**window, "dilationWFactor": dilation, "fusedActivationFunction": fused}
        inputs = weighted(x(kind, 2, 8, 7, 5), 6, 3, 2, 5)
        yield Op("CONV_2D", inputs, [y(kind, 6)], "Conv2D", **fields)
        inputs = weighted(x(kind, 2, 8, 7, 5), 1, 3, 3, 5 * stride, axis=3)
        yield Op("DEPTHWISE_CONV_2D", inputs, [y(kind, 4)], "DepthwiseConv2D", **fields)
    for kind in (F32, I8):  # In two groups.
        inputs = weighted(x(kind, 1, 5, 5, 6), 4, 3, 3, 3)
        yield Op("CONV_2D", inputs, [y(kind, 6)], "Conv2D", strideH=1, strideW=1)
    sizes = [(SAME, 3, 8), (SAME, 3, 7), (SAME, 4, 8), (SAME, 1, 8), (VALID, 3, 9), (VALID, 2, 9)]
    for kind, (padding, kernel, size) in product(KINDS, sizes):
        data, weights, bias = weighted(x(kind, 1, 4, 4, 3), 5, kernel, kernel, 3)
        inputs = [ints([1, size, size, 5]), weights, data, bias]
        fields = {"padding": padding, "strideH": 2, "strideW": 2}
        yield Op("TRANSPOSE_CONV", inputs, [y(kind, 4)], "TransposeConv", **fields)


def products() -> Iterator[Case]:
    for kind, keep in product(KINDS, (False, True)):
        fields = {"keepNumDims": keep, "fusedActivationFunction": RELU}
        inputs = weighted(x(kind, 2, 3, 10), 7, 10)
        yield Op("FULLY_CONNECTED", inputs, [y(kind, 4)], "FullyConnected", **fields)
    yield Op("FULLY_CONNECTED", [x(F32, 2, 6), x(F32, 3, 6), None], [y(F32)], "FullyConnected")
    data, weights, bias = weighted(x(I8, 2, 10), 6, 10)
    weights = replace(weights, data=weights.data >> 4, int4=True)
    yield Op("FULLY_CONNECTED", [data, weights, bias], [y(I8, 1)], "FullyConnected")
    for kind, left, right in product((F32, I8), (False, True), (False, True)):
        inputs = [x(kind, 2, 1, *(5, 3)[:: 1 if left else -1]), x(kind, 3, 5, 5)]
        yield Op("BATCH_MATMUL", inputs, [y(kind, 9)], "BatchMatMul", adjX=left, adjY=right)


def weight_forms() -> Iterator[Case]:
    data, weights, bias = weighted(replace(x(F32, 3, 5, 5, 4), dynamic_batch=True), 6, 3, 3, 4)
    half, widened = const(Tensor(weights.data.astype("float16"))), y(F32)
    yield Subgraph(
        Op("DEQUANTIZE", [half], [widened]),
        Op("CONV_2D", [data, widened, bias], [y(F32)], "Conv2D", strideH=1, strideW=1),
    )
    # With dynamic-range weights LiteRT quantises the input too, which loses nothing of this one.
    exact = Tensor(np.array([[127, -127, *_random.integers(-127, 127, 8)]], F32))
    narrow = replace(const(x(I8, 7, 10)), zero_point=0)
    yield Op("FULLY_CONNECTED", [exact, narrow, const(x(F32, 7))], [y(F32)], "FullyConnected")
    yield Op("EMBEDDING_LOOKUP", [fed([3, 0, 6]), narrow], [y(F32)])
    yield Op("EMBEDDING_LOOKUP", [fed([3, 0, 6]), const(x(F32, 7, 4))], [y(F32)])


def images() -> Iterator[Case]:
    for kind, padding in product(KINDS, (SAME, VALID)):
        window = {"strideH": 2, "strideW": 1, "filterHeight": 3, "filterWidth": 2}
        fields = {**window, "padding": padding, "fusedActivationFunction": padding * RELU6}
        for name in ["AVERAGE_POOL_2D", "MAX_POOL_2D"] + ["L2_POOL_2D"] * (kind == F32):
            yield Op(name, [x(kind, 2, 8, 7, 5)], [y(kind)], "Pool2D", **fields)
    modes = [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
    for kind, mode, size in product(KINDS, modes, ([9, 12], [3, 4])):
        inputs = [x(kind, 1, 5, 6, 3), ints(size)]
        yield Op("RESIZE_BILINEAR", inputs, [y(kind)], "ResizeBilinear", **mode)
        yield Op("RESIZE_NEAREST_NEIGHBOR", inputs, [y(kind)], "ResizeNearestNeighbor", **mode)
    for kind in KINDS:
        image = x(kind, 2, 4, 6, 8)
        yield Op("SPACE_TO_DEPTH", [image], [y(kind)], "SpaceToDepth", blockSize=2)
        yield Op("DEPTH_TO_SPACE", [image], [y(kind)], "DepthToSpace", blockSize=2)
        edges = ints([[1, 1], [2, 1]])
        yield Op("SPACE_TO_BATCH_ND", [image, ints([2, 3]), edges], [y(kind)])
        yield Op("BATCH_TO_SPACE_ND", [x(kind, 12, 2, 3, 2), ints([2, 3]), edges], [y(kind)])
    options, numbers = "LocalResponseNormalization", {"bias": 1.5, "alpha": 0.3, "beta": 0.6}
    inputs = [x(F32, 1, 2, 3, 9)]
    yield Op("LOCAL_RESPONSE_NORMALIZATION", inputs, [y(F32)], options, radius=2, **numbers)


def unary() -> Iterator[Case]:
    for name in ("CEIL", "COS", "FLOOR", "NEG", "ROUND", "SIGN", "SIN", "SQUARE"):
        yield Op(name, [x(F32, 3, 50)], [y(F32)])
    yield Op("SQRT", [x(F32, 50, low=0)], [y(F32)])
    for kind in (F32, I8):
        for name in ("ABS", "ELU", "EXP"):
            yield Op(name, [x(kind, 3, 50)], [y(kind, 3)])
        for name in ("LOG", "RSQRT"):
            yield Op(name, [x(kind, 50, low=0.3)], [y(kind)])
        for approximate in (False, True):
            yield Op("GELU", [x(kind, 150)], [y(kind)], "Gelu", approximate=approximate)
    for kind in KINDS:
        wide = x(kind, 9, 20, low=-8, high=8)
        for name in ("HARD_SWISH", "RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"):
            yield Op(name, [wide], [y(kind, 7)])
        yield Op("LEAKY_RELU", [wide], [y(kind, 7)], "LeakyRelu", alpha=0.3)
        yield Op("LOGISTIC", [wide], [unit(kind, 1 / 256, -128)])
        yield Op("TANH", [wide], [unit(kind, 1 / 128, 0)])
        yield Op("L2_NORMALIZATION", [wide], [unit(kind, 1 / 128, 0)], "L2Norm")
        yield Op("LOG_SOFTMAX", [x(kind, 9, 20)], [unit(kind, 1 / 16, 127)])
        for beta in (1, 0.5):
            yield Op("SOFTMAX", [wide], [unit(kind, 1 / 256, -128)], "Softmax", beta=beta)
    for source, target in product(KINDS, (I8, U8)):
        yield Op("QUANTIZE", [x(source, 150)], [y(target, 1.7)])
    for kind in (I8, U8, I16):
        yield Op("DEQUANTIZE", [x(kind, 150)], [y(F32)])
    for source, target in [(F32, I32), (I32, F32), (I64, "bool"), ("bool", F32)]:
        yield Op("CAST", [x(source, 20)], [y(target)])
    yield Op("LOGICAL_NOT", [x("bool", 20)], [y("bool")])


def binary() -> Iterator[Case]:
    for kind, name, other in product((*KINDS, I32), ("ADD", "SUB", "MUL"), ((2, 3, 9), (3, 1))):
        inputs = [x(kind, 2, 3, 9), x(kind, *other, low=-3, high=3)]
        yield Op(name, inputs, [y(kind, 5)], name.title(), fusedActivationFunction=len(other))
    for kind in (F32, U8, I32):
        yield Op("DIV", [x(kind, 4, 9), x(kind, 9, low=1)], [y(kind)], "Div")
    for kind in KINDS:
        pair = [x(kind, 4, 9), x(kind, 9)]
        for name in ("MAXIMUM", "MINIMUM"):
            yield Op(name, pair, [y(kind)])
        for name in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"):
            yield Op(name, [pair[0], replace(pair[0], data=pair[0].data[0])], [y("bool")])
        yield Op("PRELU", [x(kind, 1, 3, 4, 5), const(x(kind, 1, 1, 5))], [y(kind, 4)])
    for kind in (F32, I8):
        yield Op("SQUARED_DIFFERENCE", [x(kind, 4, 9), x(kind, 9)], [y(kind, 16)])
    for kind, name in product((F32, I32), ("FLOOR_DIV", "FLOOR_MOD")):
        divisors = Tensor(np.array([3, -3, 2, -5], kind))
        yield Op(name, [x(kind, 9, 4, low=-20, high=20), divisors], [y(kind)])
    yield Op("POW", [x(F32, 4, 9, low=0.1), x(F32, 9)], [y(F32)])
    yield Op("ADD_N", [x(F32, 4, 9) for _ in range(3)], [y(F32)])
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        yield Op(name, [x("bool", 4, 9), x("bool", 9)], [y("bool")])


def reductions() -> Iterator[Case]:
    for axes, keep in [([1, 2], True), ([1, 2], False), (-1, False), ([0, -4, 2], True)]:
        for kind, name in product(KINDS, ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")):
            result = y(kind, 9 if name == "SUM" else 2)
            yield Op(name, [x(kind, 2, 3, 4, 5), ints(axes)], [result], "Reducer", keepDims=keep)
    yield Op("SUM", [x(F32, 3, 4), fed([1])], [y(F32)], "Reducer")
    yield Op("REDUCE_PROD", [x(F32, 3, 4), ints([1])], [y(F32)], "Reducer")
    for name in ("REDUCE_ANY", "REDUCE_ALL"):
        yield Op(name, [x("bool", 20, 2), ints([1])], [y("bool")], "Reducer")
    for kind in KINDS:
        yield Op("ARG_MAX", [x(kind, 3, 90, 4), ints(1)], [y(I32)], "ArgMax", outputType=2)
        yield Op("ARG_MIN", [x(kind, 3, 90), ints([-1])], [y(I64)], "ArgMin", outputType=4)
        yield Op("TOPK_V2", [x(kind, 3, 90), ints(5)], [y(kind), y(I32)])
    yield Op("CUMSUM", [x(F32, 3, 4), ints(1)], [y(F32)], "Cumsum", exclusive=True, reverse=True)


def movement() -> Iterator[Case]:
    for kind in (F32, I8):
        data, out = x(kind, 2, 1, 4, 6), [y(kind)]
        yield Op("RESHAPE", [data, ints([3, -1])], out)
        yield Op("RESHAPE", [data], out, "Reshape", newShape=[-1, 8])
        yield Op("SQUEEZE", [data], out, "Squeeze")
        yield Op("SQUEEZE", [data], out, "Squeeze", squeezeDims=[-3])
        yield Op("EXPAND_DIMS", [data, ints(-1)], out)
        yield Op("TRANSPOSE", [data, ints([2, 0, 3, 1])], out)
        yield Op("CONCATENATION", [data, x(kind, 2, 1, 3, 6)], out, "Concatenation", axis=-2)
        yield Op("PACK", [data, x(kind, 2, 1, 4, 6)], out, "Pack", valuesCount=2, axis=-1)
        yield Op("UNPACK", [data], [y(kind), y(kind)], "Unpack", num=2)
        yield Op("SPLIT", [ints(3), data], [y(kind), y(kind)], "Split", numSplits=2)
        inputs = [data, ints([-1, 2]), ints(-1)]
        yield Op("SPLIT_V", inputs, [y(kind), y(kind)], "SplitV", numSplits=2)
        yield Op("SLICE", [data, fed([1, 0, 1, 2]), ints([1, -1, 2, -1])], out)
        yield Op("REVERSE_V2", [data, ints([2])], out)
        yield Op("TILE", [data, ints([1, 3, 2, 1])], out)
        yield Op("BROADCAST_TO", [data, ints([2, 3, 4, 6])], out)
        pads = ints([[0, 0], [0, 0], [1, 3], [2, 0]])
        yield Op("PAD", [data, pads], out)
        yield Op("PADV2", [data, pads, const(x(kind, 1))], out)
        for mode in (0, 1):
            yield Op("MIRROR_PAD", [data, pads], out, "MirrorPad", mode=mode)
        yield Op("GATHER", [data, fed([[3, 0], [1, 1]])], out, "Gather", axis=2)
        inputs = [x(kind, 2, 4, 3), fed([[3, 0], [1, 2]])]
        yield Op("GATHER", inputs, out, "Gather", axis=1, batchDims=1)
        yield Op("GATHER_ND", [data, fed([[1, 0, 3], [0, 0, 2]])], out)
        yield Op("SELECT", [x("bool", 6), x(kind, 6, 6), x(kind, 6, 6)], out)
        yield Op("SELECT_V2", [x("bool", 6), data, x(kind, 4, 1)], out)
    yield Op("CONCATENATION", [x(U8, 9), x(U8, 7, high=3)], [y(U8, 2.5)], "Concatenation")


def strided_slices() -> Iterator[Case]:
    forms: list[tuple[list[int], list[int], list[int], dict[str, int]]] = [
        ([0, 1, -1], [3, 4, 0], [2, 1, -2], {}),
        ([1, 2, 3], [2, 3, 4], [1, -1, 1], {"beginMask": 3, "endMask": 6}),
        ([-1, 2], [0, 3], [1, 1], {"shrinkAxisMask": 3}),
        ([0, 1], [0, 2], [1, 1], {"ellipsisMask": 1, "shrinkAxisMask": 2}),
        ([0, 1, 0, 0], [0, 3, 0, 0], [1, 1, 1, 1], {"newAxisMask": 9, "ellipsisMask": 4}),
        ([1, 1, 2], [2, 2, 3], [1, 1, 1], {"offset": True}),
    ]
    for (begin, end, strides, masks), source in product(forms, (ints, fed)):
        if source is fed and "offset" in masks:  # LiteRT crashes on it.
            continue
        inputs = [x(F32, 3, 4, 5), source(begin), source(end), ints(strides)]
        yield Op("STRIDED_SLICE", inputs, [y(F32)], "StridedSlice", **masks)


def generators() -> Iterator[Case]:
    yield Op("SHAPE", [x(F32, 2, 3)], [y(I32)], "Shape", outType=2)
    yield Op("RANK", [x(F32, 2, 3)], [y(I32)])
    yield Op("FILL", [fed([2, 3]), x(F32)], [y(F32)])
    yield Op("ZEROS_LIKE", [x(F32, 2, 3)], [y(F32)])
    yield Op("RANGE", [fed(9), ints(-2), ints(-3)], [y(I32)])
    yield Op("WHERE", [x("bool", 4, 5)], [y(I64)])
    yield Op("SCATTER_ND", [fed([[1], [3], [1]]), x(F32, 3, 2), ints([5, 2])], [y(F32)])
    for axis in (-1, 0, 1):
        inputs = [fed([[0, -1], [3, 9]]), ints(4), x(F32), x(F32)]
        yield Op("ONE_HOT", inputs, [y(F32)], "OneHot", axis=axis)


def control() -> Iterator[Case]:
    def branch(name: str) -> Subgraph:
        return Subgraph(Op(name, [x(F32, 4), x(F32, 4)], [x(F32, 4)], name.title()))

    for truth in (False, True):
        inputs = [Tensor(np.array([truth])), x(F32, 4), x(F32, 4)]
        op = Op("IF", inputs, [x(F32, 4)], "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
        yield Subgraph(op), branch("ADD"), branch("MUL")

    i, value, next_i, doubled = fed(0), x(F32, 4), fed(0), x(F32, 4)
    test = Subgraph(Op("LESS", [i, ints(3)], [y("bool")]), inputs=[i, value])
    steps = Op("ADD", [i, ints(1)], [next_i], "Add"), Op("ADD", [value, value], [doubled], "Add")
    body = Subgraph(*steps, outputs=[next_i, doubled])
    for first in (0, 5):
        fields = {"condSubgraphIndex": 1, "bodySubgraphIndex": 2}
        op = Op("WHILE", [fed(first), value], [next_i, doubled], "While", **fields)
        yield Subgraph(op), test, body

    yield lstm(time_major=False, clip=0.5)
    yield lstm(time_major=True, clip=0)


def lstm(*, time_major: bool, clip: float) -> Op:
    weights = [const(x(F32, 5, depth)) for depth in (3, 5) for _ in range(4)]
    biases = [const(x(F32, 5)) for _ in range(4)]
    states = [replace(x(F32, 4 if time_major else 2, 5), variable=True) for _ in range(2)]
    operands = [x(F32, 2, 4, 3), *weights, *[None] * 3, *biases, None, None, *states]
    options = {"fusedActivationFunction": TANH, "cellClip": clip, "timeMajor": time_major}
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    return Op(name, operands, [y(F32)], "UnidirectionalSequenceLSTM", **options)


def handle(name: str, container: str = "") -> tuple[Op, Tensor]:
    tensor = Tensor(np.zeros(()), resource=True)
    return Op("VAR_HANDLE", [], [tensor], "VarHandle", sharedName=name, container=container), tensor


def assign(name: str, value: Tensor, container: str = "") -> list[Op]:
    op, tensor = handle(name, container)
    return [op, Op("ASSIGN_VARIABLE", [tensor, value], [])]


def read(name: str, value: Tensor, container: str = "") -> list[Op]:
    op, tensor = handle(name, container)
    return [op, Op("READ_VARIABLE", [tensor], [value])]


CALL_ONCE = Op("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)


def resources() -> Iterator[tuple[Subgraph, ...]]:
    # A streaming convolution, which keeps its last two frames.
    for kind in (F32, I8):
        past, kept, window = x(kind, 1, 2, 1, 4), x(kind, 1, 2, 1, 4), x(kind, 1, 3, 1, 4)
        main = Subgraph(
            CALL_ONCE,
            *read("frames", past),
            Op("CONCATENATION", [past, x(kind, 1, 1, 1, 4)], [window], "Concatenation", axis=1),
            Op("SLICE", [window, ints([0, 1, 0, 0]), ints([1, 2, 1, 4])], [kept]),
            *assign("frames", kept),
            Op("CONV_2D", weighted(window, 5, 3, 1, 4), [y(kind, 6)], "Conv2D", **_UNIT_VALID),
        )
        yield main, Subgraph(*assign("frames", const(x(kind, 1, 2, 1, 4))))

    # A running sum with a computed start, read again after the write, times a variable of the same
    # name in another container that is never written.
    filled, before, total, after, gain = (x(F32, 3) for _ in range(5))
    main = Subgraph(
        CALL_ONCE,
        *read("v", before),
        Op("ADD", [before, x(F32, 3)], [total], "Add"),
        *assign("v", total),
        *read("v", after),
        *read("v", gain, "other"),
        Op("MUL", [after, gain], [y(F32)], "Mul"),
    )
    fill = Op("FILL", [ints([3]), const(x(F32))], [filled])
    yield main, Subgraph(fill, *assign("v", filled), *assign("v", const(x(F32, 3)), "other"))

    # A delay line: each state becomes an input or another state, untouched.
    new, old, older = (x(F32, 3) for _ in range(3))
    ops = *read("a", old), *read("b", older), *assign("b", old), *assign("a", new)
    main = Subgraph(CALL_ONCE, *ops, Op("SUB", [new, older], [y(F32)], "Sub"))
    yield main, Subgraph(*assign("a", const(x(F32, 3))), *assign("b", const(x(F32, 3))))

    # With no initialiser.
    copy = x(F32, 3)
    yield (Subgraph(*assign("v", x(F32, 3)), *read("v", copy), Op("NEG", [copy], [y(F32)])),)


def variable_tensors() -> Iterator[Op]:
    for kind in (F32, I8):  # An int8 one starts at its zero point.
        yield Op("ADD", [x(kind, 4), replace(x(kind, 4), variable=True)], [y(kind)], "Add")


def all_cases() -> Iterator[tuple[Subgraph, ...]]:
    families = [convolutions, products, weight_forms, images, unary, binary, reductions]
    for family in [
        *families,
        movement,
        strided_slices,
        generators,
        control,
        resources,
        variable_tensors,
    ]:
        for case in family():
            graphs = Subgraph(case) if isinstance(case, Op) else case
            yield graphs if isinstance(graphs, tuple) else (graphs,)
