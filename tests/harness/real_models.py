"""The real models, and inputs for them."""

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


def imagenet_feeds(batch: int = 1) -> Feeds:
    portrait = _planes(224, 224, 114, 58)
    return {"input": np.concatenate([np.roll(portrait, 40 * i, 3) for i in range(batch)])}


def silero_feeds(rate: int = 16000, batch: int = 1) -> Feeds:
    return {
        "input": 0.1 * _noise(batch, 576 * rate // 16000),
        "state": np.zeros((2, batch, 128), np.float32),
        "sr": np.array(rate, np.int64),
    }


def piper_feeds(length: int = 64) -> Feeds:
    """Phonemes with a blank after each. With both noise scales at 0 the speech is repeatable."""
    phonemes = _integers(14, 60, 1, length) * (np.arange(length) % 2 == 0)
    scales = np.array([0, 1, 0], np.float32)
    return {"input": phonemes, "input_lengths": np.array([length]), "scales": scales}


# By file name. A feed with no name is the model's only input.
EDGE_SET: dict[str, Callable[[], Feeds]] = {
    "ultraface_rfb320.onnx": lambda: {"input": _planes(240, 320, 127, 128)},
    "fastestdet.onnx": lambda: {"input.1": _planes(352, 352, 0, 255)},
    "silero_vad.onnx": silero_feeds,
    "magika_v3_3.onnx": magika_feeds,
    "mobilenet_v3_small.onnx": imagenet_feeds,
    "efficientnet_b0.onnx": imagenet_feeds,
    "yolov8n_shaped.onnx": lambda: {"input": _planes(320, 320, 0, 255)},
    "anomaly_f32.tflite": lambda: {"": _noise(1, 640)},
    "kws_int8.tflite": lambda: {"": _integers(60, 110, 1, 49, 10, 1).astype(np.int8)},
    "wake_words_int8.tflite": lambda: {"": (_pixels(96, 96) ^ 0x80).view(np.int8)},
    "resnet_cifar_f32.tflite": lambda: {"": _pixels(32, 32).astype(np.float32)},
    "mobilenet_v2_uint8.tflite": lambda: {"": _pixels(224, 224)},
    "movenet_int8.tflite": lambda: {"": _pixels(192, 192)},
}
DENSE_SET: dict[str, Callable[[], Feeds]] = {
    "resnet18.onnx": imagenet_feeds,
    "resnet50.onnx": imagenet_feeds,
    "minilm.onnx": minilm_feeds,
    "minilm_int8.onnx": minilm_feeds,
    "dinov2_small.onnx": imagenet_feeds,
    "whisper_tiny_encoder.onnx": lambda: {"input": 0.5 * _noise(1, 80, 3000)},
    "piper_voice.onnx": piper_feeds,
    "resnet18_qdq.onnx": imagenet_feeds,
}
FEEDS = EDGE_SET | DENSE_SET
QUANTISED = [name for name in FEEDS if "int8" in name or "qdq" in name]
# Which values of an answer are worth comparing, if not all. MoveNet's are the places of the seven
# joints that the picture shows: the rest differ widely even between LiteRT's own sets of kernels.
STEADY_VALUES = {"movenet_int8.tflite": [3 * joint + i for joint in range(7) for i in (0, 1)]}


def relative_error(actual: Array, expected: Array) -> float:
    """The root mean square of the difference, over that of `expected`."""
    wanted = expected.astype(np.float64).ravel()
    return float(np.linalg.norm(actual.ravel() - wanted) / (np.linalg.norm(wanted) + 1e-30))
