"""ONNX's own test cases: those of Debian's libonnx-testdata, and those of the onnx package.

As a program, it prints the names of the latter that the ONNX Runtime on Python's path passes.
"""

import functools
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.harness.libnnmux import Array, Feeds

STORED = Path("/usr/share/libonnx-testdata/data")
_FOLDERS = ("node", "pytorch-converted", "pytorch-operator", "simple")
STORED_CASES = sorted(
    f"{folder}/{model.parent.name}"
    for folder in _FOLDERS
    for model in STORED.glob(f"{folder}/*/*.onnx")
)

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


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    # Each is inputs and the expected outputs. Reading them can fail unless the case is numeric.
    read_data: Callable[[], Sequence[tuple[Sequence[Array], Sequence[Array]]]]
    relative: float = 1e-3  # The tolerances of ONNX's own runner.
    absolute: float = 1e-7

    def is_numeric(self) -> bool:
        """Whether all its inputs and outputs are plain tensors of numbers."""
        ports = [*self.model.graph.input, *self.model.graph.output]
        others = (TensorProto.UNDEFINED, TensorProto.STRING)
        return all(port.type.tensor_type.elem_type not in others for port in ports)

    def check(self, infer: Callable[[Feeds], Sequence[Array]]) -> None:
        data_sets = self.read_data()
        assert data_sets
        names = [port.name for port in _fed_ports(self.model)]
        for inputs, outputs in data_sets:
            results = infer(dict(zip(names, inputs, strict=True)))
            for actual, expected in zip(results, outputs, strict=True):
                self._assert_matches(actual, expected)

    def _assert_matches(self, actual: Array, expected: Array) -> None:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, expected)
        else:
            relative = 2**-6 if expected.dtype.name == "bfloat16" else self.relative
            np.testing.assert_allclose(
                actual.astype(float), expected.astype(float), relative, self.absolute
            )


def _fed_ports(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [port for port in model.graph.input if port.name not in weights]


def _read_tensor(path: Path, port: onnx.ValueInfoProto) -> Array:
    array = numpy_helper.to_array(onnx.load_tensor(path))
    if port.name == "like" and array.size == 1:
        # Some CastLike cases break their own model's shape for this input, whose values are unused.
        array = np.resize(array, [d.dim_value for d in port.type.tensor_type.shape.dim])
    if port.type.tensor_type.elem_type == TensorProto.BFLOAT16:  # Stored as its bits.
        return array.view(helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16))
    return array


@functools.cache
def stored_case(name: str) -> Case:
    model = onnx.load(STORED / name / "model.onnx")

    def read(folder: Path, kind: str, ports: Sequence[onnx.ValueInfoProto]) -> list[Array]:
        return [_read_tensor(folder / f"{kind}_{i}.pb", port) for i, port in enumerate(ports)]

    return Case(
        name,
        model,
        lambda: [
            (read(folder, "input", _fed_ports(model)), read(folder, "output", model.graph.output))
            for folder in sorted((STORED / name).glob("test_data_set_*"))
        ],
    )


def _arrays(data_sets: Any) -> list[tuple[list[Array], list[Array]]]:
    def convert(values: Sequence[Any]) -> list[Array]:
        return [
            numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)
            for value in values
        ]

    return [(convert(inputs), convert(outputs)) for inputs, outputs in data_sets]


def recent_cases() -> list[Case]:
    """The operator tests that the installed onnx package generates, which takes seconds."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        generated = collect_testcases(None)
    return [
        Case(
            case.name, case.model, functools.partial(_arrays, case.data_sets), case.rtol, case.atol
        )
        for case in generated
        if case.model is not None
    ]


def _print_those_that_onnx_runtime_passes() -> None:
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print(onnxruntime.__version__)
    for case in filter(Case.is_numeric, recent_cases()):
        try:
            session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
            case.check(functools.partial(session.run, None))
        except Exception:  # It has many kinds of error, and each means the same here.
            continue
        print(case.name)


if __name__ == "__main__":
    _print_those_that_onnx_runtime_passes()
