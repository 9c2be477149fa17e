"""Runs NVIDIA's Triton server beside nnmux, on loopback, with models that answer 16 bytes."""

import argparse
import json
import tempfile
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
import onnx.parser

from bench.machine import cpu_seconds, describe_machine, warn_of_other_work
from bench.tables import print_table
from bench.triton_server import Server, triton
from tests.harness.paths import BIN
from tests.harness.remote_daemon import remote_daemon, run_client
from tests.harness.stock_clients import perf_analyzer

SIZES = {"small": 16, "frame": 1920 * 1080 * 3}
INPUTS = {"small": "16 bytes", "frame": "a 1080p frame"}
TRANSPORTS = {
    "gRPC": ("grpc", "none"),
    "HTTP": ("http", "none"),
    "gRPC, shared memory": ("grpc", "system"),
    "HTTP, shared memory": ("http", "system"),
}
BACKENDS = {"Triton, Python": "python", "Triton, C": "least"}
WINDOW_MS = 300

_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
first_bytes (uint8[{size}] x) => (uint8[16] y) <int64[1] start = {{0}}, int64[1] end = {{16}}> {{
  y = Slice(x, start, end)
}}
"""


@dataclass(frozen=True, order=True)
class Cost:
    latency_us: float  # The median.
    cpu_us: float  # The server's, for each request.


def fetch(server: Server, path: str, body: bytes | None = None) -> Any:
    with urllib.request.urlopen(f"http://{server.http}/v2{path}", body) as response:
        return json.load(response)


def check_answer(server: Server) -> None:
    data = list(range(16))
    request = {"inputs": [{"name": "x", "datatype": "UINT8", "shape": [16], "data": data}]}
    answer = fetch(server, "/models/small/infer", json.dumps(request).encode())
    if answer["outputs"][0]["data"] != data:
        raise RuntimeError(f"a wrong answer: {answer}")


def cpu_seconds_with_children(pid: int) -> float:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for each in lists for child in each.read_text().split()]
    return sum(map(cpu_seconds, [pid, *children]))


def measure(server: Server, model: str, transport: str) -> Cost:
    def requests() -> int:
        statistics = fetch(server, f"/models/{model}/stats")["model_stats"][0]
        return int(statistics["inference_stats"]["success"]["count"])

    protocol, memory = TRANSPORTS[transport]
    address = server.grpc if protocol == "grpc" else server.http
    options = ["-i", protocol, "-u", address, "--shared-memory", memory]
    count, seconds = requests(), cpu_seconds_with_children(server.pid)
    report = perf_analyzer(model, *options, window_ms=WINDOW_MS)
    seconds = cpu_seconds_with_children(server.pid) - seconds
    return Cost(float(report["p50 latency"]), seconds * 1e6 / (requests() - count))


def measure_native(socket: Path, model: str) -> float:
    result = run_client(BIN / "nnmux", "bench", model, "--seconds", "1", "--json", address=socket)
    if result.returncode != 0:
        raise RuntimeError(result.stderr)
    return float(json.loads(result.stdout)["p50_us"])


@contextmanager
def nnmux(folder: Path) -> Iterator[tuple[Server, Path]]:
    (folder / "models").mkdir(parents=True)
    for name, size in SIZES.items():
        model = onnx.parser.parse_model(_GRAPH.format(size=size))
        onnx.save(model, folder / "models" / f"{name}.onnx")
    listen = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0", "--allow-anonymous"]
    with remote_daemon(folder, "--models", folder / "models", *listen) as daemon:
        yield Server(daemon.process.pid, daemon.address, daemon.address_of("REST")), daemon.socket


Costs = dict[tuple[str, str, str], Cost]  # By model, transport and server.


def measure_all(servers: dict[str, Server], rounds: int) -> Costs:
    """The servers take turns, and each keeps its round with the lowest latency."""
    cases = [
        (model, transport, name)
        for model in SIZES
        for transport, (_, memory) in TRANSPORTS.items()
        for name in servers
        if name != "nnmux" or memory == "none"
    ]
    costs: Costs = {}
    for case in cases * rounds:
        cost = measure(servers[case[2]], case[0], case[1])
        costs[case] = min(cost, costs.get(case, cost))
    return costs


def print_tables(costs: Costs, native: dict[str, float], markdown: bool) -> None:
    names = ["nnmux", *BACKENDS]
    for title, field in (("Median latency", "latency_us"), ("Server CPU per request", "cpu_us")):
        rows = [["Input", "Transport", *names]]
        for model, transport in dict.fromkeys(case[:2] for case in costs):
            found = (costs.get((model, transport, name)) for name in names)
            cells = [f"{getattr(cost, field):,.0f}" if cost else "" for cost in found]
            rows.append([INPUTS[model], transport, *cells])
        print(f"\n{title} under perf_analyzer, in µs:\n")
        print_table(rows, markdown)

    rows = [["Input", "Triton's best", "Its latency", "nnmux, native", "Times faster"]]
    for model in SIZES:
        for name in BACKENDS:
            best, transport = min((costs[model, t, name].latency_us, t) for t in TRANSPORTS)
            figures = [f"{best:,.0f}", f"{native[model]:.1f}", f"{best / native[model]:.0f}"]
            rows.append([INPUTS[model], f"{name}: {transport}", *figures])
    print("\nThe native local path (nnmux bench) against Triton's best transport, in µs:\n")
    print_table(rows, markdown)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench triton", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--markdown", action="store_true", help="print the tables as Markdown")
    options = parser.parse_args()
    with warn_of_other_work(), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nnmux-")))
        ours, socket = stack.enter_context(nnmux(folder / "nnmux"))
        servers = {"nnmux": ours}
        for name, backend in BACKENDS.items():
            servers[name] = stack.enter_context(triton(folder / backend, backend, SIZES))
        for server in servers.values():
            check_answer(server)
        version = fetch(servers["Triton, C"], "")["version"]
        print(f"{describe_machine()}; Triton {version}, with its Python backend and with")
        print("bench/triton_backend.c, which does the least that a backend can", flush=True)
        costs = measure_all(servers, options.rounds)
        native = {model: measure_native(socket, model) for model in SIZES}
        print_tables(costs, native, options.markdown)


if __name__ == "__main__":
    main()
