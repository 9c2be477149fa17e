"""ONNX's own test cases, from Debian's libonnx-testdata, through the daemon.

Each case passes or is refused as unsupported; those of the operators that real models use pass.
"""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.harness import libnnmux
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Array

DATA = Path("/usr/share/libonnx-testdata/data")
FOLDERS = ("node", "pytorch-converted", "pytorch-operator", "simple")
CASES = sorted(f"{f}/{case.parent.name}" for f in FOLDERS for case in DATA.glob(f"{f}/*/*.onnx"))

LEAST_NODE_CASES_PASSED = 650

# A node case must pass if it has only numeric tensors and operators of these families.
FAMILIES = {
    "convolution": "Conv ConvTranspose ConvInteger QLinearConv",
    "matrix products": "MatMul Gemm MatMulInteger QLinearMatMul",
    "pooling": "AveragePool MaxPool LpPool MaxUnpool GlobalAveragePool GlobalMaxPool GlobalLpPool",
    "resize": "Resize Upsample",
    "normalisations": """BatchNormalization InstanceNormalization LayerNormalization LRN
        LpNormalization MeanVarianceNormalization""",
    "activations": """Celu Clip Elu Erf HardSigmoid HardSwish LeakyRelu PRelu Relu Selu Shrink
        Sigmoid Softplus Softsign Tanh ThresholdedRelu""",
    "softmax": "Softmax LogSoftmax Hardmax",
    "reductions": """ArgMax ArgMin CumSum ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax
        ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare""",
    "arithmetic": """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift Ceil Cos Cosh Div Equal
        Exp Floor Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Log Max Mean Min Mod Mul Neg
        Not Or Pow Reciprocal Round Sign Sin Sinh Sqrt Sub Sum Tan Where Xor""",
    "indexing": """Compress Gather GatherElements GatherND NonZero OneHot Scatter ScatterElements
        ScatterND Slice Trilu""",
    "data movement": """Cast CastLike Concat Constant ConstantOfShape DepthToSpace Expand EyeLike
        Flatten Identity Pad Range Reshape ReverseSequence Shape Size SpaceToDepth Split Squeeze
        Tile Transpose Unsqueeze""",
    "quantisation": "QuantizeLinear DequantizeLinear DynamicQuantizeLinear",
    "recurrent": "LSTM GRU RNN",
    "selection": "TopK NonMaxSuppression",
    "control flow": "If Loop",
}
REQUIRED_OPERATORS = {operator for family in FAMILIES.values() for operator in family.split()}

_ALIGN_CORNERS = (
    "Resize divides by length_resized - 1, where length_resized is the resized tensor's length; "
    "the case uses the fractional length before rounding, so its corners do not align"
)
# Cases whose expected outputs contradict the specification. nnmux follows the specification.
CONTRADICTIONS = {
    "node/test_resize_downsample_scales_linear_align_corners": _ALIGN_CORNERS,
    "node/test_resize_downsample_scales_cubic_align_corners": _ALIGN_CORNERS,
    "node/test_maxunpool_export_with_output_shape": (
        "indices are places in the output, which is 5x5; the case reads them as places in 4x4, "
        "and later releases of ONNX correct it"
    ),
}

# What became of a case: None if it passed.
Outcome = libnnmux.Error | AssertionError | None


def is_numeric(port: onnx.ValueInfoProto) -> bool:
    return port.type.tensor_type.elem_type not in (TensorProto.UNDEFINED, TensorProto.STRING)


def is_required(case: str) -> bool:
    graph = onnx.load(DATA / case / "model.onnx").graph
    return (
        case.startswith("node/")
        and all(map(is_numeric, [*graph.input, *graph.output]))
        and all(node.op_type in REQUIRED_OPERATORS for node in graph.node)
    )


def read_tensor(path: Path, port: onnx.ValueInfoProto) -> Array:
    array = numpy_helper.to_array(onnx.load_tensor(path))
    if port.name == "like" and array.size == 1:
        # Some CastLike cases break their own model's shape for this input, whose values are unused.
        array = np.resize(array, [d.dim_value for d in port.type.tensor_type.shape.dim])
    if port.type.tensor_type.elem_type == TensorProto.BFLOAT16:  # Stored as its bits.
        return array.view(helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16))
    return array


def assert_matches(actual: Array, expected: Array) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "iub":
        np.testing.assert_array_equal(actual, expected)
    else:  # The tolerances of ONNX's own runner.
        relative = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), relative, 1e-7)


def run_case(address: str, case: str) -> None:
    graph = onnx.load(DATA / case / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [port for port in graph.input if port.name not in weights]
    with libnnmux.load(address, DATA / case / "model.onnx") as model:
        data_sets = sorted((DATA / case).glob("test_data_set_*"))
        assert data_sets
        for data in data_sets:
            feeds = {p.name: read_tensor(data / f"input_{i}.pb", p) for i, p in enumerate(inputs)}
            for i, (actual, port) in enumerate(zip(model.infer(feeds), graph.output, strict=True)):
                assert_matches(actual, read_tensor(data / f"output_{i}.pb", port))


@pytest.fixture(scope="module")
def outcome_of() -> Iterator[Callable[[str], Outcome]]:
    """Runs each case at most once, all on one daemon."""
    with private_daemon() as daemon:

        @functools.cache
        def run(case: str) -> Outcome:
            try:
                run_case(daemon.address, case)
            except (libnnmux.Error, AssertionError) as failure:
                return failure
            return None

        yield run


@pytest.mark.parametrize("case", CASES)
def test_case(outcome_of: Callable[[str], Outcome], case: str) -> None:
    outcome = outcome_of(case)
    refused = isinstance(outcome, libnnmux.Error) and outcome.code == libnnmux.UNSUPPORTED
    if case in CONTRADICTIONS:
        assert isinstance(outcome, AssertionError), "expected an answer other than the case's"
        pytest.xfail(CONTRADICTIONS[case])
    if outcome is not None and (not refused or is_required(case)):
        raise outcome


def test_enough_node_cases_pass(
    outcome_of: Callable[[str], Outcome], capsys: pytest.CaptureFixture[str]
) -> None:
    outcomes = [outcome_of(case) for case in CASES if case.startswith("node/")]
    with capsys.disabled():
        print(f"\n{outcomes.count(None)} of ONNX's {len(outcomes)} node cases give its answers")
    assert outcomes.count(None) >= LEAST_NODE_CASES_PASSED
