"""Frames through the daemon, against OpenCV and Pillow."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.e2e.support import real_file, succeeded, write_model
from tests.e2e.tflite_writer import Op, Subgraph, Tensor, model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import Daemon
from tests.harness.frames import Fit, Format, Frame, Size, inscribed
from tests.harness.libnnmux import Array
from tests.harness.paths import SHAPES

# OpenCV rounds to whole pixel values after converting, and again after resizing.
ROUNDING = 1.5


def converted(daemon: Daemon, folder: Path, frame: Frame, size: Size, **fields: Any) -> Array:
    """As height, width and channels, from 0 to 255 unless `fields` has a scale."""
    port = f"float[1,3,{size[1]},{size[0]}]"
    path = write_model(folder / "m.onnx", f"g ({port} x) => ({port} y) {{ y = Identity(x) }}")
    description = frame.described(**({"scale": (1,)} | fields))
    with libnnmux.load(daemon.address, path) as model:
        (tensor,) = model.infer({"x": frame.data}, frames={"x": description})
    return np.asarray(np.moveaxis(tensor[0], 0, -1))


@pytest.mark.parametrize("format", Format, ids=lambda format: format.name)
def test_each_format_is_what_opencv_makes(daemon: Daemon, tmp_path: Path, format: Format) -> None:
    frame = Frame.noise(format, (322, 202))
    for size in ((322, 202), (97, 61), (33, 300), (700, 211)):
        expected = cv2.resize(frame.opencv_to_rgb()(), size)
        assert np.abs(converted(daemon, tmp_path, frame, size) - expected).max() <= ROUNDING


@pytest.mark.parametrize(("stride", "rows"), [(0, 0), (2304, 0), (0, 1088), (2304, 1088)])
def test_1080p_is_letterboxed(daemon: Daemon, tmp_path: Path, stride: int, rows: int) -> None:
    frame = Frame.noise(Format.NV12, (1920, 1080), stride, rows)
    expected = np.full((640, 640, 3), 114, np.uint8)
    expected[140:500] = cv2.resize(frame.opencv_to_rgb()(), (640, 360))
    given = converted(daemon, tmp_path, frame, (640, 640), fit=Fit.LETTERBOX, pad=(114,))
    assert np.abs(given - expected).max() <= ROUNDING


def test_an_odd_crop_is_cut_to_the_middle_and_normalised(daemon: Daemon, tmp_path: Path) -> None:
    frame = Frame.noise(Format.NV12, (640, 480), stride=704)
    mean, scale = (10, 20, 30), (0.5, 1, 2)
    fields = {"crop": (33, 71, 401, 217), "fit": Fit.CENTER_CROP, "bgr": 1}
    given = converted(daemon, tmp_path, frame, (90, 70), mean=mean, scale=scale, **fields)
    crop = frame.opencv_to_rgb()()[71:288, 33:434, ::-1]
    expected = cv2.resize(crop[inscribed((90, 70), (401, 217))], (90, 70))
    assert np.abs(given / scale + mean - expected).max() <= ROUNDING


def test_full_range_is_what_pillow_makes_of_jpeg_colours(daemon: Daemon, tmp_path: Path) -> None:
    data = np.random.default_rng(1).integers(0, 256, (40, 128), np.uint8)
    y, u, v = data[:, ::2], data[:, 1::4].repeat(2, 1), data[:, 3::4].repeat(2, 1)
    picture = Image.merge("YCbCr", [Image.fromarray(plane.copy()) for plane in (y, u, v)])
    given = converted(daemon, tmp_path, Frame(Format.YUYV, (64, 40), data, 40), (64, 40), range=1)
    assert np.abs(given - np.asarray(picture.convert("RGB"))).max() <= ROUNDING


def test_a_quantised_input_gets_pixels_unless_told_otherwise(
    daemon: Daemon, tmp_path: Path
) -> None:
    x = Tensor(np.zeros((1, 1, 1, 3), np.int8), scales=[0.5], zero_point=3)
    y = Tensor(np.zeros((1, 1, 1, 3), np.float32))
    (tmp_path / "m.tflite").write_bytes(model_bytes(Subgraph(Op("DEQUANTIZE", [x], [y]))))
    frame = Frame(Format.RGB, (1, 1), np.array([[0, 50, 255]], np.uint8), 1)
    with libnnmux.load(daemon.address, tmp_path / "m.tflite") as model:

        def stored(**fields: Any) -> Any:
            (real,) = model.infer({"": frame.data}, frames={"": frame.described(**fields)})
            return (real.ravel() / 0.5 + 3).tolist()

        assert stored() == [-128, -78, 127]
        assert stored(mean=(10,), scale=(1,)) == [-17, 83, 127]
        assert stored(mean=(0,)) == [3, 3, 5]


def test_a_quantised_model_knows_a_cat_in_i420(daemon: Daemon) -> None:
    picture = np.asarray(Image.open(real_file("cat_720p.jpg")))
    size = (picture.shape[1] // 2 * 2, picture.shape[0] // 2 * 2)
    data = cv2.cvtColor(picture[: size[1], : size[0]], cv2.COLOR_RGB2YUV_I420)
    frame = Frame(Format.I420, size, data, size[1])
    with libnnmux.load(daemon.address, real_file("mobilenet_v2_uint8.tflite")) as model:
        (scores,) = model.infer({"": data}, frames={"": frame.described()})
    assert scores.argmax() == 286


def test_explain_shows_a_pictures_conversion(daemon: Daemon) -> None:
    options = (SHAPES / "shapes.onnx", "--input", SHAPES / "circle.png", "--json")
    first, *others = json.loads(succeeded(daemon.nnmux("explain", *options)))["steps"]
    assert (first["op"], first["outputs"]) == ("nnmux::Frame", [[1, 1, 32, 32]])
    assert others
