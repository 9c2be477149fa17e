"""Times one side of a comparison."""

import time
from collections.abc import Callable

from tests.harness import libnnmux

# Of each turn, the share that is not timed: it refills the caches and wakes the threads.
WARM_UP = 0.2
LEAST_CALLS_PER_TURN = 2


def take_turn(call: Callable[[], object], seconds: float) -> list[int]:
    """Calls back to back and returns the nanoseconds of each call after the warm-up."""
    now = time.perf_counter_ns
    start = now()
    while now() < start + WARM_UP * seconds * 1e9:
        call()
    end = start + int(seconds * 1e9)
    times: list[int] = []
    after = 0
    while after < end or len(times) < LEAST_CALLS_PER_TURN:
        before = now()
        code = call()
        after = now()
        if isinstance(code, int):
            libnnmux.check(code)
        times.append(after - before)
    return times
