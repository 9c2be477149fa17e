"""As much of libnnmux's C API as the tests and benchmarks need, through ctypes."""

import ctypes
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

UNSUPPORTED = 12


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


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(LIBRARY))
    library.nnmux_last_error.restype = c_char_p
    library.nnmux_result_count.restype = c_size_t
    library.nnmux_result_output.restype = POINTER(_Tensor)
    library.nnmux_buffer_data.restype = c_void_p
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


def _head(name: str, array: Array) -> tuple[bytes, int, _Shape]:
    return name.encode(), np_dtype_to_tensor_dtype(array.dtype), _Shape(array.ndim, array.shape)


def _counted(kind: type[ctypes.Structure], items: list[Any]) -> tuple[Any, c_size_t]:
    return (kind * len(items))(*items), c_size_t(len(items))


class Model:
    def __init__(self, client: c_void_p, model: c_void_p) -> None:
        self._client = client
        self._model = model

    def infer(self, feeds: Feeds) -> list[Array]:
        """The outputs, in the model's order."""
        arrays = {name: np.asarray(array, order="C") for name, array in feeds.items()}
        tensors = [_Tensor(*_head(n, a), a.ctypes.data, a.nbytes) for n, a in arrays.items()]
        with ExitStack() as stack:
            arguments = (self._model, *_counted(_Tensor, tensors))
            result = _make(stack, "nnmux_infer", "nnmux_result_free", *arguments)
            outputs = []
            for index in range(_library().nnmux_result_count(result)):
                tensor = _library().nnmux_result_output(result, c_size_t(index)).contents
                data = ctypes.string_at(tensor.data, tensor.size)
                array = np.frombuffer(data, tensor_dtype_to_np_dtype(tensor.type))
                outputs.append(array.reshape(tensor.shape.dims[: tensor.shape.rank]))
            return outputs

    @contextmanager
    def bound(self, feeds: Feeds) -> Iterator[Callable[[], int]]:
        """Puts `feeds` in shared memory. Gives nnmux_run for them, with its code unchecked."""
        with ExitStack() as stack:

            def region(name: str, array: Array) -> _Region:
                arguments = (self._client, c_size_t(max(array.nbytes, 1)))
                buffer = _make(stack, "nnmux_buffer_create", "nnmux_buffer_free", *arguments)
                ctypes.memmove(_library().nnmux_buffer_data(buffer), array.tobytes(), array.nbytes)
                return _Region(*_head(name, array), buffer, 0, array.nbytes)

            inputs = _counted(_Region, [region(name, array) for name, array in feeds.items()])
            outputs = _counted(_Region, [region("", array) for array in self.infer(feeds)])
            arguments = (self._model, *inputs, *outputs, None)
            binding = _make(stack, "nnmux_bind", "nnmux_unbind", *arguments)
            yield functools.partial(_library().nnmux_run, binding)


@contextmanager
def load(address: str, path: Path) -> Iterator[Model]:
    """Connects to the daemon at `address` and loads a model."""
    with ExitStack() as stack:
        client = _make(stack, "nnmux_connect", "nnmux_disconnect", address.encode())
        model = _make(stack, "nnmux_load_file", "nnmux_unload", client, bytes(path), None)
        yield Model(client, model)
