"""Fills the folder of models that are fetched or made on this machine."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

# What bench/export/export_models.py writes, in this order.
EXPORTED = (
    "resnet18.onnx",
    "resnet18_qdq.onnx",
    "mobilenet_v3_small.onnx",
    "efficientnet_b0.onnx",
    "yolov8n_shaped.onnx",
    "dinov2_small.onnx",
    "whisper_tiny_encoder.onnx",
)


def write_missing(writers: Mapping[str, Callable[[Path], None]], folder: Path) -> None:
    """Writes each model that `folder` lacks. An interrupted run leaves no half-written model."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in writers.items():
        if not (folder / name).exists():
            partial = folder / f"{name}.{os.getpid()}.partial"
            write(partial)
            partial.rename(folder / name)
