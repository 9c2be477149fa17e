"""A realtime loop, alone and beside background clients."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.sharing_client import Client, Nnmux, OnnxRuntime, Pace, Runtime, Tally, loaded
from bench.sharing_turns import (
    CORES,
    DEFAULTS,
    FACES,
    FLOOD,
    NNMUX,
    RESNET,
    TUNED,
    Settings,
    Table,
    Tallies,
    judged,
    one_thread_seconds,
    role,
    take_turns,
)
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Priority

PERIOD = 1 / 30
BACKGROUND_CLIENTS = 3
MOST_SLOWDOWN = 1.2
LEAST_KEPT = 0.9


@dataclass(frozen=True)
class Variant:
    name: str
    work: float = 0
    busy_process: bool = False


VARIANTS = (
    Variant("plain"),
    Variant("5 ms of client work", work=0.005),
    Variant("a busy process", busy_process=True),
)


@dataclass(frozen=True)
class Turn:
    setup: str
    busy_process: bool
    loop: Pace | None
    background: bool


@dataclass(frozen=True)
class Outcome:
    alone: Tally
    shared: Tally
    background_rate: float
    kept: float  # Of the capacity that the loop leaves.


def runtimes(setup: str, address: str) -> tuple[Runtime, Runtime]:
    """For the loop and for the background."""
    if setup == NNMUX:
        return Nnmux(address, Priority.REALTIME, PERIOD), Nnmux(address, Priority.BACKGROUND)
    if setup == TUNED:
        return OnnxRuntime(spinning=False), OnnxRuntime(threads=1, spinning=False, nice=19)
    return OnnxRuntime(), OnnxRuntime()


def turns_of(setup: str, variant: Variant) -> tuple[Turn, Turn, Turn]:
    """The loop alone, both together, and the background alone."""
    pace, busy = Pace(PERIOD, variant.work), variant.busy_process
    return (
        Turn(setup, busy, pace, False),
        Turn(setup, busy, pace, True),
        Turn(setup, busy, None, True),
    )


def measure(settings: Settings) -> dict[tuple[Variant, str], Outcome]:
    frame_seconds = {setup: one_thread_seconds(setup, FACES) for setup in settings.setups}
    cases = [(variant, setup) for variant in VARIANTS for setup in settings.setups]
    loops: dict[str, Client] = {}
    backgrounds: dict[str, list[Client]] = {}
    with ExitStack() as stack:
        daemon = stack.enter_context(private_daemon(quiet=True))
        (busy,) = stack.enter_context(loaded([None]))
        for setup in settings.setups:
            urgent, patient = runtimes(setup, daemon.address)
            roles = [role(urgent, FACES), *[role(patient, RESNET)] * BACKGROUND_CLIENTS]
            loops[setup], *backgrounds[setup] = stack.enter_context(loaded(roles))

        def paces(turn: Turn) -> dict[Client, Pace]:
            flooding = backgrounds[turn.setup] * turn.background + [busy] * turn.busy_process
            return dict.fromkeys(flooding, FLOOD) | (
                {loops[turn.setup]: turn.loop} if turn.loop else {}
            )

        turns = {turn: paces(turn) for variant, setup in cases for turn in turns_of(setup, variant)}
        tallies = take_turns(turns, settings.seconds)

    def outcome(variant: Variant, setup: str) -> Outcome:
        def rate(turn: Tallies) -> float:
            return sum(turn[client].rate for client in backgrounds[setup])

        alone, shared, no_loop = (tallies[turn] for turn in turns_of(setup, variant))
        cores = len(CORES) - variant.busy_process
        cores_left = cores - (frame_seconds[setup] + variant.work) / PERIOD
        kept = rate(shared) / (rate(no_loop) * cores_left / cores) if cores_left > 0 else math.nan
        return Outcome(alone[loops[setup]], shared[loops[setup]], rate(shared), kept)

    return {case: outcome(*case) for case in cases}


def percentile(seconds: Sequence[float], percent: float) -> float:
    """In milliseconds, by nearest rank. A loop that starved throughout has none."""
    return 1e3 * float(np.percentile(seconds or [math.nan], percent, method="inverted_cdf"))


def tabulate(outcomes: dict[tuple[Variant, str], Outcome]) -> list[list[str]]:
    rows = [["with", "runtime", "alone: p50", "p99", "shared: p50", "p99", "p99.9", "max"]]
    rows[0] += [f"p99 ratio (≤ {MOST_SLOWDOWN})", "frame p99", "misses", "background/s"]
    rows[0] += [f"kept (≥ {LEAST_KEPT:.0%})"]
    for (variant, setup), outcome in outcomes.items():
        alone = [percentile(outcome.alone.latencies, percent) for percent in (50, 99)]
        shared = [percentile(outcome.shared.latencies, percent) for percent in (50, 99, 99.9, 100)]
        ratio, frames = shared[1] / alone[1], outcome.shared.frames
        # A frame that takes several periods costs the ones that were due meanwhile too.
        misses = sum(int(frame / PERIOD) for frame in frames)
        punctual = sum(frame < PERIOD for frame in frames)
        rows.append(
            [
                variant.name,
                setup,
                *(f"{milliseconds:.2f}" for milliseconds in alone + shared),
                judged(setup, f"{ratio:.2f}x", ratio <= MOST_SLOWDOWN),
                f"{percentile(frames, 99):.2f}",
                f"{misses} of {misses + punctual}",
                f"{outcome.background_rate:.1f}",
                judged(setup, f"{outcome.kept:.0%}", outcome.kept >= LEAST_KEPT),
            ]
        )
    return rows


def plot(outcomes: dict[tuple[Variant, str], Outcome], path: Path) -> None:
    """For each latency, the share of calls that took at least as long."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    colours = {NNMUX: "tab:blue", DEFAULTS: "tab:red", TUNED: "tab:orange"}
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(VARIANTS), sharex=True, sharey=True)
    for (variant, setup), outcome in outcomes.items():
        panel = panels[VARIANTS.index(variant)]
        for tally, style, label in ((outcome.shared, "-", ""), (outcome.alone, ":", ", alone")):
            times = 1e3 * np.sort(tally.latencies)
            share = 100 * np.linspace(1, 0, len(times), endpoint=False)
            panel.loglog(times, share, style, color=colours[setup], label=setup + label)
        panel.set(title=variant.name, xlabel="latency of a call, ms")
        panel.grid(alpha=0.3)
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter("")
        panel.yaxis.set_major_formatter("{x:g}%")
    panels[0].set_ylabel("calls that took this long or longer")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    with rc_context({"svg.fonttype": "none"}):  # Text stays text, which keeps the file small.
        figure.savefig(path)


def realtime_loop(settings: Settings) -> Table:
    outcomes = measure(settings)
    plot(outcomes, settings.plot)
    title = f"A 30 Hz ultraface loop, alone and beside {BACKGROUND_CLIENTS} ResNet-50 clients"
    return Table(f"{title}, in ms (plotted in {settings.plot})", tabulate(outcomes))
