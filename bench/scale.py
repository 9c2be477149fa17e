"""Times each interface, waking, new input shapes, and jobs of ten times the usual size.

docs/performance-in-detail.md explains the method. A speed-up above 1 means that nnmux is faster.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import nnmux
from bench.machine import describe_machine, warn_of_other_work
from bench.operator_cases import IR_VERSION, OPSET, Case, floats, weights
from bench.tables import figure, print_table
from bench.turns import take_turn
from tests.harness import libnnmux, peers
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Array, Feeds
from tests.harness.paths import BIN

Row = list[str]
ONE_THREAD = ("--threads", "1")
ONNX_RUNTIME_SCRIPT = (
    "import os, sys; os.environ['ORT_DISABLE_TELEMETRY'] = '1'; import numpy, onnxruntime;"
    "onnxruntime.InferenceSession(sys.argv[1]).run(None, {'x0': numpy.load(sys.argv[2])})"
)


def milliseconds(call: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    call(*arguments)
    return 1e3 * (time.perf_counter() - start)


def row(what: str, size: str, ours: float, theirs: float) -> Row:
    return [what, size, figure(ours), figure(theirs), f"{theirs / ours:.2f}"]


def peer(path: Path) -> Any:
    return peers.session(path, peers.session_options(1, True, {}))


def save(path: Path, nodes: list[Any], constants: dict[str, Array], shape: list[Any]) -> Path:
    """A model from x to the last node's output."""
    graph = helper.make_graph(
        nodes,
        path.stem,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", OPSET)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), path)
    return path


def layers(path: Path, count: int, op: str, kernel: Array, shape: list[Any], **more: Any) -> Path:
    """Each is `op` with weights of its own, a Relu, and the addition of its input."""
    nodes, constants, x = [], {}, "x"
    for i in range(count):
        constants[f"w{i}"] = kernel * np.float32(1 / (count + i))
        nodes += [
            helper.make_node(op, [x, f"w{i}"], [f"a{i}"], **more),
            helper.make_node("Relu", [f"a{i}"], [f"b{i}"]),
            helper.make_node("Add", [x, f"b{i}"], [x := f"c{i}"]),
        ]
    return save(path, nodes, constants, shape)


def convolutions(folder: Path) -> Path:
    shape = ["batch", 64, "height", "width"]
    return layers(folder / "conv.onnx", 16, "Conv", weights(64, 64, 3, 3), shape, pads=[1] * 4)


def python_calls(address: str, path: Path, feeds: Feeds, size: str) -> Iterator[Row]:
    """Beside ONNX Runtime's own `run`."""

    def median(call: Callable[[], object]) -> float:
        return statistics.median(take_turn(call, 0.2)) / 1e6

    ours, theirs = nnmux.InferenceSession(path, address=address), peer(path)
    binding = ours.bind({name: nnmux.shared_array(array) for name, array in feeds.items()})
    their_time = median(lambda: theirs.run(None, feeds))
    yield row("Python, run", size, median(lambda: ours.run(None, feeds)), their_time)
    yield row("Python, a binding", size, median(binding.run), their_time)


def interfaces(folder: Path) -> Iterator[Row]:
    def run(*command: str | Path) -> str:
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    for size, count in (("4 bytes", 1), ("4 MiB", 1 << 20)):
        case, path, data = Case("Relu", floats(count)), folder / "relu.onnx", folder / "x.npy"
        model = case.model()
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
        onnx.save(model, path)
        np.save(data, case.feeds["x0"])
        with peers.bound_peer(path, case.feeds, 1) as call:
            theirs = statistics.median(take_turn(call, 0.2)) / 1e6
        with private_daemon(*ONE_THREAD, quiet=True) as daemon:
            for line in run(BIN / "interfaces", daemon.address, path, str(count)).splitlines():
                name, microseconds = line.split("\t")
                yield row(name, size, float(microseconds) / 1e3, theirs)
            yield from python_calls(daemon.address, path, case.feeds, size)
            assert daemon.nnmux("run", path, "-i", data).returncode == 0
            ours = min(milliseconds(daemon.nnmux, "run", path, "-i", data) for _ in range(5))
        script = (sys.executable, "-c", ONNX_RUNTIME_SCRIPT, path, data)
        yield row("The command", size, ours, min(milliseconds(run, *script) for _ in range(3)))


def waking(folder: Path) -> Iterator[Row]:
    served = folder / "served"
    served.mkdir()
    path, feeds = convolutions(served), {"x": floats(1, 64, 8, 8).array}
    with (
        private_daemon(*ONE_THREAD, "--models", served, quiet=True) as daemon,
        libnnmux.load(daemon.address, path) as model,
    ):
        assert daemon.nnmux("model", "reload", path.stem).returncode == 0
        times = []
        for _ in range(5):
            assert daemon.nnmux("model", "suspend", path.stem).returncode == 0
            times.append(milliseconds(model.infer, feeds))
    theirs = min(milliseconds(lambda: peer(path).run(None, feeds)) for _ in range(5))
    yield row("Waking and a run", "16 convolutions", min(times), theirs)


def shapes(folder: Path) -> Iterator[Row]:
    path = convolutions(folder)
    session = peer(path)
    with (
        private_daemon(*ONE_THREAD, quiet=True) as daemon,
        libnnmux.load(daemon.address, path) as model,
    ):

        def medians(feeds: list[Feeds]) -> tuple[float, float]:
            ours = statistics.median(milliseconds(model.infer, f) for f in feeds)
            return ours, statistics.median(milliseconds(session.run, None, f) for f in feeds)

        widths: list[Feeds] = [{"x": floats(1, 64, 8, w).array} for w in range(8, 29)]
        yield row("A new input shape", "16 convolutions", *medians(widths))
        yield row("21 shapes in turn", "16 convolutions", *medians(widths))
        yield row("4 shapes in turn", "16 convolutions", *medians(widths[8:12] * 5))
        for batch in (1, 16, 256):
            feeds: list[Feeds] = [{"x": floats(batch, 64, 16, 16).array}] * 3
            yield row("A run", f"batch of {batch}", *medians(feeds))


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def load_and_run(path: Path, size: str, feeds: Feeds) -> Iterator[Row]:
    with private_daemon(*ONE_THREAD, quiet=True) as daemon:
        start = time.perf_counter()
        with libnnmux.load(daemon.address, path) as model:
            (answer,) = model.infer(feeds)
            our_load = 1e3 * (time.perf_counter() - start)
            our_run = min(milliseconds(model.infer, feeds) for _ in range(3))
            peak = peak_mebibytes(daemon.pid)
    start = time.perf_counter()
    session = peer(path)
    (expected,) = session.run(None, feeds)
    their_load = 1e3 * (time.perf_counter() - start)
    np.testing.assert_allclose(answer, expected, atol=1e-3 * np.abs(expected).max())
    yield row("Loading and a run", f"{size} (peak {peak:.0f} MiB)", our_load, their_load)
    yield row("A run", size, our_run, min(milliseconds(session.run, None, feeds) for _ in range(3)))


def nodes(folder: Path) -> Iterator[Row]:
    for count in (5_000, 50_000):
        path = layers(folder / "deep.onnx", count // 3, "MatMul", weights(16, 16), [1, 16])
        yield from load_and_run(path, f"{count:,} nodes", {"x": floats(1, 16).array})


def bytes_of_weights(folder: Path) -> Iterator[Row]:
    for count in (6, 64):
        path = layers(folder / "big.onnx", count, "MatMul", weights(2048, 2048), [1, 2048])
        yield from load_and_run(path, f"{16 * count} MiB", {"x": floats(1, 2048).array})


def stages(folder: Path) -> Iterator[Row]:
    for count in (20, 200):
        chain, x = [], "x"
        for i in range(count):
            chain += [
                helper.make_node("Greater", [x, "least"], [f"a{i}"]),
                helper.make_node("Compress", [x, f"a{i}"], [f"b{i}"]),
                helper.make_node("Neg", [f"b{i}"], [x := f"c{i}"]),
            ]
        path = save(folder / "stages.onnx", chain, {"least": np.array(-9, np.float32)}, [16])
        yield from load_and_run(path, f"{count} shapes from data", {"x": floats(16).array})


PARTS = {
    "interfaces": interfaces,
    "waking": waking,
    "shapes": shapes,
    "nodes": nodes,
    "bytes": bytes_of_weights,
    "stages": stages,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    options = parser.parse_args()
    rows = [["What", "Size", "nnmux, ms", "ONNX Runtime, ms", "Speed-up"]]
    with warn_of_other_work(), tempfile.TemporaryDirectory() as folder:
        for part in options.parts:
            rows += PARTS[part](Path(folder))
        print(f"{describe_machine()}; one thread\n")
        print_table(rows, options.markdown)


if __name__ == "__main__":
    main()
