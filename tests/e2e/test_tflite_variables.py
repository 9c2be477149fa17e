"""TFLite's variables over consecutive runs through the daemon, against one LiteRT interpreter."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.e2e.tflite_cases import CALL_ONCE, F32, I32, assign, const, lstm, read, resources, x, y
from tests.e2e.tflite_writer import Op, Subgraph, Tensor, model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Array

RUNS = 5
CASES = [
    *resources(),
    (Subgraph(lstm(time_major=False, clip=0.5)),),
    (Subgraph(lstm(time_major=True, clip=0)),),
]


@pytest.fixture(scope="module")
def address() -> Iterator[str]:
    with private_daemon() as daemon:
        yield daemon.address


def write(folder: Path, graphs: tuple[Subgraph, ...]) -> Path:
    path = folder / "model.tflite"
    path.write_bytes(model_bytes(*graphs))
    return path


def run_litert(path: Path, main: Subgraph, frames: list[Array]) -> Iterator[Array]:
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    for frame in frames:
        interpreter.set_tensor(main.indices(main.inputs)[0], frame)
        interpreter.invoke()
        yield interpreter.get_tensor(main.indices(main.outputs)[0])


@pytest.mark.parametrize("graphs", CASES)
def test_each_client_has_its_own_variables(
    address: str, tmp_path: Path, graphs: tuple[Subgraph, ...]
) -> None:
    path, main = write(tmp_path, graphs), graphs[0]
    frames = [np.roll(main.inputs[0].data, run) for run in range(RUNS)]
    expected = list(run_litert(path, main, frames))
    tolerance = 1 if main.outputs[0].scales else 1e-4 * np.abs(expected).max()
    with libnnmux.load(address, path) as first, libnnmux.load(address, path) as second:
        for frame, wanted in zip(frames, expected, strict=True):
            for model in (first, second):
                (actual,) = model.infer({"": frame})
                np.testing.assert_allclose(actual.astype(float), wanted.astype(float), 0, tolerance)


def after_initialising(*ops: Op) -> tuple[Subgraph, ...]:
    """Reads "v", which starts as three floats, and then runs `ops`."""
    value = x(F32, 3)
    main = Subgraph(
        CALL_ONCE, *read("v", value), *ops, Op("ADD", [value, x(F32, 3)], [y(F32)], "Add")
    )
    return main, Subgraph(*assign("v", const(x(F32, 3))))


def in_a_branch(*ops: Op) -> tuple[Subgraph, ...]:
    branches = {"thenSubgraphIndex": 1, "elseSubgraphIndex": 1}
    return Subgraph(Op("IF", [x("bool", 1)], [x(F32, 3)], "If", **branches)), Subgraph(*ops)


def lstm_with_constant_states() -> Op:
    op = lstm(time_major=True, clip=0)
    op.inputs = [
        replace(t, variable=False, constant=True) if t and t.variable else t for t in op.inputs
    ]
    return op


def grows_at_run_time() -> list[Op]:
    longer = y(F32)
    return [Op("TILE", [x(F32, 3), Tensor(np.array([2], I32))], [longer]), *assign("v", longer)]


REFUSALS = {
    "'w' is read before it has a value": after_initialising(*read("w", x(F32, 3))),
    r"'v' starts as float32\[3\] and becomes float32\[4\]": after_initialising(
        *assign("v", x(F32, 4))
    ),
    r"'v' starts as float32\[3\] and becomes int32": after_initialising(*assign("v", x(I32, 3))),
    "'v'.*6": after_initialising(*grows_at_run_time()),
    "'v' is used before it is initialised": after_initialising(CALL_ONCE),
    "not the output of a VAR_HANDLE": after_initialising(Op("READ_VARIABLE", [x(F32)], [y(F32)])),
    "variables in a branch or a loop": in_a_branch(*read("v", x(F32, 3))),
    "only the main subgraph": in_a_branch(Op("NEG", [replace(x(F32, 3), variable=True)], [y(F32)])),
    "input 18 is not a variable": (Subgraph(lstm_with_constant_states()),),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_names_its_cause(address: str, tmp_path: Path, message: str) -> None:
    main = REFUSALS[message][0]
    with (
        pytest.raises(libnnmux.Error, match=message),
        libnnmux.load(address, write(tmp_path, REFUSALS[message])) as model,
    ):
        model.infer({main.name(tensor): tensor.data for tensor in main.inputs})
