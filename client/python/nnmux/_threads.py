"""The threads on which asynchronous calls wait."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache

from nnmux._types import Array

Run = Callable[[], list[Array]]

# The daemon starts no more of one tenant's requests at once.
_THREADS_OF_A_CLASS = 32
# Longer than the gap between the frames of any video or audio.
_IDLE_SECONDS = 2


class Threads:
    """Starts runs in order, at most `most` at once.

    Unlike with a ThreadPoolExecutor, a run that never ends does not keep the program from exiting.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._begin_afresh()

    def submit(self, run: Run) -> Future[list[Array]]:
        if self._process != os.getpid():  # A forked child has none of the threads.
            self._begin_afresh()
        future: Future[list[Array]] = Future()
        with self._changed:
            if len(self._waiting) >= self._idle and self._count < self._most:
                threading.Thread(target=self._serve, name="nnmux", daemon=True).start()
                self._count += 1
            self._waiting.append((run, future))
            self._changed.notify()
        return future

    def _begin_afresh(self) -> None:
        self._changed = threading.Condition()
        self._waiting: deque[tuple[Run, Future[list[Array]]]] = deque()
        self._count = 0
        self._idle = 0
        self._process = os.getpid()

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._waiting, _IDLE_SECONDS)
            self._idle -= 1
            if not self._waiting:
                self._count -= 1
                return False
            run, future = self._waiting.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(run())
            except Exception as error:
                future.set_exception(error)
                del future  # The error's traceback holds this frame.
        return True


@cache
def threads_for(priority: int) -> Threads:
    """Each class has its own, so that an urgent call never queues behind others here."""
    return Threads(_THREADS_OF_A_CLASS)
