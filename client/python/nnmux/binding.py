"""Runs on shared arrays, with no copy."""

import asyncio
import contextlib
import math
from collections.abc import Mapping

from nnmux import _native
from nnmux._types import Array
from nnmux.errors import Error


class Binding:
    """A model whose ports each have a shared array. Made by `bind()`; one run at a time.

    A run reads `inputs` as they are then, and overwrites `outputs`.
    """

    def __init__(
        self, native: _native.Binding, inputs: Mapping[str, Array], outputs: Mapping[str, Array]
    ) -> None:
        self._native = native
        self.inputs = dict(inputs)
        self.outputs = dict(outputs)
        self._has_fixed_shapes = all(
            native.output_shape(index) == list(array.shape)
            for index, array in enumerate(outputs.values())
        )

    def run(self) -> list[Array]:
        """Returns `outputs` in the model's order, each cut to the shape that it has now."""
        self._native.run()
        return self._results()

    async def arun(self) -> list[Array]:
        """The same, with no thread. Cancelling the task stops the run."""
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        fd = self._native.fd()
        self._native.submit()
        loop.add_reader(fd, readable.set)
        try:
            await self._collect(readable)
        except asyncio.CancelledError:
            await self._stop(readable)
            raise
        finally:
            loop.remove_reader(fd)
        return self._results()

    async def _collect(self, readable: asyncio.Event) -> None:
        while not self._native.wait(0):
            readable.clear()
            await readable.wait()

    async def _stop(self, readable: asyncio.Event) -> None:
        """The arrays are the caller's again only once the run has ended, so this sees it out."""
        with contextlib.suppress(Error):
            self._native.cancel()
        with contextlib.suppress(Error):
            while True:
                with contextlib.suppress(asyncio.CancelledError):
                    return await self._collect(readable)

    def _results(self) -> list[Array]:
        arrays = list(self.outputs.values())
        if self._has_fixed_shapes:
            return arrays
        shapes = [self._native.output_shape(index) or [] for index in range(len(arrays))]
        return [
            array.reshape(-1)[: math.prod(shape)].reshape(shape)
            for array, shape in zip(arrays, shapes, strict=True)
        ]
