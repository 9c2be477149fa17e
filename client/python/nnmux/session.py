"""The stand-in for ONNX Runtime's InferenceSession."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any

from nnmux import _native
from nnmux._runner import Runner
from nnmux._types import Array, onnx_name
from nnmux._urgency import Priority, class_number, nanoseconds
from nnmux.description import ModelMetadata, NodeArg
from nnmux.errors import InvalidArgument, NotFound
from nnmux.options import PROVIDER, SessionOptions
from nnmux.stream import Stream

ModelSource = str | bytes | bytearray | memoryview | os.PathLike[str]

_EXTENSIONS = (".onnx", ".tflite", ".rknn", ".dlc")


def _is_a_name(text: str) -> bool:
    return not ("/" in text or text.lower().endswith(_EXTENSIONS) or os.path.isfile(text))


def _encode(what: str, text: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:  # The library would end it there.
        raise InvalidArgument(f"the {what} is {text!r}; expected one without a NUL")
    return encoded


def _describe(ports: list["_native._Port"]) -> list[NodeArg]:
    return [
        NodeArg(name, onnx_name(number), shape, scale, zero_point)
        for name, number, shape, scale, zero_point in ports
    ]


class InferenceSession(Runner):
    """A model in the daemon. Any number of threads may run it at once.

    The model is a file's path, its bytes, or the name of one that the daemon serves. ONNX Runtime's
    options and providers are accepted, and have no effect: `device` chooses where it runs.
    `priority` and `deadline`, in seconds, are the defaults for its runs.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        *,
        device: str = "auto",
        priority: Priority | None = None,
        deadline: float | None = None,
        address: str | os.PathLike[str] = "",
        **other_options: Any,
    ) -> None:
        urgency = class_number(priority), nanoseconds("deadline", deadline)
        client = _native.Client(_encode("address", address))
        source: str | bytes
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            source = bytes(path_or_bytes)
            model = client.load_bytes(source, device)
        elif isinstance(path_or_bytes, str) and _is_a_name(path_or_bytes):
            source = path_or_bytes
            try:
                model = client.load_named(_encode("name", source), device)
            except NotFound as error:
                raise NotFound(f"there is no file {source!r}, and {error}") from None
        else:
            source = os.path.abspath(path_or_bytes)
            model = client.load_file(_encode("path", source), device)
        super().__init__(client, model, *urgency)
        self._options = sess_options if sess_options is not None else SessionOptions()
        self._reopen = partial(
            type(self), source, device=device, priority=priority, deadline=deadline, address=address
        )

    def __reduce__(self) -> tuple[Callable[[], "InferenceSession"], tuple[()]]:
        """A copy in another process connects afresh, and shares the daemon's compiled model."""
        return self._reopen, ()

    @property
    def device(self) -> str:
        """Those that it uses, such as "opencl,cpu"."""
        return self._model.device()

    def get_inputs(self) -> list[NodeArg]:
        return _describe(self._model.inputs())

    def get_outputs(self) -> list[NodeArg]:
        return _describe(self._model.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: the daemon folds every weight into the model."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata.from_entries(self._model.metadata())

    def get_providers(self) -> list[str]:
        return [PROVIDER]

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Sequence[Any] | None = None
    ) -> None:
        """No effect, like the two below: `device` has chosen where the model runs."""

    def disable_fallback(self) -> None:
        pass

    def enable_fallback(self) -> None:
        pass

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {PROVIDER: {"device": self.device}}

    def get_session_options(self) -> Any:
        return self._options

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Array], Any, str], object],
        user_data: Any,
        run_options: object = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread. `error` is "" or why."""

        def report(run: Future[list[Array]]) -> None:
            error = run.exception()
            callback([] if error else run.result(), user_data, str(error or ""))

        # The caller may reuse its list and its dictionary at once.
        names = None if output_names is None else list(output_names)
        run = partial(self.run, names, dict(input_feed))
        self._threads(None).submit(run).add_done_callback(report)

    def reset(self) -> None:
        """Resets the state that a TFLite model keeps in its variables."""
        self._model.reset()

    def stream(
        self,
        feedback: Mapping[str, str] | None = None,
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        priority: Priority | None = None,
        period: float | None = None,
        newest_wins: bool = False,
    ) -> Stream:
        """Opens a stream, in which the daemon feeds each output in `feedback` to that input.

        `shapes` gives those inputs' shapes where the model does not. A realtime stream with a
        `period`, in seconds, is promised its share of the device. With `newest_wins`, a new frame
        replaces those that have not started, which raise Dropped.
        """
        number = class_number(priority) or self._priority
        period_ns = nanoseconds("period", period)
        return Stream(self, feedback or {}, shapes or {}, number, period_ns, newest_wins)
