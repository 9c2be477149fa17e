"""A 30 Hz camera beside background jobs, on the three cores of the simulated RKNN runtime.

It measures the daemon's scheduling, and nothing of an NPU. docs/backends.md has the figures.
"""

import argparse
import json
import time

from bench.machine import describe_machine, warn_of_other_work
from bench.tables import figure, print_table
from tests.harness.libnnmux import Priority
from tests.harness.npu_load import CORES, CoreUse, busy_clients, npu_daemon

FRAME_MS, JOB_MS, JOBS, RATE = 15, 25, 29, 30


def measure(seconds: float, config: str) -> list[str]:
    with (
        npu_daemon([FRAME_MS] + [JOB_MS] * JOBS, config) as (daemon, simulation),
        busy_clients(daemon, range(1, JOBS + 1), Priority.BACKGROUND) as clients,
    ):
        options = ["--priority", "realtime", "--rate", str(RATE), "--seconds", str(seconds)]
        start = time.monotonic_ns()
        result = daemon.nnmux("bench", "m0", *options, "--json")
        end = time.monotonic_ns()
        use = CoreUse.of(simulation, start, end)
    if result.returncode != 0 or clients.faults:
        raise RuntimeError(result.stderr or clients.faults[0])
    camera = json.loads(result.stdout)
    busy = [f"{100 * each * 1e9 / (end - start):.0f}%" for each in use.busy_seconds]
    return [
        config or "the defaults",
        ", ".join(busy),
        f"{camera['misses']} of {camera['runs']}",
        *(figure(camera[key] / 1e3) for key in ("p50_us", "p99_us", "max_us")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench npu", description=__doc__)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--markdown", action="store_true", help="print the table as Markdown")
    options = parser.parse_args()
    heading = [
        "Settings",
        f"The {CORES} cores are busy",
        "Missed",
        "p50, ms",
        "p99, ms",
        "Most, ms",
    ]
    with warn_of_other_work():
        rows = [measure(options.seconds, config) for config in ("", "reserved_cores = 1")]
    print(f"{describe_machine()}\n")
    print_table([heading, *rows], options.markdown)


if __name__ == "__main__":
    main()
