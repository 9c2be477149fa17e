"""Client processes that call a model for given stretches of time, through nnmux or ONNX Runtime.

One loop serves both, and all clients of a turn keep to the same window on the monotonic clock.
"""

import gc
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.harness import libnnmux
from tests.harness.paths import ROOT

# All clients run for this long before and after a window, so that it sees only the steady state.
MARGIN_SECONDS = 0.1


@dataclass(frozen=True)
class Nnmux:
    address: str
    priority: libnnmux.Priority = libnnmux.Priority.NORMAL
    period: float = 0


@dataclass(frozen=True)
class OnnxRuntime:
    threads: int = 0  # 0 leaves it to ONNX Runtime.
    spinning: bool = True
    nice: int = 0
    cores: Sequence[int] = ()  # Empty for all.


Runtime = Nnmux | OnnxRuntime


@dataclass(frozen=True)
class Role:
    runtime: Runtime
    model: Path
    feeds: libnnmux.Feeds


@dataclass(frozen=True)
class Pace:
    period: float = 0  # 0 for back to back.
    work: float = 0  # CPU seconds of the client's own after each call.


@dataclass
class Tally:
    """What a client did within windows. A call that straddles an edge counts in part."""

    seconds: float = 0
    calls: float = 0
    device_seconds: float = 0
    # With a period only: the time of each call, and from when it was due to the end of the work.
    latencies: list[float] = field(default_factory=list)
    frames: list[float] = field(default_factory=list)

    def add(self, other: "Tally") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    @property
    def rate(self) -> float:
        return self.calls / self.seconds


def _work(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def _prepare(
    role: Role | None, stack: ExitStack
) -> tuple[Callable[[], object], Callable[[], float]]:
    """Gives the call, and a function for the device seconds since it was last asked."""
    if role is None:
        return lambda: _work(0.001), lambda: 0
    runtime = role.runtime
    if isinstance(runtime, Nnmux):
        model = stack.enter_context(libnnmux.load(runtime.address, role.model))
        binding = stack.enter_context(model.bind(role.feeds, runtime.priority, runtime.period))
        return lambda: libnnmux.check(binding.run()), binding.device_seconds

    from tests.harness.peers import bound_peer

    os.nice(runtime.nice)
    if runtime.cores:
        os.sched_setaffinity(0, runtime.cores)
    call = stack.enter_context(
        bound_peer(role.model, role.feeds, runtime.threads, runtime.spinning)
    )
    used = time.process_time()

    def device_seconds() -> float:
        nonlocal used
        before, used = used, time.process_time()
        return used - before

    return call, device_seconds


def _run(
    call: Callable[[], object], device: Callable[[], float], pace: Pace, begin: float, end: float
) -> Tally:
    now = time.monotonic
    tally = Tally(end - begin)
    due = now()
    device()
    while due < end + MARGIN_SECONDS:
        if (wait := due - now()) > 0:
            time.sleep(wait)
        before = now()
        call()
        after = now()
        inside = max(min(after, end) - max(before, begin), 0) / (after - before)
        tally.calls += inside
        tally.device_seconds += inside * device()
        if pace.work:
            _work(pace.work)
        if pace.period and begin <= due < end:
            tally.latencies.append(after - before)
            tally.frames.append(now() - due)
        due = max(due + pace.period, now())  # Frames that were lost are not made up.
    return tally


def serve() -> None:
    """The client process. It is told what to do on its standard input, until that ends."""

    def answer(message: object) -> None:
        pickle.dump(message, sys.stdout.buffer)
        sys.stdout.buffer.flush()

    role: Role | None = pickle.load(sys.stdin.buffer)
    if role is not None and isinstance(role.runtime, OnnxRuntime):
        import tests.harness.peers  # noqa: F401 (It counts towards the interpreter's memory.)
    answer("started")
    pickle.load(sys.stdin.buffer)
    with ExitStack() as stack:
        call, device = _prepare(role, stack)
        call()
        gc.disable()
        answer("loaded")
        with suppress(EOFError):
            while True:
                answer(_run(call, device, *pickle.load(sys.stdin.buffer)))


class Client:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin is not None and process.stdout is not None
        self.pid, self._to, self._from = process.pid, process.stdin, process.stdout

    def send(self, message: object) -> None:
        pickle.dump(message, self._to)
        self._to.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self._from)
        except EOFError:
            raise RuntimeError("a client failed; its error is above") from None


@contextmanager
def started(roles: Sequence[Role | None]) -> Iterator[list[Client]]:
    """Interpreters that have yet to load their models. One with no role only keeps a core busy."""
    with ExitStack() as stack:
        clients = []
        for _ in roles:
            process = subprocess.Popen(
                [sys.executable, "-c", f"import {__name__}; {__name__}.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=ROOT,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # NumPy's threads would spin.
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            clients.append(Client(process))
        for client, role in zip(clients, roles, strict=True):
            client.send(role)
        for client in clients:
            client.receive()
        yield clients


def load(clients: Sequence[Client]) -> None:
    """One at a time, so that a realtime stream is measured for admission on a quiet machine."""
    for client in clients:
        client.send("load")
        client.receive()


@contextmanager
def loaded(roles: Sequence[Role | None]) -> Iterator[list[Client]]:
    with started(roles) as clients:
        load(clients)
        yield clients


def run_together(paces: Mapping[Client, Pace], seconds: float) -> dict[Client, Tally]:
    begin = time.monotonic() + MARGIN_SECONDS
    for client, pace in paces.items():
        client.send((pace, begin, begin + seconds))
    return {client: client.receive() for client in paces}
