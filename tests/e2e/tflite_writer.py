"""Writes small TFLite models, through LiteRT's own schema module."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tests.harness.libnnmux import Array


@dataclass(eq=False)
class Tensor:
    """`data` is a constant's value, what an input is fed, or just an output's type and shape."""

    data: Array
    constant: bool = False
    scales: Sequence[float] = ()
    zero_point: int = 0
    axis: int = 0
    variable: bool = False
    dynamic_batch: bool = False  # Declared with a batch of 1 that may change.
    int4: bool = False
    resource: bool = False  # The handle of a resource variable.


class Op:
    """`builtin` is a builtin's name, or else a custom operator's. None is an absent input."""

    def __init__(
        self,
        builtin: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        options: str = "",
        custom_options: bytes = b"",
        **fields: Any,
    ) -> None:
        self.builtin, self.inputs, self.outputs = builtin, inputs, outputs
        self.options, self.custom_options, self.fields = options, custom_options, fields


class Subgraph:
    """Its inputs are, unless given, the tensors that nothing makes. Its last operator ends it."""

    def __init__(
        self, *ops: Op, inputs: Sequence[Tensor] = (), outputs: Sequence[Tensor] = ()
    ) -> None:
        self.ops = ops
        used = [*inputs, *(t for op in ops for t in (*op.inputs, *op.outputs) if t is not None)]
        self.tensors = list(dict.fromkeys(used))
        made = [tensor for op in ops for tensor in op.outputs]
        free = [t for t in self.tensors if not (t.constant or t.variable or t in made)]
        self.inputs = inputs or free
        self.outputs = outputs or ops[-1].outputs

    def indices(self, tensors: Sequence[Tensor | None]) -> list[int]:
        return [-1 if tensor is None else self.tensors.index(tensor) for tensor in tensors]

    def name(self, tensor: Tensor) -> str:
        return f"t{self.tensors.index(tensor)}"


def _make(table: str, **fields: Any) -> Any:
    made = getattr(schema, f"{table}T")()
    assert set(fields) <= set(vars(made)), f"{table} lacks one of {list(fields)}"
    vars(made).update(fields)
    return made


def _bytes(tensor: Tensor) -> Array:
    data = np.frombuffer(tensor.data.tobytes(), np.uint8)
    return (data[::2] & 15) | (data[1::2] << 4) if tensor.int4 else data


def _tensor(model: Any, name: str, tensor: Tensor) -> Any:
    kind = "INT4" if tensor.int4 else tensor.data.dtype.name.upper()
    kind = "RESOURCE" if tensor.resource else kind
    shape = list(tensor.data.shape)
    result = _make("Tensor", name=name, shape=shape, type=getattr(schema.TensorType, kind))
    result.isVariable = tensor.variable
    if tensor.dynamic_batch:
        result.shape, result.shapeSignature = [1, *shape[1:]], [-1, *shape[1:]]
    if tensor.constant:
        result.buffer = len(model.buffers)
        model.buffers.append(_make("Buffer", data=_bytes(tensor)))
    if len(tensor.scales) > 0:
        result.quantization = _make(
            "QuantizationParameters",
            scale=list(tensor.scales),
            zeroPoint=[tensor.zero_point] * len(tensor.scales),
            quantizedDimension=tensor.axis,
        )
    return result


def _operator(model: Any, graph: Subgraph, op: Op) -> Any:
    code = getattr(schema.BuiltinOperator, op.builtin, schema.BuiltinOperator.CUSTOM)
    custom = op.builtin if code == schema.BuiltinOperator.CUSTOM else None
    small = min(code, schema.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES)
    model.operatorCodes.append(
        _make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=small, customCode=custom)
    )
    model.operatorCodes[-1].version = 2 if op.builtin == "BROADCAST_TO" else 1  # Its oldest.
    result = _make("Operator", inputs=graph.indices(op.inputs), outputs=graph.indices(op.outputs))
    result.opcodeIndex = len(model.operatorCodes) - 1
    if op.custom_options:
        result.customOptions = list(op.custom_options)
    if op.options:
        result.builtinOptionsType = getattr(schema.BuiltinOptions, f"{op.options}Options")
        result.builtinOptions = _make(f"{op.options}Options", **op.fields)
    return result


def model_bytes(*graphs: Subgraph) -> bytes:
    model = _make("Model", version=3, buffers=[_make("Buffer")], operatorCodes=[])
    model.subgraphs = [
        _make(
            "SubGraph",
            tensors=[_tensor(model, graph.name(tensor), tensor) for tensor in graph.tensors],
            inputs=graph.indices(graph.inputs),
            outputs=graph.indices(graph.outputs),
            operators=[_operator(model, graph, op) for op in graph.ops],
        )
        for graph in graphs
    ]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
