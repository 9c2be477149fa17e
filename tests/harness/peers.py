"""ONNX Runtime and LiteRT, in this process: as references for answers, and as rivals for speed."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.harness.libnnmux import Array, Feeds

ort.set_default_logger_severity(3)  # Errors only.


def peer_name(path: Path) -> str:
    return "LiteRT" if path.suffix == ".tflite" else "ONNX Runtime"


def _session(
    path: Path, threads: int, optimise: bool, spinning: bool = True
) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    if not spinning:
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _interpreter(path: Path, feeds: Feeds, **settings: Any) -> Interpreter:
    interpreter = Interpreter(str(path), **settings)
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), feeds.values(), strict=True):
        interpreter.set_tensor(port["index"], array)
    return interpreter


def _run_reference_kernels(path: Path, feeds: Feeds) -> Interpreter:
    interpreter = _interpreter(
        path,
        feeds,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    interpreter.invoke()
    return interpreter


def reference_tensors(path: Path, feeds: Feeds) -> Callable[[int], Array]:
    """Every tensor of a TFLite model, by its index, after a run on the reference kernels."""
    interpreter = _run_reference_kernels(path, feeds)
    return lambda index: np.asarray(interpreter.get_tensor(int(index)))


def reference_outputs(path: Path, feeds: Feeds) -> list[Array]:
    """From ONNX Runtime with no graph optimisation, or from LiteRT's reference kernels."""
    if path.suffix != ".tflite":
        return list(_session(path, 1, optimise=False).run(None, feeds))
    interpreter = _run_reference_kernels(path, feeds)
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


@contextmanager
def bound_peer(
    path: Path, feeds: Feeds, threads: int, spinning: bool = True
) -> Iterator[Callable[[], object]]:
    """Gives a call that runs the peer, at its defaults but for the threads.

    Inputs and outputs are in place beforehand, and the call goes straight to native code, past the
    peer's Python wrapper. So it costs what calling nnmux_run through ctypes does.
    """
    if path.suffix == ".tflite":
        interpreter = _interpreter(path, feeds, num_threads=threads)
        yield interpreter._interpreter.Invoke
        return
    session = _session(path, threads, optimise=True, spinning=spinning)
    binding = session.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array))
    outputs = [np.array(output) for output in session.run(None, feeds)]
    for port, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(port.name, ort.OrtValue.ortvalue_from_numpy(array))
    yield functools.partial(session._sess.run_with_iobinding, binding._iobinding, ort.RunOptions())
