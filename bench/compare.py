"""Times nnmux against ONNX Runtime, LiteRT, OpenVINO and ncnn linked into the caller.

docs/performance.md explains the method. A speed-up above 1 means that nnmux is faster.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from bench import report
from bench.contestant import Failure, in_child
from bench.machine import describe_machine, peak_multiply_adds, warn_of_other_work
from bench.measure import Result, measure
from bench.tables import print_table
from bench.workloads import SETS, find_models, workload
from tests.harness.paths import BIN
from tests.harness.real_models import FEEDS


def names_for(choice: str) -> list[str]:
    return list(SETS[choice]) if choice in SETS else [name for name in FEEDS if choice in name]


def chosen_models(choices: list[str]) -> list[Path]:
    files = [Path(choice) for choice in choices if Path(choice).is_file()]
    names = {name for choice in choices for name in names_for(choice)}
    return find_models([name for name in FEEDS if name in names]) + files


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        metavar="MODEL",
        help="a set (edge or dense), a part of some models' names, or any .onnx or .tflite file, "
        "which is fed the arrays of an .npz file of the same name, or else noise",
    )
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument(
        "--seconds", type=float, default=1, help="for each runtime, model and N (default: 1)"
    )
    parser.add_argument("--speed-only", action="store_true", help="leave out loading and memory")
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write all figures there")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw a chart, as .svg")
    options = parser.parse_args()
    for choice in options.models or []:
        if not names_for(choice) and not Path(choice).is_file():
            parser.error(f"{choice!r} is no file, and no part of these: {', '.join(FEEDS)}")
    if min(options.threads) < 1 or not options.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    return options


def publish(results: list[Result], peak: float, options: argparse.Namespace) -> None:
    machine = f"{describe_machine()}, OpenVINO {version('openvino')}, ncnn {version('ncnn')}"
    print(f"\n{machine}\nOne core's peak is {2 * peak / 1e9:.0f} GFLOP/s in float32.")
    for threads in options.threads:
        print(f"\nOn {threads} thread{'s' * (threads > 1)}:\n")
        print_table(report.speed_table(results, threads, peak), options.markdown)
    print()
    for result in results:
        for runtime, reason in result.left_out.items():
            print(f"- {result.model} is not timed in {runtime}: {reason[:160]}")
    if not options.speed_only:
        print("\nFrom opening the file to the first answer, and memory:\n")
        print_table(report.footprint_table(results), options.markdown)
    if options.json:
        figures = {"machine": machine, "peak": peak, "models": list(map(asdict, results))}
        options.json.write_text(json.dumps(figures, indent=1) + "\n")
    if options.plot:
        report.plot(results, options.threads, options.plot)


def main() -> int:
    options = parse_options()
    paths = chosen_models(options.models or list(SETS))
    results: list[Result] = []
    with warn_of_other_work():
        peak = peak_multiply_adds()
        for path in paths:
            try:
                model = in_child(workload, path)
                result = measure(model, options.threads, options.seconds, not options.speed_only)
            except Failure as failure:
                print(f"FAILED: {path.name} in {failure}")
                continue
            results.append(result)
            ratios = (f"{report.speed_ups(result, n)[0]:.2f}x" for n in options.threads)
            print(f"  {result.model}: {', '.join(ratios)}", file=sys.stderr)
        if results:
            publish(results, peak, options)
    if len(results) < len(paths) or (options.models and not paths):
        return 1
    print(flush=True)
    return 0 if options.models else subprocess.run([BIN / "round_trip"]).returncode


if __name__ == "__main__":
    sys.exit(main())
