"""Turns the comparison's results into tables and a chart."""

import statistics
from pathlib import Path

from bench.machine import int8_products_saturate
from bench.measure import CLIENT_COUNTS, Result
from bench.runtimes import EXACT_ONNX_RUNTIME, NCNN, NNMUX, ONNX_RUNTIME, OPENVINO
from bench.tables import figure
from bench.workloads import OTHERS

Table = list[list[str]]


def speed_ups(result: Result, threads: int) -> tuple[float, float]:
    """Over the usual peer, and over the fastest of those that are exact."""
    times = result.milliseconds[threads]
    saturating = ONNX_RUNTIME if EXACT_ONNX_RUNTIME in times and int8_products_saturate() else None
    fastest = min(time for runtime, time in times.items() if runtime not in (NNMUX, saturating))
    return times[result.usual_peer] / times[NNMUX], fastest / times[NNMUX]


def by_group(results: list[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.group, []).append(result)
    return groups


def speed_table(results: list[Result], threads: int, peak: float) -> Table:
    """`peak` is one core's multiply-adds a second."""
    head = ["model", "usual peer", "nnmux ms", "of peak", "usual peer ms", "OpenVINO ms", "ncnn ms"]
    rows = [[*head, "over usual", "over fastest"]]
    for group, members in by_group(results).items():
        for result in members:
            times = result.milliseconds[threads]
            share = result.multiply_adds / (times[NNMUX] / 1e3) / (peak * threads)
            row = [result.model, result.usual_peer, figure(times[NNMUX]), f"{share:.0%}"]
            row += [figure(times[r]) if r in times else "" for r in (row[1], OPENVINO, NCNN)]
            rows.append(row + [f"{ratio:.2f}x" for ratio in speed_ups(result, threads)])
            for mode in {ONNX_RUNTIME, EXACT_ONNX_RUNTIME} & set(times) - {result.usual_peer}:
                ratio = f"{times[mode] / times[NNMUX]:.2f}x"
                rows.append(["", mode, "", "", figure(times[mode]), "", "", ratio, ""])
        if group != OTHERS:
            columns = zip(*(speed_ups(result, threads) for result in members), strict=True)
            means = [f"{statistics.geometric_mean(column):.2f}x" for column in columns]
            rows.append([f"{group} set", f"geometric mean of {len(members)}", *[""] * 5, *means])
    return rows


def footprint_table(results: list[Result]) -> Table:
    rows = [["model", "usual peer", "load: nnmux ms", "peer ms"]]
    for count in CLIENT_COUNTS:
        rows[0] += [f"{count} client{'s' * (count > 1)}: nnmux MiB", "peer MiB"]
    for result in results:
        sides = [result.footprints[runtime] for runtime in (NNMUX, result.usual_peer)]
        numbers = [side.load_ms for side in sides]
        numbers += [side.mebibytes[count] for count in CLIENT_COUNTS for side in sides]
        rows.append([result.model, result.usual_peer, *(f"{number:.1f}" for number in numbers)])
    return rows


def plot(results: list[Result], thread_counts: list[int], path: Path) -> None:
    """Bars that start at 1x, so that a loss points the other way."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    chart = Figure(figsize=(9, 1.2 + 0.26 * len(results)), layout="constrained")
    panels = chart.subplots(1, len(thread_counts), sharex=True, sharey=True, squeeze=False)[0]
    labels = ("over ONNX Runtime or LiteRT", "over the fastest peer")
    for panel, threads in zip(panels, thread_counts, strict=True):
        for side, label in enumerate(labels):
            places = [row + 0.4 * side - 0.2 for row in range(len(results))]
            lengths = [speed_ups(result, threads)[side] - 1 for result in results]
            panel.barh(places, lengths, 0.4, left=1, label=label)
        panel.set_xscale("log", base=2)
        panel.xaxis.set_major_formatter("{x:g}x")
        panel.use_sticky_edges = False
        panel.axvline(1, color="black", linewidth=0.8)
        panel.grid(axis="x", alpha=0.3)
        panel.set(title=f"{threads} thread{'s' * (threads > 1)}", xlabel="nnmux's speed-up")
    panels[0].set_yticks(range(len(results)), [result.model for result in results])
    panels[0].set_ylim(len(results) - 0.4, -0.6)
    chart.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    with rc_context({"svg.fonttype": "none"}):  # Text stays text, which keeps the file small.
        chart.savefig(path)
