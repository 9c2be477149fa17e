"""ONNX Runtime and LiteRT, in this process: as references for answers, and as rivals for speed."""

import functools
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime as ort
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tests.harness.libnnmux import Array, Feeds

ort.set_default_logger_severity(3)  # Errors only.
ort.disable_telemetry_events()


def peer_name(path: Path) -> str:
    return "LiteRT" if path.suffix == ".tflite" else "ONNX Runtime"


def session_options(threads: int, optimise: bool, settings: Mapping[str, str]) -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    for key, value in settings.items():
        options.add_session_config_entry(key, value)
    if not optimise:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def session(path: Path, options: Any) -> ort.InferenceSession:
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def _interpreter(path: Path, feeds: Feeds, **settings: Any) -> Interpreter:
    interpreter = Interpreter(str(path), **settings)
    interpreter.allocate_tensors()
    for port, array in zip(interpreter.get_input_details(), feeds.values(), strict=True):
        interpreter.set_tensor(port["index"], array)
    return interpreter


def _outputs(interpreter: Interpreter) -> list[Array]:
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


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
        return list(session(path, session_options(1, False, {})).run(None, feeds))
    return _outputs(_run_reference_kernels(path, feeds))


@dataclass(frozen=True)
class Loaded:
    """A model that is ready to be timed.

    Its inputs and outputs are in place, and `run` goes straight to native code, past the runtime's
    Python wrapper. So it costs what calling nnmux_run through ctypes does.
    """

    answers: list[Array]
    answered_at: float  # By time.perf_counter.
    run: Callable[[], object]
    # What `run` needs and does not itself keep alive.
    owners: object = None


def load_in_litert(path: Path, feeds: Feeds, threads: int) -> Loaded:
    interpreter = _interpreter(path, feeds, num_threads=threads)
    interpreter.invoke()
    answers, run = _outputs(interpreter), interpreter._interpreter.Invoke
    return Loaded(answers, time.perf_counter(), run, interpreter)


def load_in_onnx_runtime(path: Path, feeds: Feeds, options: Any) -> Loaded:
    model = session(path, options)
    answers = model.run(None, feeds)
    answered_at = time.perf_counter()
    binding = model.io_binding()
    for name, array in feeds.items():
        binding.bind_ortvalue_input(name, ort.OrtValue.ortvalue_from_numpy(array))
    outputs = [np.array(answer) for answer in answers]
    for port, array in zip(model.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(port.name, ort.OrtValue.ortvalue_from_numpy(array))
    run = functools.partial(model._sess.run_with_iobinding, binding._iobinding, ort.RunOptions())
    return Loaded(answers, answered_at, run, (model, binding, feeds, outputs))


@contextmanager
def bound_peer(
    path: Path, feeds: Feeds, threads: int, spinning: bool = True
) -> Iterator[Callable[[], object]]:
    """Gives a call that runs the peer, at its defaults but for the threads."""
    if path.suffix == ".tflite":
        loaded = load_in_litert(path, feeds, threads)
    else:
        settings = {} if spinning else {"session.intra_op.allow_spinning": "0"}
        loaded = load_in_onnx_runtime(path, feeds, session_options(threads, True, settings))
    yield loaded.run
