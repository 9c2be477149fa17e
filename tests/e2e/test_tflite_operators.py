"""Each TFLite operator through the daemon, against LiteRT's reference kernels."""

import contextlib
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.e2e.tflite_cases import F32, I8, all_cases, const, ints, weighted, x, y
from tests.e2e.tflite_writer import Op, Subgraph, model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Array
from tests.harness.paths import ROOT

CASES = list(all_cases())


def case_name(graphs: tuple[Subgraph, ...]) -> str:
    return f"{graphs[0].ops[-1].builtin}-{graphs[0].inputs[0].data.dtype}-"


@pytest.fixture(scope="module")
def address() -> Iterator[str]:
    with private_daemon() as daemon:
        yield daemon.address


def run_nnmux(address: str, folder: Path, model: bytes, main: Subgraph) -> list[Array]:
    path = folder / "model.tflite"
    path.write_bytes(model)
    with libnnmux.load(address, path) as loaded:
        return loaded.infer({main.name(tensor): tensor.data for tensor in main.inputs})


def run_litert(model: bytes, main: Subgraph) -> list[Array]:
    kernels = OpResolverType.BUILTIN_REF
    if main.ops[0].builtin == "LOCAL_RESPONSE_NORMALIZATION":
        # The reference kernel leaves out the window's last channel; the default one does not.
        kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=kernels)
    feeds = dict(zip(main.indices(main.inputs), main.inputs, strict=True))
    for index, tensor in feeds.items():
        if tensor.dynamic_batch:
            interpreter.resize_tensor_input(index, tensor.data.shape)
    interpreter.allocate_tensors()
    for index, tensor in feeds.items():
        interpreter.set_tensor(index, tensor.data)
    interpreter.invoke()
    return [interpreter.get_tensor(index) for index in main.indices(main.outputs)]


@pytest.mark.parametrize("graphs", CASES, ids=case_name)
def test_operator(address: str, tmp_path: Path, graphs: tuple[Subgraph, ...]) -> None:
    model, main = model_bytes(*graphs), graphs[0]
    results = run_nnmux(address, tmp_path, model, main), run_litert(model, main), main.outputs
    for actual, expected, declared in zip(*results, strict=True):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        one_step = 1 if declared.scales else 0
        tolerance = 1e-4 * np.abs(expected).max() if expected.dtype == F32 else one_step
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), 0, tolerance)


def test_the_documented_operators_are_those_tested() -> None:
    section = (ROOT / "docs/operators.md").read_text().split("## TFLite operators")[1]
    rows = "".join(re.findall(r"^\|.*", section.split("\n##")[0], re.MULTILINE))
    tested = {op.builtin for graphs in CASES for op in graphs[0].ops}
    assert set(re.findall(r"`([A-Z0-9_]+)`", rows)) == tested


REFUSALS = {
    r"'t1' \(edgetpu-custom-op\).*Edge TPU": Op("edgetpu-custom-op", [x(F32, 2)], [y(F32)]),
    r"\(Mine\).*custom operators": Op("Mine", [x(F32, 2)], [y(F32)]),
    r"\(SVDF\).*not supported": Op("SVDF", [x(F32, 2)], [y(F32)]),
    "'t1'.*variable tensor with data": Op(
        "ADD", [x(F32, 2), replace(const(x(F32, 2)), variable=True)], [y(F32)]
    ),
    r"\(CONV_2D\): input 1 is missing": Op("CONV_2D", [x(F32, 1, 2, 2, 1)], [y(F32)]),
    "strides": Op("CONV_2D", weighted(x(F32, 1, 2, 2, 1), 1, 1, 1, 1), [y(F32)]),
    "'t1' is declared as int32": Op("NEG", [x(F32, 2)], [y("int32")]),
    "'t0'.*zero point 200": Op("DEQUANTIZE", [replace(x(I8, 2), zero_point=200)], [y(F32)]),
    "'t0'.*scale is nan": Op("DEQUANTIZE", [replace(x(I8, 2), scales=[np.nan])], [y(F32)]),
    "input 1.*expected integers": Op("TILE", [x(F32, 2), const(x(F32, 1))], [y(F32)]),
    "subgraph 0 runs itself": Op("IF", [x("bool", 1)], [y(F32)], "If"),
    "has 2 outputs": Op("RESHAPE", [x(F32, 2), ints([2])], [y(F32), y(F32)]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_names_its_cause(address: str, tmp_path: Path, message: str) -> None:
    main = Subgraph(REFUSALS[message])
    with pytest.raises(libnnmux.Error, match=message):
        run_nnmux(address, tmp_path, model_bytes(main), main)


def test_cut_models_are_refused(address: str, tmp_path: Path) -> None:
    (main,) = CASES[0]
    model = model_bytes(main)
    for size in range(8, len(model) - 4):  # The last bytes are padding.
        with pytest.raises(libnnmux.Error, match="cut short"):
            run_nnmux(address, tmp_path, model[:size], main)


def test_daemon_outlives_changed_bytes(address: str, tmp_path: Path) -> None:
    dice = random.Random(1)
    for graphs in CASES:
        if graphs[0].ops[0].builtin == "WHILE":  # A changed loop may rightly never end.
            continue
        changed = bytearray(model_bytes(*graphs))
        changed[dice.randrange(len(changed))] = dice.choice([0, 1, 2, 3, 5, 128, 255])
        with contextlib.suppress(libnnmux.Error):
            run_nnmux(address, tmp_path, bytes(changed), graphs[0])
    test_operator(address, tmp_path, CASES[0])
