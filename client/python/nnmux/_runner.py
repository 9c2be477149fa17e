"""What sessions and streams share: running, in each of the ways."""

import asyncio
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from nnmux import _native
from nnmux._threads import Threads, threads_for
from nnmux._types import Array, as_dense, dtype_of, make_array, number_of
from nnmux._urgency import Priority, class_number, nanoseconds
from nnmux.binding import Binding
from nnmux.errors import InvalidArgument
from nnmux.shared import locate, shared_zeros


class Runner:
    def __init__(
        self,
        client: _native.Client,
        model: _native.Model,
        priority: int,
        deadline_ns: int,
        stream: _native.Stream | None = None,
        feedback: Mapping[str, str] | None = None,
    ) -> None:
        self._client = client
        self._model = model
        self._priority = priority
        self._deadline_ns = deadline_ns
        self._stream = stream
        self._output_names = [name for name, *_ in model.outputs() if name not in (feedback or {})]
        types = {name: number for name, number, *_ in model.inputs()}
        # It must not refer to `self`, or the model would stay loaded until a garbage collection.
        self._convert = lambda name, value: as_dense(name, value, types.get(name))

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: object = None,
        *,
        priority: Priority | None = None,
        deadline: float | None = None,
    ) -> list[Array]:
        """The outputs of those names, or all of them. They are the caller's to keep.

        The run is stopped, with DeadlineMissed, after `deadline` seconds.
        """
        if output_names is not None:  # Before the run, which may advance a state.
            output_names = self._check_outputs(output_names)
        return self._model.infer(
            output_names,
            input_feed if isinstance(input_feed, dict) else dict(input_feed),
            self._priority if priority is None else class_number(priority),
            self._deadline_ns if deadline is None else nanoseconds("deadline", deadline),
            self._stream,
            self._convert,
            make_array,
        )

    async def arun(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        *,
        priority: Priority | None = None,
        deadline: float | None = None,
    ) -> list[Array]:
        """`run()` for asyncio. A run that has begun goes on if its task is cancelled."""
        run = partial(self.run, output_names, input_feed, priority=priority, deadline=deadline)
        return await asyncio.wrap_future(self._threads(priority).submit(run))

    def bind(
        self,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array] | None = None,
        *,
        priority: Priority | None = None,
        deadline: float | None = None,
    ) -> Binding:
        """Ties shared arrays to the ports, for runs that copy nothing.

        An output that is not given gets a new shared array, unless its shape depends on the data.
        """
        for name, array in inputs.items():
            locate(name, array)
        results = self._all_outputs(inputs, outputs or {})
        buffers: dict[int, _native.Buffer] = {}

        def places(arrays: Mapping[str, Array]) -> list["_native._Place"]:
            found: list[_native._Place] = []
            for name, array in arrays.items():
                memory, offset = locate(name, array)
                if memory.fd not in buffers:
                    buffers[memory.fd] = self._client.import_buffer(memory.fd)
                number = number_of(name, array)
                found.append((name, number, array.shape, buffers[memory.fd], offset, array.nbytes))
            return found

        native = self._model.bind(
            places(inputs),
            places(results),
            self._priority if priority is None else class_number(priority),
            self._deadline_ns if deadline is None else nanoseconds("deadline", deadline),
            self._stream,
        )
        return Binding(native, inputs, results)

    def _check_outputs(self, names: Iterable[str]) -> list[str]:
        listed = list(names)
        for name in listed:
            if name not in self._output_names:
                known = ", ".join(map(repr, self._output_names))
                raise InvalidArgument(f"there is no output {name!r}; expected one of {known}")
        return listed

    def _threads(self, priority: Priority | None) -> Threads:
        return threads_for(class_number(priority) or self._priority)

    def _input_shapes(self, inputs: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in inputs.items()}

    def _all_outputs(
        self, inputs: Mapping[str, Array], given: Mapping[str, Array]
    ) -> dict[str, Array]:
        """In the model's order."""
        ports = self._model.outputs()
        names = self._output_names
        self._check_outputs(given)
        arrays = dict(given)
        if len(arrays) < len(names):
            known = self._input_shapes(inputs)
            wanted = [name for name, *_ in self._model.inputs()]
            if missing := [name for name in wanted if name not in known]:
                raise InvalidArgument(f"input {missing[0]!r} is missing")
            shapes = self._model.output_shapes([known[name] for name in wanted])
            for (name, number, *_), shape in zip(ports, shapes, strict=True):
                if name in arrays or name not in names:
                    continue
                if shape is None:
                    raise InvalidArgument(
                        f"the shape of output {name!r} depends on the data; give it an array that"
                        " is large enough"
                    )
                arrays[name] = shared_zeros(shape, dtype_of(number))
        return {name: arrays[name] for name in names}
