"""Runs that share a state, or come at a steady rate."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from nnmux import _native
from nnmux._runner import Runner
from nnmux._threads import Threads
from nnmux._types import Array
from nnmux._urgency import Priority


class StreamStats(NamedTuple):
    frames: int  # That have ended, in whatever way.
    dropped: int
    missed: int


class Stream(Runner):
    """Made by `InferenceSession.stream()`. Its runs go one at a time, in order."""

    _stream: _native.Stream

    def __init__(
        self,
        session: Runner,
        feedback: Mapping[str, str],
        shapes: Mapping[str, Sequence[int]],
        priority: int,
        period_ns: int,
        newest_wins: bool,
    ) -> None:
        model = session._model
        loops = [(output, name, shapes.get(name, ())) for output, name in feedback.items()]
        native = model.open_stream(loops, priority, period_ns, newest_wins)
        super().__init__(session._client, model, priority, session._deadline_ns, native, feedback)
        self._state_shapes = {
            name: tuple(shapes.get(name) or (e for e in declared if isinstance(e, int)))
            for name, _, declared, *_ in model.inputs()
            if name in feedback.values()
        }
        # Frames that may replace one another must all reach the daemon. Others must keep order.
        self._in_order = None if newest_wins else Threads(1)

    def reset(self) -> None:
        """Runs that start after this begin from the initial state."""
        self._stream.reset()

    def stats(self) -> StreamStats:
        return StreamStats(*self._stream.stats())

    def _threads(self, priority: Priority | None) -> Threads:
        return self._in_order or super()._threads(priority)

    def _input_shapes(self, inputs: Mapping[str, Array]) -> dict[str, tuple[int, ...]]:
        return self._state_shapes | super()._input_shapes(inputs)
