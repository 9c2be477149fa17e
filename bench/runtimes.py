"""How each runtime of the comparison loads a model, set up as its makers advise for latency."""

import ctypes
import functools
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

# Importing OpenVINO's converter, which is not needed here, is what starts its telemetry.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
# ruff: noqa: E402

import ncnn
import numpy as np
import openvino

from bench.machine import int8_products_saturate
from bench.workloads import Workload
from tests.harness import libnnmux, peers
from tests.harness.paths import LIBRARY
from tests.harness.peers import Loaded

# As the peers' libraries are imported above, so that no figure for a model counts a library.
ctypes.CDLL(str(LIBRARY))

NNMUX = "nnmux"
ONNX_RUNTIME, EXACT_ONNX_RUNTIME = "ONNX Runtime", "ONNX Runtime, exact"
LITERT, OPENVINO, NCNN = "LiteRT", "OpenVINO", "ncnn"


@dataclass(frozen=True)
class Setting:
    workload: Workload
    threads: int
    address: str  # The daemon's.
    converted: Path  # The folder that convert_for_ncnn filled.


def load_in_nnmux(setting: Setting) -> Loaded:
    stack, feeds = ExitStack(), setting.workload.feeds
    model = stack.enter_context(libnnmux.load(setting.address, setting.workload.path))
    answers = model.infer(feeds)
    return Loaded(answers, time.perf_counter(), stack.enter_context(model.bound(feeds)), stack)


def load_in_onnx_runtime(setting: Setting, exact: bool = False) -> Loaded:
    workload = setting.workload
    settings = {"session.x64quantprecision": "1"} if exact else {}
    options = peers.session_options(setting.threads, True, settings)
    for name, extent in workload.dimensions.items():
        options.add_free_dimension_override_by_name(name, extent)
    return peers.load_in_onnx_runtime(workload.path, workload.feeds, options)


def load_in_litert(setting: Setting) -> Loaded:
    return peers.load_in_litert(setting.workload.path, setting.workload.feeds, setting.threads)


def load_in_openvino(setting: Setting) -> Loaded:
    core, feeds = openvino.Core(), setting.workload.feeds
    model = core.read_model(setting.workload.path)
    arrays = {name or index: x for index, (name, x) in enumerate(feeds.items())}
    if model.is_dynamic():
        model.reshape({port: openvino.PartialShape(x.shape) for port, x in arrays.items()})
    properties = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": setting.threads,
        # It would otherwise compute float models in bfloat16 where it can. int8 stays int8.
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", properties).create_infer_request()
    answers = list(request.infer(arrays).values())
    # No new inputs, and outputs that are views of its own tensors.
    run = functools.partial(openvino._pyopenvino.InferRequest.infer, request, {}, True, False)
    return Loaded(answers, time.perf_counter(), run, arrays)


def convert_for_ncnn(workload: Workload, folder: Path) -> None:
    """With pnnx, ncnn's own converter. A failure shows when the result is loaded."""
    (folder / "model.onnx").symlink_to(workload.path.resolve())
    types = {"float32": "f32", "int32": "i32", "int64": "i64"}
    shapes = ",".join(
        f"{list(array.shape)}{types.get(array.dtype.name, '')}".replace(" ", "")
        for array in workload.feeds.values()
    )
    program = str(distribution("pnnx").locate_file("pnnx/pnnx"))
    command = [program, "model.onnx", f"inputshape={shapes}", "fp16=0"]
    subprocess.run(command, cwd=folder, capture_output=True)


def load_in_ncnn(setting: Setting) -> Loaded:
    net = ncnn.Net()
    net.opt.num_threads = setting.threads
    for option in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{option}", False)
    net.opt.use_vulkan_compute = False
    files = setting.converted / "model.ncnn"
    if net.load_param(f"{files}.param") != 0 or net.load_model(f"{files}.bin") != 0:
        raise RuntimeError("its converter does not take the model")
    # Its tensors have no batch axis and no 64-bit integers.
    arrays = [
        np.ascontiguousarray(x[0] if x.ndim > 1 else x, np.int32 if x.dtype.kind == "i" else None)
        for x in setting.workload.feeds.values()
    ]
    inputs = [(f"in{index}", ncnn.Mat(array).clone()) for index, array in enumerate(arrays)]
    outputs = sorted(net.output_names())

    def run() -> list[object]:
        extractor = net.create_extractor()
        for name, matrix in inputs:
            extractor.input(name, matrix)
        return [extractor.extract(name)[1] for name in outputs]

    return Loaded([np.array(matrix) for matrix in run()], time.perf_counter(), run)


LOADERS: dict[str, Callable[[Setting], Loaded]] = {
    NNMUX: load_in_nnmux,
    ONNX_RUNTIME: load_in_onnx_runtime,
    EXACT_ONNX_RUNTIME: functools.partial(load_in_onnx_runtime, exact=True),
    LITERT: load_in_litert,
    OPENVINO: load_in_openvino,
    NCNN: load_in_ncnn,
}


def peers_for(workload: Workload) -> list[str]:
    """The first is the usual peer: the one that the model's format belongs to, in an exact mode."""
    if workload.path.suffix == ".tflite":
        return [LITERT, OPENVINO]
    if not workload.quantised:
        return [ONNX_RUNTIME, OPENVINO, NCNN]
    modes = [ONNX_RUNTIME, EXACT_ONNX_RUNTIME]
    return [*(reversed(modes) if int8_products_saturate() else modes), OPENVINO]
