"""The conformance suite's operators: ONNX's own test cases, through the daemon, on each backend.

A case passes, or is skipped with the backend's reason for refusing it. Those of the operators that
real models use must pass on the built-in kernels.
"""

import functools
from collections.abc import Callable, Iterator

import pytest

from tests.e2e.support import BACKENDS, require_backend
from tests.harness import libnnmux
from tests.harness.daemon import private_daemon
from tests.harness.onnx_cases import CONTRADICTIONS, STORED, STORED_CASES, Case, stored_case

LEAST_NODE_CASES_PASSED = {"cpu": 850, "cpu-worker": 850, "opencl": 250, "onnxruntime": 800}

# The built-in kernels must pass a node case that has only numeric tensors and these operators.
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

_ONE_DRAW = "the case expects one particular draw of random numbers"
_EXACT_ZEROS = "the case allows 1e-7 beside terms of 100 that cancel, which float32 cannot meet"
# Cases that a right answer may fail, by the start of their names.
UNCHECKABLE = {
    "node/test_bernoulli": _ONE_DRAW,
    "node/test_training_dropout": _ONE_DRAW,
    "node/test_dft": _EXACT_ZEROS,
    "node/test_stft": _EXACT_ZEROS,
}

# What became of a case: None if it passed.
Outcome = libnnmux.Error | AssertionError | None


def is_required(case: Case, device: str) -> bool:
    return (
        device.startswith("cpu")
        and case.name.startswith("node/")
        and case.is_numeric()
        and all(node.op_type in REQUIRED_OPERATORS for node in case.model.graph.node)
    )


@pytest.fixture(scope="module", params=BACKENDS)
def device(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="module")
def outcome_of(device: str) -> Iterator[Callable[[str], Outcome]]:
    """Runs each case at most once, all on one daemon."""
    with private_daemon() as daemon:
        require_backend(daemon, device)

        @functools.cache
        def run(name: str) -> Outcome:
            try:
                with libnnmux.load(daemon.address, STORED / name / "model.onnx", device) as model:
                    stored_case(name).check(model.infer)
            except (libnnmux.Error, AssertionError) as failure:
                return failure
            return None

        yield run


@pytest.mark.parametrize("name", STORED_CASES)
def test_case(outcome_of: Callable[[str], Outcome], device: str, name: str) -> None:
    outcome = outcome_of(name)
    refused = isinstance(outcome, libnnmux.Error) and outcome.code == libnnmux.UNSUPPORTED
    if refused and not is_required(stored_case(name), device):
        pytest.skip(f"{device} refuses it: {outcome}")
    if isinstance(outcome, AssertionError):
        for prefix, reason in UNCHECKABLE.items():
            if name.startswith(prefix):
                pytest.skip(reason)
    if name in CONTRADICTIONS:
        assert isinstance(outcome, AssertionError), "expected an answer other than the case's"
        pytest.xfail(CONTRADICTIONS[name])
    if outcome is not None:
        raise outcome


def test_enough_node_cases_pass(
    outcome_of: Callable[[str], Outcome], device: str, capsys: pytest.CaptureFixture[str]
) -> None:
    outcomes = [outcome_of(name) for name in STORED_CASES if name.startswith("node/")]
    with capsys.disabled():
        print(f"\n{device} passes {outcomes.count(None)} of ONNX's {len(outcomes)} node cases")
    assert outcomes.count(None) >= LEAST_NODE_CASES_PASSED[device]
