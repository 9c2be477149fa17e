"""Where the tests and benchmarks find programs and models."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARY = ROOT / "build" / "lib" / "libnnmux.so"
# The programs may be those of a sanitizer build; Python can load only the plain library.
BIN = Path(os.environ.get("NNMUX_BIN") or ROOT / "build" / "bin").resolve()
SHAPES = ROOT / "examples" / "shapes"

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnmux"
ONNX_RUNTIME = CACHE / "onnxruntime"
DOWNLOADS = CACHE / "models"
# The models and pictures that users fetch themselves; docs/performance.md says from where.
MODELS = Path(os.environ.get("NNMUX_MODELS") or ROOT.parent / "shared" / "models").resolve()


def find_file(name: str) -> Path | None:
    """A real model or picture, if this machine has it."""
    return next((f / name for f in (MODELS, DOWNLOADS) if (f / name).is_file()), None)
