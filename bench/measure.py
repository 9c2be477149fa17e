"""Measures one model in every runtime."""

import statistics
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from bench.contestant import Contestant, Failure, started
from bench.machine import mebibytes, wait_until_idle
from bench.runtimes import NCNN, NNMUX, Setting, convert_for_ncnn, peers_for
from bench.workloads import Workload
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Array
from tests.harness.real_models import STEADY_VALUES, relative_error

ROUNDS = 5
# How far answers may be from the usual peer's, as a relative root mean square. These only tell
# whether the same model ran, and in full precision; the tests hold nnmux to closer bounds.
FLOAT_ERROR = 1e-3
QUANTISED_ERROR = 0.25
CLIENT_COUNTS = (1, 3)


@dataclass(frozen=True)
class Footprint:
    load_ms: float
    mebibytes: dict[int, float]  # By the number of clients.


@dataclass(frozen=True)
class Result:
    model: str
    group: str
    multiply_adds: int
    usual_peer: str
    # The median of a call, by the number of threads and then by runtime.
    milliseconds: dict[int, dict[str, float]] = field(default_factory=dict)
    # Why a runtime has no figures.
    left_out: dict[str, str] = field(default_factory=dict)
    footprints: dict[str, Footprint] = field(default_factory=dict)


def check_answers(answers: list[Array], expected: list[Array], workload: Workload) -> None:
    if [answer.size for answer in answers] != [answer.size for answer in expected]:
        raise Failure("its answers have other sizes")
    steady = STEADY_VALUES.get(workload.path.name, slice(None))
    pairs = zip(answers, expected, strict=True)
    error = max(relative_error(a.ravel()[steady], b.ravel()[steady]) for a, b in pairs)
    if not error <= (QUANTISED_ERROR if workload.quantised else FLOAT_ERROR):
        raise Failure(f"its answers are off by {error:.2g}")


def time_calls(setting: Setting, daemon_pid: int, seconds: float, result: Result) -> None:
    """The runtimes take turns, in an order that is reversed from each round to the next."""
    with ExitStack() as stack:
        contestants: dict[str, Contestant] = {}
        expected: list[Array] = []
        for runtime in [*peers_for(setting.workload), NNMUX]:
            if runtime in result.left_out:
                continue
            contestant = stack.enter_context(started(runtime, setting))
            try:
                answers, _ = contestant.load()
                expected = expected or answers
                check_answers(answers, expected, setting.workload)
                contestants[runtime] = contestant
            except Failure as failure:
                if runtime in (NNMUX, result.usual_peer):
                    raise Failure(f"{runtime}: {failure}") from None
                result.left_out[runtime] = str(failure)
        pids = [daemon_pid, *(contestant.pid for contestant in contestants.values())]
        times: dict[str, list[int]] = {runtime: [] for runtime in contestants}
        for round_number in range(ROUNDS):
            for runtime in list(contestants)[:: -1 if round_number % 2 else 1]:
                wait_until_idle(pids)
                times[runtime] += contestants[runtime].take_turn(seconds / ROUNDS)
    result.milliseconds[setting.threads] = {r: statistics.median(t) / 1e6 for r, t in times.items()}


def footprint(runtime: str, setting: Setting, daemon_pid: int) -> Footprint:
    """Memory is what the clients and the daemon grow by, leaving out pages of files."""
    with ExitStack() as stack:
        clients = [stack.enter_context(started(runtime, setting)) for _ in range(CLIENT_COUNTS[-1])]
        pids = [daemon_pid, *(client.pid for client in clients)]
        before = mebibytes(pids, "Pss_Anon", "Pss_Shmem")
        load_seconds, growth = [], {}
        for count, client in enumerate(clients, start=1):
            wait_until_idle(pids)
            load_seconds.append(client.load()[1])
            client.take_turn(0)
            if count in CLIENT_COUNTS:
                growth[count] = mebibytes(pids, "Pss_Anon", "Pss_Shmem") - before
    return Footprint(1e3 * load_seconds[0], growth)


def measure(workload: Workload, threads: list[int], seconds: float, footprints: bool) -> Result:
    peers = peers_for(workload)
    result = Result(workload.path.stem, workload.group, workload.multiply_adds, peers[0])
    with tempfile.TemporaryDirectory() as folder:
        if NCNN in peers:
            convert_for_ncnn(workload, Path(folder))
        for count in threads:
            with private_daemon("--threads", str(count), quiet=True) as daemon:
                setting = Setting(workload, count, daemon.address, Path(folder))
                time_calls(setting, daemon.pid, seconds, result)
        for runtime in (NNMUX, result.usual_peer) if footprints else ():
            with private_daemon("--threads", str(max(threads)), quiet=True) as daemon:
                setting = Setting(workload, max(threads), daemon.address, Path(folder))
                result.footprints[runtime] = footprint(runtime, setting, daemon.pid)
    return result
