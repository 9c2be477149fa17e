"""What the conformance suite needs to know of a vendor's backend.

Each tests/vendors/NAME/conformance.py sets VENDOR, and the suite then runs on the backend NAME with
its simulated library.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# For each set of inputs that a model with dynamic dimensions will be given, their shapes in order.
ShapeList = Sequence[Sequence[tuple[int, ...]]]


@dataclass(frozen=True)
class Vendor:
    # Writes the vendor's file beside an ONNX one. None for a backend that takes ONNX.
    wrap: Callable[[Path, ShapeList], Path] | None = None
    config: str = ""  # More keys for [backends.NAME].
    takes_uploads: bool = True  # If not, every model is a named one.
    takes_empty_tensors: bool = False
    # What the error mentions when the shapes of two inputs do not fit each other.
    misfit: str = "Add"
    # The tests that do not apply, by name, with the reasons.
    skipped: Mapping[str, str] = field(default_factory=dict)


def vendors() -> dict[str, Vendor]:
    names = sorted(path.parent.name for path in Path(__file__).parents[1].glob("*/conformance.py"))
    return {
        name: importlib.import_module(f"tests.vendors.{name}.conformance").VENDOR for name in names
    }
