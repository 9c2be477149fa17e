"""What the scenarios of bench/sharing.py have in common."""

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bench.machine import wait_until_idle
from bench.sharing_client import (
    Client,
    Nnmux,
    OnnxRuntime,
    Pace,
    Role,
    Runtime,
    Tally,
    loaded,
    run_together,
)
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Feeds
from tests.harness.paths import find_file
from tests.harness.real_models import FEEDS

NNMUX, DEFAULTS, TUNED = "nnmux", "ONNX Runtime, defaults", "ONNX Runtime, tuned"
FACES, OBJECTS, RESNET = "ultraface_rfb320.onnx", "fastestdet.onnx", "resnet50.onnx"
CORES = sorted(os.sched_getaffinity(0))
ONE_THREAD = OnnxRuntime(threads=1, spinning=False)
FLOOD = Pace()

# Short enough that a slow spell of the machine falls on all who are compared.
LONGEST_TURN_SECONDS = 2

Key = TypeVar("Key", bound=Hashable)
Tallies = dict[Client, Tally]


@dataclass(frozen=True)
class Settings:
    seconds: float  # For each figure.
    setups: list[str]
    plot: Path


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[list[str]]


def model_path(name: str) -> Path:
    path = find_file(name)
    assert path is not None
    return path


def role(runtime: Runtime, name: str, feeds: Feeds | None = None) -> Role:
    return Role(runtime, model_path(name), feeds or FEEDS[name]())


def take_turns(turns: Mapping[Key, Mapping[Client, Pace]], seconds: float) -> dict[Key, Tallies]:
    """Gives each group of clients `seconds` in all, in rounds whose order alternates."""
    rounds = max(2, math.ceil(seconds / LONGEST_TURN_SECONDS))
    totals: dict[Key, Tallies] = {key: defaultdict(Tally) for key in turns}
    for round_number in range(rounds):
        for key in reversed(list(turns)) if round_number % 2 else turns:
            for client, tally in run_together(turns[key], seconds / rounds).items():
                totals[key][client].add(tally)
            wait_until_idle([client.pid for client in turns[key]])
    return totals


@contextmanager
def on_one_thread(setup: str, name: str) -> Iterator[Client]:
    if setup != NNMUX:
        with loaded([role(ONE_THREAD, name)]) as (client,):
            yield client
        return
    with (
        private_daemon("--threads", "1", quiet=True) as daemon,
        loaded([role(Nnmux(daemon.address), name)]) as (client,),
    ):
        yield client


def one_thread_seconds(setup: str, name: str) -> float:
    """What a call takes, near enough to size a job by."""
    with on_one_thread(setup, name) as client:
        return 1 / run_together({client: FLOOD}, 0.4)[client].rate


def judged(setup: str, figure: str, met: bool) -> str:
    """The targets are nnmux's own."""
    return f"{figure} (missed)" if setup == NNMUX and not met else figure
