"""Times two applications from PyPI as they come, and with only the session class swapped.

docs/python.md explains the method. A ratio above 1 means that nnmux is faster.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from bench.tables import figure, print_table
from tests.harness.daemon import private_daemon
from tests.harness.paths import ROOT

ROUNDS = 3
PAGES = 12
WORDS = sorted(set((ROOT / "README.md").read_text().split()))


@dataclass(frozen=True)
class Outcome:
    start_seconds: float
    first_seconds: float  # For all the inputs, each new to it.
    again_seconds: float
    answers: list[Any]


def source_files(folder: Path) -> list[Path]:
    kinds = ("*.cc", "*.py", "*.md", "*.toml", "*.proto", "*.sh", "*.svg", "*.txt")
    tops = ("bench", "daemon", "docs", "packaging", "proto")
    return sorted(path for top in tops for kind in kinds for path in (ROOT / top).rglob(kind))


def pages(folder: Path) -> list[Path]:
    """Pictures of text, each of another size and with lines of other lengths."""
    from PIL import Image, ImageDraw, ImageFont

    words = [word for word in WORDS if word.isascii() and word.isalpha()]
    chance = random.Random(1)
    paths = [folder / f"{page}.png" for page in range(PAGES)]
    for path in paths:
        picture = Image.new("RGB", (chance.randint(640, 1280), chance.randint(360, 900)), "white")
        for top in range(20, picture.height - 50, 64):
            line = " ".join(chance.choices(words, k=chance.randint(1, picture.width // 150)))
            font = ImageFont.load_default(chance.randint(20, 30))
            ImageDraw.Draw(picture).text((20, top), line, "black", font)
        picture.save(path)
    return paths


def start_magika() -> Callable[[Path], Any]:
    from magika import Magika

    identify = Magika().identify_path
    return lambda path: str(identify(path).output.label)


def start_rapidocr() -> Callable[[Path], Any]:
    from rapidocr import RapidOCR

    read = RapidOCR(params={"Global.log_level": "error"})
    return lambda path: list(read(path).txts)


APPLICATIONS = {"magika": (start_magika, source_files), "rapidocr": (start_rapidocr, pages)}


def use(name: str, inputs: list[Path], address: str | None) -> Outcome:
    """For a process of its own. With an address, it uses nnmux."""
    import onnxruntime

    if address is not None:
        import nnmux

        os.environ["NNMUX_ADDRESS"] = address
        onnxruntime.InferenceSession = nnmux.InferenceSession
    __import__(name)
    began = time.perf_counter()
    answer = APPLICATIONS[name][0]()
    started = time.perf_counter()
    answers = [answer(path) for path in inputs]
    answered = time.perf_counter()
    for path in inputs:
        answer(path)
    return Outcome(started - began, answered - started, time.perf_counter() - answered, answers)


def use_afresh(name: str, inputs: list[Path], with_nnmux: bool) -> Outcome:
    with private_daemon(quiet=True) as daemon, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(use, name, inputs, daemon.address if with_nnmux else None).result()


def compare(name: str, rounds: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        inputs = APPLICATIONS[name][1](Path(folder))
        turns = [[use_afresh(name, inputs, ours) for ours in (False, True)] for _ in range(rounds)]
    same = sum(a == b for a, b in zip(turns[0][0].answers, turns[0][1].answers, strict=True))
    for label, field, count in (
        ("start", "start_seconds", 1),
        ("a new input", "first_seconds", len(inputs)),
        ("an input again", "again_seconds", len(inputs)),
    ):
        theirs, ours = (
            statistics.median(getattr(turn[side], field) for turn in turns) / count * 1e3
            for side in (0, 1)
        )
        agreement = "" if count == 1 else f"{same} of {count}"
        yield [name, label, figure(theirs), figure(ours), f"{theirs / ours:.2f}x", agreement]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(APPLICATIONS), metavar="APPLICATION")
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--markdown", action="store_true")
    options = parser.parse_args()
    rows = [row for name in options.names for row in compare(name, options.rounds)]
    heading = ["application", "what", "ONNX Runtime ms", "nnmux ms", "ratio", "same answers"]
    print_table([heading, *rows], options.markdown)


if __name__ == "__main__":
    main()
