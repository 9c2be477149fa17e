"""Trains shapes.onnx, a small convolutional network that names a drawn shape.

    build/venv/bin/python examples/shapes/train.py

It draws its own training pictures and needs only NumPy to learn from them. It writes the model,
its labels and a sample picture of each shape beside itself.
"""

from pathlib import Path

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

Floats = NDArray[np.float32]

LABELS = ("circle", "square", "triangle", "cross")
SIZE = 32
CHANNELS = (1, 8, 12, 16)  # Before and after each 3x3 convolution of stride 2.
STEPS = 12000
BATCH = 32


def draw(label: str, size: int, noise: float, rng: np.random.Generator) -> Floats:
    """A filled shape at a random place, size and angle, lighter or darker than its ground."""
    y, x = (np.mgrid[:size, :size] + 0.5) / size - rng.uniform(0.4, 0.6, (2, 1, 1))
    radius = rng.uniform(0.22, 0.4)
    turn = rng.uniform(0, 2 * np.pi)

    def along(sides: int) -> Floats:
        angles = turn + 2 * np.pi * np.arange(sides).reshape(-1, 1, 1) / sides
        return np.asarray(x * np.cos(angles) + y * np.sin(angles), np.float32)

    # How far each pixel lies outside the shape.
    if label == "circle":
        outside = np.hypot(x, y) - radius
    elif label == "square":
        outside = along(4).max(0) - 0.8 * radius
    elif label == "triangle":
        outside = along(3).max(0) - 0.55 * radius
    else:
        outside = np.maximum(along(4).max(0) - radius, np.abs(along(4)).min(0) - 0.3 * radius)
    ground, ink = rng.permutation([rng.uniform(0, 0.3), rng.uniform(0.7, 1)])
    picture = ground + (ink - ground) * np.clip(0.5 - outside * size, 0, 1)
    return np.asarray(np.clip(picture + rng.normal(0, noise, x.shape), 0, 1), np.float32)


def examples(count: int, rng: np.random.Generator) -> tuple[Floats, NDArray[np.int64]]:
    classes = rng.integers(len(LABELS), size=count)
    pictures = [draw(LABELS[c], SIZE, rng.uniform(0, 0.06), rng) for c in classes]
    return np.stack(pictures)[..., None], classes


class Network:
    """Three convolutions with ReLU, a global average and a linear layer, on NHWC pictures."""

    def __init__(self, rng: np.random.Generator) -> None:
        sizes = [(9 * a, b) for a, b in zip(CHANNELS, CHANNELS[1:], strict=False)]
        sizes.append((CHANNELS[-1], len(LABELS)))
        self.weights = [rng.normal(0, (2 / s[0]) ** 0.5, s).astype(np.float32) for s in sizes]
        self.biases = [np.zeros(s[1], np.float32) for s in sizes]
        self._patches: list[Floats] = []
        self._activations: list[Floats] = []

    def probabilities(self, x: Floats) -> Floats:
        self._patches, self._activations = [], []
        x = x - np.float32(0.5)
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            windows = sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2]
            self._patches.append(windows.reshape(*windows.shape[:3], -1))
            x = np.maximum(self._patches[-1] @ weight + bias, 0)
            self._activations.append(x)
        logits = x.mean((1, 2)) @ self.weights[-1] + self.biases[-1]
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return np.asarray(odds / odds.sum(1, keepdims=True))

    def gradients(self, x: Floats, classes: NDArray[np.int64]) -> list[Floats]:
        """Of the mean cross-entropy, for the weights and then the biases."""
        error = (self.probabilities(x) - np.eye(len(LABELS), dtype=np.float32)[classes]) / len(x)
        last = self._activations[-1]
        weights, biases = [last.mean((1, 2)).T @ error], [error.sum(0)]
        error = (error @ self.weights[-1].T)[:, None, None] / last[0, ..., 0].size
        for layer in reversed(range(len(self._patches))):
            error = error * (self._activations[layer] > 0)
            weights.insert(0, np.tensordot(self._patches[layer], error, ([0, 1, 2], [0, 1, 2])))
            biases.insert(0, error.sum((0, 1, 2)))
            if layer > 0:
                side = 2 * error.shape[1]
                spread = (error @ self.weights[layer].T).reshape(*error.shape[:3], -1, 3, 3)
                error = np.zeros_like(self._activations[layer - 1])
                for i, j in np.ndindex(3, 3):
                    error[:, i : i + side : 2, j : j + side : 2] += spread[..., i, j]
        return weights + biases


def train(network: Network, rng: np.random.Generator) -> None:
    """Adam, with a learning rate that falls to zero."""
    pictures, classes = examples(30000, rng)
    parameters = network.weights + network.biases
    means = [np.zeros_like(p) for p in parameters]
    squares = [np.zeros_like(p) for p in parameters]
    for step in range(1, STEPS + 1):
        chosen = rng.integers(len(classes), size=BATCH)
        rate = 0.01 * (1 - step / STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for i, gradient in enumerate(network.gradients(pictures[chosen], classes[chosen])):
            means[i] += 0.1 * (gradient - means[i])
            squares[i] += 0.01 * (gradient**2 - squares[i])
            parameters[i] -= rate * means[i] / (np.sqrt(squares[i]) + 1e-8)


def to_onnx(network: Network) -> onnx.ModelProto:
    constants = {"half": np.array(0.5, np.float32)}
    nodes = [helper.make_node("Sub", ["picture", "half"], ["x0"], "centre")]
    for i, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
        constants[f"w{i}"], constants[f"b{i}"] = weight, bias
        if i + 1 < len(CHANNELS):
            constants[f"w{i}"] = weight.T.reshape(len(bias), -1, 3, 3)
            operands = [f"x{i}", f"w{i}", f"b{i}"]
            nodes.append(helper.make_node("Conv", operands, [f"y{i}"], f"conv{i}", strides=[2, 2]))
            nodes.append(helper.make_node("Relu", [f"y{i}"], [f"x{i + 1}"], f"relu{i}"))
    last = len(CHANNELS) - 1
    nodes += [
        helper.make_node("GlobalAveragePool", [f"x{last}"], ["pooled"], "pool"),
        helper.make_node("Flatten", ["pooled"], ["features"], "flatten"),
        helper.make_node("Gemm", ["features", f"w{last}", f"b{last}"], ["logits"], "classify"),
        helper.make_node("Softmax", ["logits"], ["scores"], "softmax"),
    ]
    graph = helper.make_graph(
        nodes,
        "shapes",
        [helper.make_tensor_value_info("picture", TensorProto.FLOAT, [1, 1, SIZE, SIZE])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, [1, len(LABELS)])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    rng = np.random.default_rng(1)
    network = Network(rng)
    train(network, rng)
    pictures, classes = examples(2000, rng)
    accuracy = (network.probabilities(pictures).argmax(1) == classes).mean()
    print(f"{accuracy:.1%} right on {len(classes)} new pictures")

    folder = Path(__file__).parent
    onnx.save(to_onnx(network), folder / "shapes.onnx")
    (folder / "labels.txt").write_text("".join(f"{label}\n" for label in LABELS))
    for label in LABELS:
        pixels = np.round(255 * draw(label, 3 * SIZE, 0, rng)).astype(np.uint8)
        Image.fromarray(pixels).save(folder / f"{label}.png", optimize=True)


if __name__ == "__main__":
    main()
