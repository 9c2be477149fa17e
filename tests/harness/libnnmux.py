"""As much of libnnmux's C API as the tests and benchmarks need, through ctypes."""

import ctypes
import enum
import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx.helper import np_dtype_to_tensor_dtype, tensor_dtype_to_np_dtype

from tests.harness.paths import LIBRARY

Array = NDArray[Any]
Feeds = Mapping[str, Array]
# By the name of the input whose feed they describe: see tests/harness/frames.py.
Frames = Mapping[str, ctypes.Structure]

UNSUPPORTED = 12


class Priority(enum.IntEnum):
    DEFAULT, REALTIME, NORMAL, BACKGROUND = range(4)


class Error(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class _Shape(ctypes.Structure):
    _fields_ = (("rank", c_int32), ("dims", c_int64 * 16))


_HEAD = (("name", c_char_p), ("type", c_int32), ("shape", _Shape))


class _Tensor(ctypes.Structure):
    _fields_ = (*_HEAD, ("data", c_void_p), ("size", c_size_t))


class _Region(ctypes.Structure):
    _fields_ = (*_HEAD, ("buffer", c_void_p), ("offset", c_size_t), ("size", c_size_t))


class _LoadOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("device", c_char_p), ("label", c_char_p))


class _CallOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("priority", c_int32),
        ("deadline_ns", c_int64),
        ("stream", c_void_p),
        ("frames", POINTER(c_void_p)),
        ("input_strides", c_void_p),
    )


class _Times(ctypes.Structure):
    _fields_ = (("earlier_fields", c_int64 * 6), ("device_ns", c_int64), ("missed", c_int32))


class _Feedback(ctypes.Structure):
    _fields_ = (("output", c_char_p), ("input", c_char_p), ("shape", c_void_p))


class _StreamOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("priority", c_int32),
        ("newest_wins", c_int32),
        ("period_ns", c_int64),
        ("queue_limit", c_size_t),
        ("feedback", POINTER(_Feedback)),
        ("feedback_count", c_size_t),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    library.nnmux_last_error.restype = c_char_p
    library.nnmux_result_count.restype = c_size_t
    library.nnmux_result_output.restype = POINTER(_Tensor)
    library.nnmux_buffer_data.restype = c_void_p
    library.nnmux_binding_times.restype = _Times
    return library


def check(code: int) -> None:
    if code != 0:
        raise Error(code, _library().nnmux_last_error().decode())


def _make(stack: ExitStack, create: str, free: str, *arguments: Any) -> c_void_p:
    """A handle that lives as long as `stack`."""
    handle = c_void_p()
    check(getattr(_library(), create)(*arguments, byref(handle)))
    stack.callback(getattr(_library(), free), handle)
    return handle


def _head(name: str, array: Array, frames: Frames | None) -> tuple[bytes, int, _Shape]:
    if frames and name in frames:
        return name.encode(), 0, _Shape()
    return name.encode(), np_dtype_to_tensor_dtype(array.dtype), _Shape(array.ndim, array.shape)


def _call_options(feeds: Feeds, frames: Frames | None, **fields: Any) -> _CallOptions:
    if frames:
        addresses = [ctypes.addressof(frames[name]) if name in frames else None for name in feeds]
        fields["frames"] = (c_void_p * len(feeds))(*addresses)
    return _CallOptions(ctypes.sizeof(_CallOptions), **fields)


def _counted(kind: type[ctypes.Structure], items: list[Any]) -> tuple[Any, c_size_t]:
    return (kind * len(items))(*items), c_size_t(len(items))


class Binding:
    def __init__(self, handle: c_void_p) -> None:
        self._handle = handle
        # nnmux_run itself, so its code is unchecked.
        self.run: Callable[[], int] = functools.partial(_library().nnmux_run, handle)

    def reset(self) -> None:
        check(_library().nnmux_binding_reset(self._handle))

    def device_seconds(self) -> float:
        """Of the last run."""
        return float(_library().nnmux_binding_times(self._handle).device_ns / 1e9)


class Model:
    def __init__(self, client: c_void_p, model: c_void_p) -> None:
        self._client = client
        self._model = model

    def reset(self) -> None:
        check(_library().nnmux_model_reset(self._model))

    @contextmanager
    def stream(self, feedback: Mapping[str, str]) -> Iterator[c_void_p]:
        """Opens a stream that feeds each of these outputs back to an input."""
        pairs = [_Feedback(output.encode(), fed.encode()) for output, fed in feedback.items()]
        options = _StreamOptions(ctypes.sizeof(_StreamOptions))
        options.feedback, options.feedback_count = _counted(_Feedback, pairs)
        with ExitStack() as stack:
            arguments = (self._model, byref(options))
            yield _make(stack, "nnmux_stream_open", "nnmux_stream_close", *arguments)

    def infer(
        self, feeds: Feeds, stream: c_void_p | None = None, frames: Frames | None = None
    ) -> list[Array]:
        """The outputs, in the model's order."""
        arrays = {name: np.asarray(array, order="C") for name, array in feeds.items()}
        tensors = [
            _Tensor(*_head(n, a, frames), a.ctypes.data, a.nbytes) for n, a in arrays.items()
        ]
        with ExitStack() as stack:
            options = _call_options(feeds, frames, stream=stream)
            arguments = (self._model, *_counted(_Tensor, tensors), byref(options))
            result = _make(stack, "nnmux_infer_with", "nnmux_result_free", *arguments)
            outputs = []
            for index in range(_library().nnmux_result_count(result)):
                tensor = _library().nnmux_result_output(result, c_size_t(index)).contents
                data = ctypes.string_at(tensor.data, tensor.size)
                array = np.frombuffer(data, tensor_dtype_to_np_dtype(tensor.type))
                outputs.append(array.reshape(tensor.shape.dims[: tensor.shape.rank]))
            return outputs

    @contextmanager
    def bind(
        self,
        feeds: Feeds,
        priority: Priority = Priority.DEFAULT,
        period: float = 0,
        frames: Frames | None = None,
    ) -> Iterator[Binding]:
        """Puts `feeds` in shared memory. With a `period` in seconds, the runs are a stream's."""
        with ExitStack() as stack:

            def region(name: str, array: Array, framed: Frames | None = None) -> _Region:
                arguments = (self._client, c_size_t(max(array.nbytes, 1)))
                buffer = _make(stack, "nnmux_buffer_create", "nnmux_buffer_free", *arguments)
                ctypes.memmove(_library().nnmux_buffer_data(buffer), array.tobytes(), array.nbytes)
                return _Region(*_head(name, array, framed), buffer, 0, array.nbytes)

            inputs = _counted(_Region, [region(n, a, frames) for n, a in feeds.items()])
            outputs = _counted(
                _Region, [region("", array) for array in self.infer(feeds, frames=frames)]
            )
            options = _call_options(feeds, frames, priority=priority)
            if period > 0:
                paced = _StreamOptions(
                    ctypes.sizeof(_StreamOptions), priority, 0, round(period * 1e9)
                )
                options.stream = _make(
                    stack, "nnmux_stream_open", "nnmux_stream_close", self._model, byref(paced)
                )
            arguments = (self._model, *inputs, *outputs, byref(options))
            yield Binding(_make(stack, "nnmux_bind", "nnmux_unbind", *arguments))

    @contextmanager
    def bound(self, feeds: Feeds) -> Iterator[Callable[[], int]]:
        """Gives just the `run` of a binding."""
        with self.bind(feeds) as binding:
            yield binding.run


@contextmanager
def load(address: str, path: Path | str, device: str = "auto") -> Iterator[Model]:
    """Connects to the daemon at `address` and loads a file, or a named model."""
    with ExitStack() as stack:
        client = _make(stack, "nnmux_connect", "nnmux_disconnect", address.encode())
        options = _LoadOptions(ctypes.sizeof(_LoadOptions), device.encode())
        function = "nnmux_load_file" if isinstance(path, Path) else "nnmux_load_named"
        model = _make(stack, function, "nnmux_unload", client, str(path).encode(), byref(options))
        yield Model(client, model)
