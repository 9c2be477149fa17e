"""Frames for the tests and benchmarks: their description, and what OpenCV makes of them."""

import ctypes
import enum
from collections.abc import Callable
from ctypes import c_float, c_int32, c_size_t, c_uint32, c_void_p
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from tests.harness.libnnmux import Array

Size = tuple[int, int]  # Width and height.


class Format(enum.IntEnum):
    NV12, NV21, I420, YUYV, UYVY, RGB, BGR, RGBA, BGRA, GREY = range(1, 11)


class Fit(enum.IntEnum):
    STRETCH, LETTERBOX, LETTERBOX_TOP_LEFT, CENTER_CROP = range(4)


class _Plane(ctypes.Structure):
    _fields_ = (("offset", c_size_t), ("stride", c_size_t), ("buffer", c_void_p))


class _ChannelValues(ctypes.Structure):
    _fields_ = (("count", c_int32), ("values", c_float * 4))


class Description(ctypes.Structure):
    """nnmux_frame."""

    _fields_ = (
        ("struct_size", c_size_t),
        ("format", c_int32),
        ("width", c_uint32),
        ("height", c_uint32),
        ("rows", c_uint32),
        ("planes", _Plane * 3),
        ("matrix", c_int32),
        ("range", c_int32),
        ("crop", c_uint32 * 4),
        ("fit", c_int32),
        ("layout", c_int32),
        ("bgr", c_int32),
        *((name, _ChannelValues) for name in ("mean", "scale", "pad")),
    )


_PIXEL_BYTES = {Format.YUYV: 2, Format.UYVY: 2, Format.RGB: 3, Format.BGR: 3}
_PIXEL_BYTES |= {Format.RGBA: 4, Format.BGRA: 4}
_TO_RGB = {
    Format.NV12: cv2.COLOR_YUV2RGB_NV12,
    Format.NV21: cv2.COLOR_YUV2RGB_NV21,
    Format.I420: cv2.COLOR_YUV2RGB_I420,
    Format.YUYV: cv2.COLOR_YUV2RGB_YUYV,
    Format.UYVY: cv2.COLOR_YUV2RGB_UYVY,
    Format.BGR: cv2.COLOR_BGR2RGB,
    Format.RGBA: cv2.COLOR_RGBA2RGB,
    Format.BGRA: cv2.COLOR_BGRA2RGB,
    Format.GREY: cv2.COLOR_GRAY2RGB,
}


@dataclass(frozen=True)
class Frame:
    """Noise of even size. No YUV pixel is outside the RGB cube, where it would matter whether
    colours are clipped before or after resizing."""

    format: Format
    size: Size
    data: Array  # Of rows; a chroma row of I420 takes half of one.
    rows: int

    @staticmethod
    def noise(format: Format, size: Size, stride: int = 0, rows: int = 0) -> "Frame":
        rows = rows or size[1]
        shape = (
            rows * 3 // 2 if format <= Format.I420 else rows,
            stride or size[0] * _PIXEL_BYTES.get(format, 1),
        )
        low, high = (90, 166) if format <= Format.UYVY else (0, 256)
        data = np.random.default_rng(format).integers(low, high, shape, np.uint8)
        return Frame(format, size, data, rows)

    def described(self, **fields: Any) -> Description:
        for name in fields.keys() & {"mean", "scale", "pad"}:
            fields[name] = _ChannelValues(len(fields[name]), fields[name])
        description = Description(ctypes.sizeof(Description), self.format, *self.size, **fields)
        description.rows = self.rows
        description.planes[0].stride = self.data.shape[1]
        return description

    def pixels(self) -> Array:
        """A view of a packed format, or of the first plane."""
        (width, height), depth = self.size, _PIXEL_BYTES.get(self.format, 1)
        return self.data[:height, : width * depth].reshape(height, width, depth)

    def chroma_pairs(self) -> Array:
        """A view of the second plane of NV12 or NV21."""
        width, height = self.size
        return self.data[self.rows :, :width][: height // 2].reshape(height // 2, -1, 2)

    def opencv_to_rgb(self) -> Callable[[], Array]:
        """A conversion that allocates nothing. I420 must have no padding."""
        source = self.data if self.format == Format.I420 else self.pixels()
        if self.format == Format.RGB:
            return lambda: source
        code, rgb = _TO_RGB[self.format], np.empty((self.size[1], self.size[0], 3), np.uint8)
        if self.format in (Format.NV12, Format.NV21):
            chroma = self.chroma_pairs()
            return lambda: cv2.cvtColorTwoPlane(source, chroma, code, rgb)
        return lambda: cv2.cvtColor(source, code, rgb)


def inscribed(model: Size, room: Size) -> tuple[slice, slice]:
    """The rows and columns of the largest middle part of `room` with `model`'s proportions."""
    scale = min(room[0] / model[0], room[1] / model[1])
    width, height = (int(side * scale + 0.5) for side in model)
    left, top = (room[0] - width) // 2, (room[1] - height) // 2
    return slice(top, top + height), slice(left, left + width)
