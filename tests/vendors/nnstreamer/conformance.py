from pathlib import Path

import onnx

from tests.vendors.common.simulation import wrap
from tests.vendors.common.vendor import ShapeList, Vendor

STAND_IN = "settings.library = 'stand-in'\n"


def name_model(onnx_file: Path, _: ShapeList) -> Path:
    """Writes a named model for the sub-plugin of onnx.cc."""
    inputs = [
        ":".join(str(d.dim_value or "?") for d in reversed(port.type.tensor_type.shape.dim))
        for port in onnx.load(onnx_file).graph.input
    ]
    wrapped = wrap(onnx_file, ".wrapped", b"NNS", {})
    path = onnx_file.with_suffix(".toml")
    path.write_text(f"[nnstreamer]\nframework='onnx'\nfiles=['{wrapped.name}']\ninput={inputs}\n")
    return path


VENDOR = Vendor(name_model, STAND_IN, takes_uploads=False, misfit="setting the inputs")
