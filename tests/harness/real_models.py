"""The twelve real models, and inputs for them."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from tests.harness.libnnmux import Array, Feeds
from tests.harness.paths import find_file


def _noise(*shape: int) -> Array:
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def _integers(low: int, high: int, *shape: int) -> Array:
    return np.random.default_rng(2).integers(low, high, shape)


def _pixels(height: int, width: int) -> Array:
    """A portrait as uint8 NHWC, or noise on a machine that lacks the picture."""
    path = find_file("grace_hopper.bmp")
    if path is None:
        return _integers(0, 256, 1, height, width, 3).astype(np.uint8)
    picture = Image.open(path).convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
    return np.array(picture)[None]


def _planes(height: int, width: int, mean: float, deviation: float) -> Array:
    planes = (_pixels(height, width).transpose(0, 3, 1, 2) - float(mean)) / deviation
    return np.ascontiguousarray(planes, np.float32)


def magika_feeds(batch: int = 1) -> Feeds:
    return {"bytes": _integers(0, 257, batch, 2048).astype(np.int32)}


def minilm_feeds(batch: int = 1, length: int = 128) -> Feeds:
    """Each sentence is shorter than the one before, and padded."""
    lengths = np.maximum(length - 3 * np.arange(batch), 1)
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    tokens = _integers(1000, 30000, batch, length) * mask
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def resnet50_feeds(batch: int = 1) -> Feeds:
    portrait = _planes(224, 224, 114, 58)
    return {"input": np.concatenate([np.roll(portrait, 40 * i, 3) for i in range(batch)])}


def silero_feeds(rate: int = 16000, batch: int = 1) -> Feeds:
    return {
        "input": 0.1 * _noise(batch, 576 * rate // 16000),
        "state": np.zeros((2, batch, 128), np.float32),
        "sr": np.array(rate, np.int64),
    }


# By file name. A feed with no name is the model's only input.
FEEDS: dict[str, Callable[[], Feeds]] = {
    "ultraface_rfb320.onnx": lambda: {"input": _planes(240, 320, 127, 128)},
    "fastestdet.onnx": lambda: {"input.1": _planes(352, 352, 0, 255)},
    "silero_vad.onnx": silero_feeds,
    "magika_v3_3.onnx": magika_feeds,
    "resnet50.onnx": resnet50_feeds,
    "minilm.onnx": minilm_feeds,
    "anomaly_f32.tflite": lambda: {"": _noise(1, 640)},
    "kws_int8.tflite": lambda: {"": _integers(60, 110, 1, 49, 10, 1).astype(np.int8)},
    "wake_words_int8.tflite": lambda: {"": (_pixels(96, 96) ^ 0x80).view(np.int8)},
    "resnet_cifar_f32.tflite": lambda: {"": _pixels(32, 32).astype(np.float32)},
    "mobilenet_v2_uint8.tflite": lambda: {"": _pixels(224, 224)},
    "movenet_int8.tflite": lambda: {"": _pixels(192, 192)},
}
QUANTISED = [name for name in FEEDS if "int8" in name]
