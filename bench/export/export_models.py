"""Exports the benchmark's other models with PyTorch and ONNX Runtime's quantiser.

    python -m bench.export.export_models

writes those that ~/.cache/nnmux/models lacks. It needs bench/export/requirements.txt.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
from onnxruntime import quantization
from transformers import AutoModel

from bench.export.detector import random_detector
from tests.harness.model_files import EXPORTED, write_missing
from tests.harness.paths import DOWNLOADS


class HiddenState(torch.nn.Module):
    """A transformer with its last hidden state as its only output."""

    def __init__(self, transformer: torch.nn.Module) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.transformer(x).last_hidden_state


def export(module: torch.nn.Module, shape: tuple[int, ...], path: Path) -> None:
    """With the tracing exporter, which made most of the ONNX files in use."""
    names = {"input_names": ["input"], "output_names": ["output"]}
    with torch.no_grad():
        torch.onnx.export(
            module.eval(), (torch.zeros(shape),), path, opset_version=17, dynamo=False, **names
        )


def export_classifier(name: str, path: Path) -> None:
    export(timm.create_model(name, pretrained=True, exportable=True), (1, 3, 224, 224), path)


def made_up_pictures(count: int, side: int) -> torch.Tensor:
    """Blotches of every size, as a photograph has, with a deviation of about 1."""
    torch.manual_seed(1)
    layers = (torch.randn(count, 3, cells, cells) for cells in (2, 4, 8, 16, 64))
    return sum(torch.nn.functional.interpolate(x, side, mode="bicubic") for x in layers) / 2


def export_detector(path: Path) -> None:
    export(random_detector(made_up_pictures(4, 320) / 4 + 0.5), (1, 3, 320, 320), path)


def export_dinov2(path: Path) -> None:
    export(HiddenState(AutoModel.from_pretrained("facebook/dinov2-small")), (1, 3, 224, 224), path)


def export_whisper_encoder(path: Path) -> None:
    whisper = AutoModel.from_pretrained("openai/whisper-tiny")
    export(HiddenState(whisper.encoder), (1, 80, 3000), path)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self) -> None:
        self._pictures: Iterator[torch.Tensor] = iter(made_up_pictures(8, 224))

    def get_next(self) -> dict[str, Any] | None:
        picture = next(self._pictures, None)
        return None if picture is None else {"input": picture[None].numpy()}


def quantise_resnet18(path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        prepared = Path(folder) / "prepared.onnx"
        quantization.quant_pre_process(
            DOWNLOADS / "resnet18.onnx", prepared, skip_symbolic_shape=True
        )
        quantization.quantize_static(prepared, path, Calibration(), per_channel=True)


WRITERS = {
    "resnet18.onnx": lambda path: export_classifier("resnet18.a1_in1k", path),
    "resnet18_qdq.onnx": quantise_resnet18,
    "mobilenet_v3_small.onnx": lambda path: export_classifier(
        "mobilenetv3_small_100.lamb_in1k", path
    ),
    "efficientnet_b0.onnx": lambda path: export_classifier("efficientnet_b0.ra_in1k", path),
    "yolov8n_shaped.onnx": export_detector,
    "dinov2_small.onnx": export_dinov2,
    "whisper_tiny_encoder.onnx": export_whisper_encoder,
}

if __name__ == "__main__":
    write_missing({name: WRITERS[name] for name in EXPORTED}, DOWNLOADS)
