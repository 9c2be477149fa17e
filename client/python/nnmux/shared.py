"""NumPy arrays in memory that the daemon can use with no copy."""

import fcntl
import math
import mmap
import os
import weakref
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nnmux._types import Array
from nnmux.errors import InvalidArgument


class SharedMemory(mmap.mmap):
    """A memfd whose size is sealed."""

    fd: int

    def __new__(cls, size: int) -> "SharedMemory":
        fd = os.memfd_create("nnmux-array", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        try:
            os.ftruncate(fd, size)
            seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
            fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
            memory = super().__new__(cls, fd, size)
        except BaseException:
            os.close(fd)
            raise
        memory.fd = fd
        weakref.finalize(memory, os.close, fd)
        return memory


def shared_zeros(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> Array:
    """An array for `bind()`. A forked child shares it with its parent."""
    extents = np.broadcast_shapes(shape)
    size = math.prod(extents) * np.dtype(dtype).itemsize
    return np.ndarray(extents, dtype, SharedMemory(max(size, 1)))


def shared_array(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """A copy of `values` for `bind()`."""
    given = np.asarray(values, dtype)
    array = shared_zeros(given.shape, given.dtype.newbyteorder("="))
    array[...] = given
    return array


def locate(name: str, array: Array) -> tuple[SharedMemory, int]:
    """The memory in which a shared array, or a dense part of one, lies, and its offset there."""
    memory: object = array
    while isinstance(memory, np.ndarray):
        memory = memory.base
    if not isinstance(memory, SharedMemory):
        raise InvalidArgument(f"{name!r} is not in shared memory; use nnmux.shared_array()")
    if not array.flags.c_contiguous or not array.dtype.isnative:
        raise InvalidArgument(f"{name!r} is not dense, row by row and in the machine's byte order")
    return memory, array.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
