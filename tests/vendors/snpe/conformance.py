"""The backend `snpe` on its simulated runtime. objects.h lists a simulated file's settings."""

from pathlib import Path

from tests.vendors.common import simulation
from tests.vendors.common.vendor import ShapeList, Vendor


def wrap(onnx_file: Path, shapes: ShapeList = (), **settings: str) -> Path:
    """A .dlc lists no shapes: it is built again for each."""
    return simulation.wrap(onnx_file, ".dlc", b"PK\3\4dlc.metadata", settings)


VENDOR = Vendor(wrap)
