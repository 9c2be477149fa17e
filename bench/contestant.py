"""One runtime with one model, in a process of its own: a peer may crash on what it cannot run."""

import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from bench.runtimes import LOADERS, Setting
from bench.turns import take_turn
from tests.harness.libnnmux import Array


class Failure(Exception):
    pass


def _serve(pipe: Connection, runtime: str, setting: Setting) -> None:
    for stream in (1, 2):  # The peers print as they load.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        pipe.send(None)
        pipe.recv()
        start = time.perf_counter()
        loaded = LOADERS[runtime](setting)
        pipe.send((loaded.answers, loaded.answered_at - start))
        while True:
            pipe.send(take_turn(loaded.run, pipe.recv()))
    except Exception as error:  # Each runtime has its own.
        pipe.send(Failure(str(error).strip().splitlines()[-1]))


class Contestant:
    def __init__(self, pipe: Connection, pid: int) -> None:
        self._pipe, self.pid = pipe, pid

    def load(self) -> tuple[list[Array], float]:
        """The first answers, and the seconds from opening the file to having them."""
        answers, seconds = self._ask(None)
        return answers, seconds

    def take_turn(self, seconds: float) -> list[int]:
        return list(self._ask(seconds))

    def _ask(self, request: object) -> Any:
        self._pipe.send(request)
        try:
            reply = self._pipe.recv()
        except EOFError:
            raise Failure("it crashed") from None
        if isinstance(reply, Failure):
            raise reply
        return reply


@contextmanager
def started(runtime: str, setting: Setting) -> Iterator[Contestant]:
    """Its libraries are imported, and nothing is loaded yet."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, runtime, setting))
    process.start()
    theirs.close()
    try:
        ours.recv()
        assert process.pid is not None
        yield Contestant(ours, process.pid)
    finally:
        process.kill()
        process.join()
        ours.close()


def in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    """Keeps runtimes from running in this process, whose state every contestant inherits."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)
