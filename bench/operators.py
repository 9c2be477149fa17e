"""Times each operator alone, through the daemon and in ONNX Runtime, and lists the worst first.

docs/performance-in-detail.md explains the method. A speed-up above 1 means that nnmux is faster.
"""

import argparse
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx

from bench.machine import describe_machine, wait_until_idle, warn_of_other_work
from bench.operator_cases import Case, cases
from bench.tables import print_table
from bench.turns import take_turn
from tests.harness import libnnmux, peers
from tests.harness.daemon import Daemon, private_daemon

SMALL, LARGE = 8, 64
ROUNDS = 3
# The goal: on the large input, no operator takes more than this times ONNX Runtime's time.
MOST_SLOWDOWN = 1.5


def microseconds(case: Case, daemon: Daemon, threads: int, seconds: float) -> tuple[float, float]:
    """Of nnmux and of ONNX Runtime: for each, the median call of its best turn."""
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        path = Path(file.name)
        onnx.save(case.model(), path)
        with libnnmux.load(daemon.address, path) as model, model.bound(case.feeds) as ours:

            def turn(call: Callable[[], object]) -> float:
                return statistics.median(take_turn(call, seconds / ROUNDS)) / 1e3

            mine = min(turn(ours) for _ in range(ROUNDS))
        if threads > 1:
            wait_until_idle([daemon.pid])
        with peers.bound_peer(path, case.feeds, threads) as theirs:
            return mine, min(turn(theirs) for _ in range(ROUNDS))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench operators", description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose names start so")
    parser.add_argument("--threads", type=int, default=1, metavar="N")
    parser.add_argument(
        "--seconds", type=float, default=0.04, help="for each runtime and input (default: 0.04)"
    )
    parser.add_argument("--worst", type=int, metavar="N", help="list only so many")
    parser.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    options = parser.parse_args()
    if options.threads < 1 or not options.seconds > 0:
        parser.error("--threads and --seconds must be positive")
    return options


def main() -> int:
    options = parse_options()
    times: dict[str, list[tuple[float, float]]] = {}
    failed = False
    with warn_of_other_work():
        with private_daemon("--threads", str(options.threads), quiet=True) as daemon:
            for pair in zip(cases(SMALL), cases(LARGE), strict=True):
                label = pair[0].label
                if not label.startswith(tuple(options.names or [""])):
                    continue
                try:
                    times[label] = [
                        microseconds(case, daemon, options.threads, options.seconds)
                        for case in pair
                    ]
                except Exception as error:  # Each runtime has its own.
                    ours = isinstance(error, libnnmux.Error)
                    failed |= ours
                    print(f"{label} fails in {'nnmux' if ours else 'ONNX Runtime'}: {error}")
        if not times:
            print("No case was timed.", file=sys.stderr)
            return 1
        speed_ups = {label: large[1] / large[0] for label, (_, large) in times.items()}
        rows = [["Operator", "Case", "Small, µs", "Speed-up", "Large, µs", "Speed-up"]]
        for label in sorted(times, key=speed_ups.__getitem__)[: options.worst]:
            cells = [c for a, b in times[label] for c in (f"{a:.1f}", f"{b / a:.2f}")]
            rows.append([*label.partition(" ")[::2], *cells])
        print(f"{describe_machine()}; threads: {options.threads}\n")
        print_table(rows, options.markdown)
        slow = sum(ratio < 1 / MOST_SLOWDOWN for ratio in speed_ups.values())
        print(
            f"\nOn the large input, the geometric mean of {len(times)} speed-ups is "
            f"{statistics.geometric_mean(speed_ups.values()):.2f}, and {slow} cases take over "
            f"{MOST_SLOWDOWN} times as long as in ONNX Runtime."
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
