"""Fetches the large models of the tests and benchmarks from huggingface.co.

    python -m tests.harness.download_models [FOLDER]

writes those that are missing into FOLDER, by default ~/.cache/nnmux/models.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from tests.harness.model_files import EXPORTED, write_missing
from tests.harness.paths import DOWNLOADS, MODELS

Weights = dict[str, NDArray[np.float32]]


class ResNetWriter:
    """Lays timm's ResNet weights out as an ONNX graph, with the batch norms left unfused."""

    def __init__(self, weights: Weights) -> None:
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []

    def model(self) -> onnx.ModelProto:
        x = self._node("Relu", "relu", [self._conv_norm("input", "conv1", "bn1", stride=2)])
        x = self._node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, blocks in enumerate((3, 4, 6, 3), start=1):
            for block in range(blocks):
                stride = 2 if stage > 1 and block == 0 else 1
                x = self._bottleneck(x, f"layer{stage}.{block}", stride)
        x = self._node("Flatten", "flatten", [self._node("GlobalAveragePool", "pool", [x])])
        self._node("Gemm", "logits", [x, "fc.weight", "fc.bias"], transB=1)

        used = {name for node in self._nodes for name in node.input}
        graph = helper.make_graph(
            self._nodes,
            "resnet50",
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, 224, 224])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
            [numpy_helper.from_array(w, k) for k, w in sorted(self._weights.items()) if k in used],
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

    def _node(self, operator: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def _conv_norm(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        size = self._weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self._node("Conv", conv, [x, f"{conv}.weight"], **window)
        statistics = [f"{norm}.{s}" for s in ("weight", "bias", "running_mean", "running_var")]
        return self._node("BatchNormalization", norm, [x, *statistics], epsilon=1e-5)

    def _bottleneck(self, x: str, name: str, stride: int) -> str:
        y = self._conv_norm(x, f"{name}.conv1", f"{name}.bn1")
        y = self._node("Relu", f"{name}.relu1", [y])
        y = self._conv_norm(y, f"{name}.conv2", f"{name}.bn2", stride)
        y = self._node("Relu", f"{name}.relu2", [y])
        y = self._conv_norm(y, f"{name}.conv3", f"{name}.bn3")
        if f"{name}.downsample.0.weight" in self._weights:
            x = self._conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self._node("Relu", f"{name}.relu3", [self._node("Add", f"{name}.add", [y, x])])


def published(repository: str, file: str) -> Callable[[Path], None]:
    def copy(path: Path) -> None:
        shutil.copyfile(hf_hub_download(repository, file), path)

    return copy


def write_resnet50(path: Path) -> None:
    weights = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    path.write_bytes(ResNetWriter(weights).model().SerializeToString())


WRITERS = {
    "minilm.onnx": published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_int8.onnx": published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper_voice.onnx": published(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ),
    "resnet50.onnx": write_resnet50,
}


def how_to_get(name: str) -> str:
    if name in WRITERS:
        return "./run download"
    return "./run download all" if name in EXPORTED else f"the files of {MODELS}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=DOWNLOADS)
    write_missing(WRITERS, parser.parse_args().folder)
