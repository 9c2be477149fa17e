"""The backend `rknn` on its simulated runtime. model.h lists a simulated file's settings."""

from pathlib import Path

from tests.vendors.common import simulation
from tests.vendors.common.vendor import ShapeList, Vendor


def wrap(onnx_file: Path, shapes: ShapeList = (), **settings: str) -> Path:
    listed = ";".join(" ".join(",".join(map(str, shape)) for shape in entry) for entry in shapes)
    return simulation.wrap(onnx_file, ".rknn", b"RKNN", {"shapes": listed, **settings})


VENDOR = Vendor(wrap, config="settings.cores = '3'\n", misfit="converted only for")
