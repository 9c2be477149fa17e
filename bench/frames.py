"""Times the daemon's conversion of camera frames against OpenCV in this process.

docs/frames.md explains the method. A ratio above 1 means that nnmux is faster.
"""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnx.parser

from bench.machine import describe_machine, wait_until_idle, warn_of_other_work
from bench.tables import figure, print_table
from bench.turns import take_turn
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.frames import Fit, Format, Frame, Size, inscribed
from tests.harness.libnnmux import Array

ROUNDS = 5
PAD = 114
# OpenCV rounds to whole pixel values twice on the way.
TOLERANCE = 2


@dataclass(frozen=True)
class Case:
    format: Format
    size: Size
    side: int
    as_bytes: bool = False  # uint8 NHWC in place of float32 NCHW.
    stride: int = 0
    rows: int = 0

    def names(self) -> list[str]:
        padding = f", stride {self.stride}, {self.rows} rows" if self.stride else ""
        tensor = "uint8 NHWC" if self.as_bytes else "float32 NCHW"
        return [
            f"{self.size[0]}x{self.size[1]} {self.format.name}{padding}",
            f"{self.side}x{self.side} {tensor}",
        ]


CASES = (
    Case(Format.NV12, (1920, 1080), 640),
    Case(Format.NV12, (1920, 1080), 640, stride=2304, rows=1088),
    Case(Format.NV12, (1920, 1080), 416),
    Case(Format.NV12, (1920, 1080), 320, as_bytes=True),
    Case(Format.NV12, (2560, 1440), 608),
    Case(Format.I420, (1280, 720), 512),
    Case(Format.YUYV, (640, 480), 352),
    Case(Format.RGB, (1280, 960), 224),
    Case(Format.RGB, (320, 240), 640),
)


def write_model(case: Case, path: Path, body: str) -> Path:
    sides = f"{case.side},{case.side}"
    kind, shape = ("uint8", f"1,{sides},3") if case.as_bytes else ("float", f"1,3,{sides}")
    graph = f"g ({kind}[{shape}] x) => ({kind}[a,b,c,d] y) {{ {body} }}"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]>{graph}'), path)
    return path


def opencv(case: Case, frame: Frame, shrink_first: bool) -> tuple[Callable[[], None], Array]:
    """A call that allocates nothing, and its output, whose padding is written only here.

    `shrink_first` resizes the planes of NV12 and then converts the colours, which is less work and
    another result, with half the colour resolution.
    """
    rows, columns = inscribed(case.size, (case.side, case.side))
    size = (columns.stop - columns.start, rows.stop - rows.start)
    canvas = np.full((case.side, case.side, 3), PAD, np.uint8)
    resized = canvas[rows, columns]
    tensor = np.full((3, case.side, case.side), PAD / 255, np.float32)
    planes = [np.empty(size[::-1], np.uint8) for _ in tensor]
    pairs = list(zip(planes, tensor[:, rows, columns], strict=True))
    to_rgb = frame.opencv_to_rgb()
    if shrink_first:
        halves = (size[0] // 2, size[1] // 2)
        luma, chroma = frame.pixels(), frame.chroma_pairs()
        small_luma, small_chroma = cv2.resize(luma, size), cv2.resize(chroma, halves)

    def convert() -> None:
        if shrink_first:
            cv2.resize(luma, size, small_luma)
            cv2.resize(chroma, halves, small_chroma)
            cv2.cvtColorTwoPlane(small_luma, small_chroma, cv2.COLOR_YUV2RGB_NV12, resized)
        else:
            cv2.resize(to_rgb(), size, resized)
        if case.as_bytes:
            return
        cv2.split(resized, planes)
        for plane, channel in pairs:
            # Faster than LUT, multiply, NumPy and dnn.blobFromImage. Python has no convertTo.
            cv2.addWeighted(plane, 1 / 255, plane, 0, 0, channel, cv2.CV_32F)

    return convert, canvas if case.as_bytes else tensor


def measure(daemon: Daemon, case: Case, folder: Path, seconds: float) -> list[float]:
    """Median milliseconds of nnmux, of OpenCV, and for NV12 of OpenCV shrinking first."""
    frame = Frame.noise(case.format, case.size, case.stride, case.rows)
    feeds, frames = {"x": frame.data}, {"x": frame.described(fit=Fit.LETTERBOX, pad=(PAD,))}
    theirs, expected = opencv(case, frame, shrink_first=False)
    theirs()
    whole = write_model(case, folder / "whole.onnx", "y = Identity(x)")
    with libnnmux.load(daemon.address, whole) as model:
        (tensor,) = model.infer(feeds, frames=frames)
    error = np.abs(tensor[0].astype(np.float32) - expected).max() * (1 if case.as_bytes else 255)
    if not error <= TOLERANCE:
        raise RuntimeError(f"{case.names()}: the tensors differ by {error:.1f} of 255")

    # The daemon makes the whole tensor for any model. This one then costs next to nothing.
    corner = """from = Constant<value_ints = [0, 0, 0, 0]>()
                to = Constant<value_ints = [1, 1, 1, 1]>()
                y = Slice(x, from, to)"""
    with (
        libnnmux.load(daemon.address, write_model(case, folder / "corner.onnx", corner)) as model,
        model.bind(feeds, frames=frames) as binding,
    ):
        calls: list[Callable[[], object]] = [binding.run, theirs]
        if case.format == Format.NV12:
            calls.append(opencv(case, frame, shrink_first=True)[0])
        times: list[list[int]] = [[] for _ in calls]
        for round_number in range(ROUNDS):
            for side in range(len(calls))[:: -1 if round_number % 2 else 1]:
                wait_until_idle([os.getpid(), daemon.pid])
                times[side] += take_turn(calls[side], seconds / ROUNDS)
    return [statistics.median(side) / 1e6 for side in times]


def tabulate(threads: int, seconds: float) -> list[list[str]]:
    cv2.setNumThreads(threads)
    rows = [
        ["frame", "letterboxed to", "nnmux ms", "OpenCV ms", "ratio", "shrinking first", "ratio"]
    ]
    with (
        private_daemon("--threads", str(threads), quiet=True) as daemon,
        tempfile.TemporaryDirectory() as folder,
    ):
        for case in CASES:
            ours, *others = measure(daemon, case, Path(folder), seconds)
            row = [*case.names(), figure(ours)]
            for other in others:
                row += [figure(other), f"{other / ours:.1f}x"]
            rows.append(row + [""] * (len(rows[0]) - len(row)))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench frames", description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="for each side of each case (default: 0.5)"
    )
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    options = parser.parse_args()
    if min(options.threads) < 1 or not options.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    print(f"{describe_machine()}, OpenCV {cv2.__version__}")
    with warn_of_other_work():
        for threads in options.threads:
            print(f"\n{threads} thread{'s' * (threads > 1)}\n")
            print_table(tabulate(threads, options.seconds), options.markdown)


if __name__ == "__main__":
    main()
