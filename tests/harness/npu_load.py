"""Many models on the simulated RKNN runtime's three cores, and what the cores made of them."""

import tempfile
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx.parser

from tests.harness import libnnmux
from tests.harness.daemon import Daemon
from tests.vendors.common.simulation import Simulation, simulated_daemon
from tests.vendors.rknn.conformance import wrap

CORES = 3


def write_adder(folder: Path, name: str, addend: int, run_ms: float) -> None:
    """A named model that adds `addend` to four numbers, and keeps a core for `run_ms`."""
    text = f"""<ir_version: 8, opset_import: ["": 17]>
        g (float[1,4] x) => (float[1,4] y) {{
            k = Constant<value = float {{{addend}}}>()
            y = Add(x, k)
        }}"""
    source = folder / f"{name}.onnx"
    onnx.save(onnx.parser.parse_model(text), source)
    wrap(source, run_ms=str(run_ms), name=name)
    source.unlink()


@contextmanager
def npu_daemon(run_ms: Sequence[float], config: str = "") -> Iterator[tuple[Daemon, Simulation]]:
    """Serves "m0", "m1" and so on, which add their numbers and take these times."""
    with tempfile.TemporaryDirectory() as folder:
        for number, milliseconds in enumerate(run_ms):
            write_adder(Path(folder), f"m{number}", number, milliseconds)
        config = f"settings.cores = '{CORES}'\n{config}"
        with simulated_daemon("rknn", "--models", folder, config=config) as served:
            yield served


@dataclass
class Clients:
    runs: Counter[int] = field(default_factory=Counter)  # Right answers, by model.
    faults: list[str] = field(default_factory=list)


@contextmanager
def busy_clients(
    daemon: Daemon, models: Sequence[int], priority: libnnmux.Priority
) -> Iterator[Clients]:
    """One for each model, calling back to back. All have had an answer when this begins."""
    clients, stop, ready = Clients(), threading.Event(), threading.Semaphore(0)

    def call(number: int) -> None:
        x = np.float32([[1, 2, 3, 4]])
        try:
            with (
                libnnmux.load(daemon.address, f"m{number}") as model,
                model.bind({"x": x}, priority) as binding,
            ):
                ready.release()
                while not stop.is_set():
                    try:
                        libnnmux.check(binding.run())
                        clients.runs[number] += 1
                    except libnnmux.Error as error:
                        clients.faults.append(str(error))
                if not np.array_equal(model.infer({"x": x})[0], x + number):
                    clients.faults.append(f"m{number} gave a wrong answer")
        except libnnmux.Error as error:
            clients.faults.append(str(error))
            ready.release()

    threads = [threading.Thread(target=call, args=[number]) for number in models]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            ready.acquire()
        yield clients
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@dataclass
class CoreUse:
    jobs: Counter[int] = field(default_factory=Counter)  # By core.
    busy_seconds: list[float] = field(default_factory=lambda: [0.0] * CORES)
    most_in_flight: int = 0

    @classmethod
    def of(cls, simulation: Simulation, since_ns: int = 0, until_ns: int = 2**63) -> "CoreUse":
        """By the runtime's own record, over the jobs that began in that time."""
        use, began, in_flight = cls(), {}, set()
        for event in sorted(
            simulation.events("submit", "begin", "end"), key=lambda e: e.nanoseconds
        ):
            core = int(event.fields["core"])
            if event.name == "submit":
                in_flight.add(event.thread)
                use.most_in_flight = max(use.most_in_flight, len(in_flight))
            elif event.name == "begin":
                began[core] = event.nanoseconds
            else:
                in_flight.discard(event.thread)
                if since_ns <= began[core] < until_ns:
                    use.jobs[core] += 1
                    use.busy_seconds[core] += (min(event.nanoseconds, until_ns) - began[core]) / 1e9
        return use
