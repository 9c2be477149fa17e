"""Each operator of the real quantised models is within one step of LiteRT's reference kernel.

Differences grow from layer to layer, so each operator is cut out as a model of its own and given
the inputs that it had in the reference's run of the whole.
"""

import copy
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.e2e.support import real_file
from tests.harness import libnnmux
from tests.harness.daemon import Daemon
from tests.harness.peers import reference_tensors
from tests.harness.real_models import FEEDS, QUANTISED


def cut_out(whole: Any, operator: Any, inputs: list[int]) -> bytes:
    """A TFLite file with one operator, whose tensors are renumbered from 0."""
    used = sorted({*operator.inputs, *operator.outputs} - {-1})
    number = {old: new for new, old in enumerate(used)} | {-1: -1}
    model, graph, operator = schema.ModelT(), schema.SubGraphT(), copy.copy(operator)
    model.version, model.operatorCodes = whole.version, whole.operatorCodes
    model.subgraphs, model.buffers = [graph], [schema.BufferT()]
    graph.tensors = [copy.copy(whole.subgraphs[0].tensors[index]) for index in used]
    for tensor in graph.tensors:
        model.buffers.append(whole.buffers[tensor.buffer])
        tensor.buffer = len(model.buffers) - 1
    operator.inputs = [number[index] for index in operator.inputs]
    operator.outputs = [number[index] for index in operator.outputs]
    graph.operators, graph.outputs = [operator], operator.outputs
    graph.inputs = [number[index] for index in inputs]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


@pytest.mark.parametrize("name", [name for name in QUANTISED if name.endswith(".tflite")])
def test_each_operator(daemon: Daemon, tmp_path: Path, name: str) -> None:
    path = real_file(name)
    whole = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = whole.subgraphs[0]
    reference = reference_tensors(path, FEEDS[name]())
    computed = {*graph.inputs, *(i for operator in graph.operators for i in operator.outputs)}
    for position, operator in enumerate(graph.operators):
        inputs = sorted(computed.intersection(operator.inputs))
        part = tmp_path / "operator.tflite"
        part.write_bytes(cut_out(whole, operator, inputs))
        with libnnmux.load(daemon.address, part) as model:
            outputs = model.infer({graph.tensors[i].name.decode(): reference(i) for i in inputs})
        for actual, index in zip(outputs, operator.outputs, strict=True):
            expected = reference(index)
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            allowed = 1 if expected.dtype.itemsize == 1 else 1e-6 * np.abs(expected).max()
            difference = np.abs(actual.astype(float) - expected).max()
            assert difference <= allowed, f"operator {position}, {graph.tensors[index].name}"
