"""What the tests of the operator registry share. tests/ops/registry/marker.c has their plugins."""

import json
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser

from tests.e2e.support import succeeded
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array, load
from tests.harness.paths import BIN

X = np.array([[-1, 2, -3], [4, -5, 6]], np.float32)
MARKED = "g (float[2,3] x) => (float[2,3] y) { a = Neg(x) b = test.Mark(a) y = Neg(b) }"


def marked(version: int) -> Array:
    """What MARKED gives for X."""
    return X - 1000 * version


def copy_plugin(variant: str, to: Path, settings: str = "") -> Path:
    to.parent.mkdir(0o755, exist_ok=True)
    shutil.copyfile(BIN.parent / "tests" / "ops" / f"libregistry_{variant}.so", to)
    to.chmod(0o644)
    if settings:
        to.with_suffix(".toml").write_text(settings)
        to.with_suffix(".toml").chmod(0o644)
    return to


def save_model(path: Path, graph: str) -> Path:
    header = '<ir_version: 8, opset_import: ["": 17, "test": 1, "ai.onnx.ml": 1]>'
    onnx.save(onnx.parser.parse_model(header + graph), path)
    return path


def eventually(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@dataclass(frozen=True)
class Registry:
    """A daemon whose plugins are in `root`/ops, and whose named models are in `root`/models."""

    daemon: Daemon
    root: Path

    def op(self, *arguments: str | Path) -> Any:
        return json.loads(succeeded(self.daemon.nnmux("op", *arguments, "--json")))

    def add(self, variant: str, name: str, *flags: str, settings: str = "") -> Any:
        library = self.root / "source" / f"{name}.so"
        library.with_suffix(".toml").unlink(missing_ok=True)
        return self.op("add", copy_plugin(variant, library, settings), *flags)

    def states(self) -> dict[str, str]:
        return {plugin["name"]: plugin["state"] for plugin in self.op("list")["plugins"]}

    def model(self, graph: str) -> Path:
        return save_model(self.root / "model.onnx", graph)

    def run(self, graph: str, device: str = "auto", x: Array = X) -> list[Array]:
        with load(self.daemon.address, self.model(graph), device) as model:
            return model.infer({"x": x})

    def explain(self, graph: str, device: str = "auto") -> Any:
        arguments = ("--device", device, "--runs", "1", "--json")
        return json.loads(succeeded(self.daemon.nnmux("explain", self.model(graph), *arguments)))

    def hang_up(self) -> None:
        os.kill(self.daemon.pid, signal.SIGHUP)


@contextmanager
def registry_in(root: Path, config: str = "") -> Iterator[Registry]:
    for folder in ("ops", "models"):
        (root / folder).mkdir(0o755, exist_ok=True)
    (root / "nnmux.toml").write_text(config)
    options = ("--ops", root / "ops", "--models", root / "models", "--config", root / "nnmux.toml")
    with private_daemon(*options) as daemon:
        yield Registry(daemon, root)
