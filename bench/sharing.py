"""Measures how processes share the machine: through nnmux, and each with its own ONNX Runtime.

docs/performance.md explains the method. Each column's head gives nnmux's target.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench.machine import describe_machine, mebibytes, warn_of_other_work
from bench.sharing_client import Nnmux, OnnxRuntime, Runtime, load, loaded, run_together, started
from bench.sharing_loop import realtime_loop
from bench.sharing_turns import (
    CORES,
    DEFAULTS,
    FACES,
    FLOOD,
    NNMUX,
    OBJECTS,
    ONE_THREAD,
    RESNET,
    TUNED,
    Settings,
    Table,
    judged,
    model_path,
    on_one_thread,
    one_thread_seconds,
    role,
    take_turns,
)
from bench.tables import print_table
from bench.workloads import find_models
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.paths import BIN, ROOT
from tests.harness.real_models import FEEDS, imagenet_feeds

CROWD = 8
LEAST_OF_IDEAL = 0.9
LEAST_SPEED_UP = 2  # With fastestdet.
MOST_MEMORY = 0.25  # With ResNet-50.
MEMORY_SECONDS = 0.3  # Of load, before memory is read.

LONG_CALL_SECONDS = 0.1
FAIR_SHARES = (0.45, 0.55)

MOST_START_MS = 30
# A start of ONNX Runtime takes some fifty times as long as one of nnmux's command.
STARTS = {NNMUX: 21, DEFAULTS: 3, TUNED: 3}


def pss_mebibytes(pids: Iterable[int]) -> float:
    return mebibytes(pids, "Pss")


@dataclass(frozen=True)
class Crowd:
    rate: float
    one_thread_rate: float
    pss: float
    pss_without_python: float


def measure_crowd(setup: str, name: str, seconds: float) -> Crowd:
    with ExitStack() as stack:
        runtime: Runtime = ONE_THREAD if setup == TUNED else OnnxRuntime()
        pids = []
        if setup == NNMUX:
            daemon = stack.enter_context(private_daemon(quiet=True))
            runtime, pids = Nnmux(daemon.address), [daemon.pid]
        clients = stack.enter_context(started([role(runtime, name)] * CROWD))
        python = pss_mebibytes(client.pid for client in clients)
        load(clients)
        crowd = dict.fromkeys(clients, FLOOD)
        # Under load, and before the lone client takes on a part of every shared library.
        with ThreadPoolExecutor() as pool:
            running = pool.submit(run_together, crowd, 2 * MEMORY_SECONDS)
            time.sleep(MEMORY_SECONDS)
            pss = pss_mebibytes(pids + [client.pid for client in clients])
            running.result()
        lone = stack.enter_context(on_one_thread(setup, name))
        tallies = take_turns({"crowd": crowd, "lone": {lone: FLOOD}}, seconds)
    rate = sum(tally.rate for tally in tallies["crowd"].values())
    return Crowd(rate, tallies["lone"][lone].rate, pss, pss - python)


def eight_clients(settings: Settings) -> Table:
    rows = [
        ["model", "runtime", "calls/s", "one thread", f"of cores x that (≥ {LEAST_OF_IDEAL:.0%})"]
    ]
    rows[0] += [f"to defaults (fastestdet ≥ {LEAST_SPEED_UP}x)", "PSS, MiB", "without Python"]
    rows[0] += [f"to defaults (resnet50 ≤ {MOST_MEMORY:.0%})"]
    for name in (OBJECTS, RESNET):
        crowds = {setup: measure_crowd(setup, name, settings.seconds) for setup in settings.setups}
        for setup, crowd in crowds.items():
            ideal = crowd.rate / (len(CORES) * crowd.one_thread_rate)
            speed = memory = ""
            if peer := crowds.get(DEFAULTS):
                faster = crowd.rate / peer.rate
                part = crowd.pss_without_python / peer.pss_without_python
                speed = judged(setup, f"{faster:.2f}x", name != OBJECTS or faster >= LEAST_SPEED_UP)
                memory = judged(setup, f"{part:.0%}", name != RESNET or part <= MOST_MEMORY)
            rows.append(
                [Path(name).stem, setup, f"{crowd.rate:.1f}", f"{crowd.one_thread_rate:.1f}"]
            )
            rows[-1] += [judged(setup, f"{ideal:.0%}", ideal >= LEAST_OF_IDEAL), speed]
            rows[-1] += [f"{crowd.pss:.0f}", f"{crowd.pss_without_python:.0f}", memory]
    return Table(f"{CROWD} clients of one model, back to back", rows)


def fair_shares(settings: Settings) -> Table:
    short_call, one_image = (one_thread_seconds(NNMUX, name) for name in (OBJECTS, RESNET))
    batch = max(1, round(LONG_CALL_SECONDS / one_image))
    low, high = FAIR_SHARES
    rows = [["runtime", "cores", "short: calls/s", f"share ({100 * low:.0f}-{high:.0%})"]]
    rows[0] += ["long: calls/s", "share", "cores in use"]
    for setup in settings.setups:
        # At its defaults, ONNX Runtime pins its threads to all the cores itself.
        for cores in [len(CORES)] if setup == DEFAULTS else [1, 2][: len(CORES)]:
            with ExitStack() as stack:
                runtime: Runtime = OnnxRuntime()
                if setup == NNMUX:
                    daemon = stack.enter_context(
                        private_daemon("--threads", str(cores), quiet=True)
                    )
                    runtime = Nnmux(daemon.address)
                elif setup == TUNED:
                    runtime = replace(ONE_THREAD, cores=CORES[:cores])
                roles = [role(runtime, OBJECTS), role(runtime, RESNET, imagenet_feeds(batch))]
                paces = dict.fromkeys(stack.enter_context(loaded(roles)), FLOOD)
                tallies = list(take_turns({setup: paces}, settings.seconds)[setup].values())
            total = sum(tally.device_seconds for tally in tallies)
            rows.append([setup, str(cores)])
            for tally in tallies:
                share = tally.device_seconds / total
                rows[-1] += [
                    f"{tally.rate:.1f}",
                    judged(setup, f"{share:.1%}", low <= share <= high),
                ]
            rows[-1].append(f"{total / settings.seconds:.2f}")
    return Table(
        f"Shares of device time: fastestdet ({1e3 * short_call:.1f} ms on one of nnmux's threads) "
        f"and ResNet-50 at batch {batch} ({1e3 * batch * one_image:.0f} ms), back to back",
        rows,
    )


def time_first_line(command: list[str | Path], daemon: Daemon) -> tuple[float, list[str]]:
    """Milliseconds from starting `command` to its first line, and all its lines."""
    environment = os.environ | {"NNMUX_ADDRESS": daemon.address}
    start = time.monotonic()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        first = process.stdout.readline()
        milliseconds = 1e3 * (time.monotonic() - start)
        lines = [first, *process.stdout]
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    return milliseconds, lines


def first_answer_row(setup: str, path: Path, daemon: Daemon) -> list[str]:
    if setup == NNMUX:
        warm: list[str | Path] = [BIN / "nnmux", "bench", path.stem, "--seconds", "0.3", "--json"]
        own = json.loads("".join(time_first_line(warm, daemon)[1]))["p50_us"] / 1e3
        (port,) = FEEDS[path.name]()
        command: list[str | Path] = [BIN / "nnmux", "run", path.stem, "--fill", f"{port}=0"]
    else:
        script = Path(__file__).with_name("sharing_newcomer.py")
        command = [sys.executable, script, path, "1" if setup == TUNED else "0"]
    starts = [time_first_line(command, daemon) for _ in range(STARTS[setup])]
    times = [milliseconds for milliseconds, _ in starts]
    median = without_python = statistics.median(times)
    if setup != NNMUX:
        without_python, own = (
            statistics.median(1e3 * float(lines[index]) for _, lines in starts) for index in (0, 1)
        )
    extra = without_python - own
    figures = (f"{value:.1f}" for value in (median, max(times), without_python, own))
    return [path.stem, setup, *figures, judged(setup, f"{extra:.1f}", extra <= MOST_START_MS)]


def first_answer(settings: Settings) -> Table:
    rows = [["model", "runtime", "median", "max", "without Python", "the model's own"]]
    rows[0].append(f"the rest (≤ {MOST_START_MS})")
    paths = [model_path(name) for name in (OBJECTS, RESNET)]
    with tempfile.TemporaryDirectory(prefix="nnmux-") as folder:
        for path in paths:
            shutil.copy(path, folder)
        with private_daemon("--models", folder, quiet=True) as daemon:
            for path in paths:
                rows += [first_answer_row(setup, path, daemon) for setup in settings.setups]
    return Table("From starting a process to its first answer, in ms", rows)


# With the models that each needs.
SCENARIOS: dict[str, tuple[Callable[[Settings], Table], set[str]]] = {
    "loop": (realtime_loop, {FACES, RESNET}),
    "crowd": (eight_clients, {OBJECTS, RESNET}),
    "shares": (fair_shares, {OBJECTS, RESNET}),
    "start": (first_answer, {OBJECTS, RESNET}),
}
SETUPS = {"nnmux": NNMUX, "defaults": DEFAULTS, "tuned": TUNED}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench sharing", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--runtimes", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument(
        "--seconds",
        type=float,
        default=1.5,
        help="for each figure (default: 1.5); the loop's p99 needs 4 to differ from its maximum",
    )
    parser.add_argument(
        "--plot", type=Path, default=ROOT / "build/sharing.svg", help="for the loop: .svg or .png"
    )
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    options = parser.parse_args()
    if not options.seconds >= 0.2:
        parser.error("--seconds must be at least 0.2")
    if options.plot.suffix not in (".svg", ".png") or not options.plot.parent.is_dir():
        parser.error("--plot must be an .svg or .png file in a folder that exists")
    return options


def main() -> int:
    options = parse_options()
    setups = [setup for name, setup in SETUPS.items() if name in options.runtimes]
    settings = Settings(options.seconds, setups, options.plot)
    chosen = [scenario for name, scenario in SCENARIOS.items() if name in options.only]
    needed = sorted({name for _, names in chosen for name in names})
    found = {path.name for path in find_models(needed)}
    print(describe_machine(), flush=True)
    with warn_of_other_work():
        for scenario, names in chosen:
            if names <= found:
                table = scenario(settings)
                print(f"\n{table.title}\n")
                print_table(table.rows, options.markdown)
    return 0


if __name__ == "__main__":
    sys.exit(main())
