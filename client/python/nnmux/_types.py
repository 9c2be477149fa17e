"""Element types, under their numbers in ONNX and libnnmux."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnmux.errors import InvalidArgument

Array = NDArray[Any]

_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
}
_NUMBERS = {name: number for number, name in _NAMES.items()}
_BFLOAT16 = _NUMBERS["bfloat16"]
_DTYPES = {number: np.dtype(name) for number, name in _NAMES.items() if number != _BFLOAT16}


def onnx_name(number: int) -> str:
    """As ONNX Runtime spells it."""
    name = _NAMES.get(number, str(number))
    return f"tensor({ {'float32': 'float', 'float64': 'double'}.get(name, name) })"


def dtype_of(number: int) -> np.dtype[Any]:
    if number != _BFLOAT16:
        return _DTYPES[number]
    import ml_dtypes  # NumPy has no such type, and few models need it.

    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def number_of(name: str, array: Array) -> int:
    if array.dtype.name not in _NUMBERS:
        raise InvalidArgument(f"{name!r} has the type {array.dtype}, which tensors cannot hold")
    return _NUMBERS[array.dtype.name]


def make_array(shape: tuple[int, ...], number: int, memory: Any) -> Array:
    return np.ndarray(shape, dtype_of(number), memory)


def as_dense(name: str, value: Any, wanted: int | None) -> tuple[Array, int]:
    """An array whose buffer holds `value` row by row, and the number of its type.

    Lists and Python's numbers take the `wanted` type. Arrays keep their own.
    """
    if value is None:  # NumPy would make it NaN or False.
        raise InvalidArgument(f"input {name!r} is None; expected an array")
    dtype = None if wanted is None or hasattr(value, "dtype") else dtype_of(wanted)
    try:
        array = np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"input {name!r}: {error}") from None
    number = number_of(name, array)
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    return (array.view(np.uint16) if number == _BFLOAT16 else array), number
