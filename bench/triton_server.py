"""NVIDIA's Triton server, from the nvidia-pytriton wheel, with models that answer 16 bytes."""

import os
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.daemon import START_AND_STOP_SECONDS
from tests.harness.paths import ROOT

VENV = ROOT / "build" / "triton-venv"
LEAST_BACKEND = ROOT / "build" / "bench" / "libtriton_least.so"

_CONFIG = """
backend: "{backend}"
input {{ name: "x", data_type: TYPE_UINT8, dims: {size} }}
output {{ name: "y", data_type: TYPE_UINT8, dims: 16 }}
instance_group {{ kind: KIND_CPU }}
"""

_PYTHON_MODEL = """
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        inputs = (pb.get_input_tensor_by_name(each, "x").as_numpy() for each in requests)
        return [pb.InferenceResponse([pb.Tensor("y", x[:16])]) for x in inputs]
"""


@dataclass(frozen=True)
class Server:
    pid: int
    grpc: str
    http: str


def _free_ports() -> list[int]:
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        return [one.getsockname()[1], two.getsockname()[1]]


def _is_ready(address: str) -> bool:
    try:
        with urllib.request.urlopen(f"http://{address}/v2/health/ready"):
            return True
    except OSError:
        return False


@contextmanager
def triton(folder: Path, backend: str, sizes: Mapping[str, int]) -> Iterator[Server]:
    """`backend` is "python" or "least". There is a model for each name and size of input."""
    packages = next(VENV.glob("lib/python*/site-packages"))
    home = packages / "pytriton" / "tritonserver"
    python = packages.parent.name.removeprefix("python")
    backends = folder / "backends"
    for name, files in {
        "least": [LEAST_BACKEND],
        "python": [*home.glob("backends/python/*"), *home.glob(f"python_backend_stubs/{python}/*")],
    }.items():
        (backends / name).mkdir(parents=True)
        for file in files:
            (backends / name / file.name).symlink_to(file)
    for name, size in sizes.items():
        model = folder / "models" / name
        (model / "1").mkdir(parents=True)
        (model / "config.pbtxt").write_text(_CONFIG.format(backend=backend, size=size))
        (model / "1" / "model.py").write_text(_PYTHON_MODEL)

    grpc, http = _free_ports()
    command = [
        str(home / "bin" / "tritonserver"),
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={backends}",
        *("--grpc-address=127.0.0.1", f"--grpc-port={grpc}"),
        *("--http-address=127.0.0.1", f"--http-port={http}"),
        "--allow-metrics=false",
    ]
    # The Python backend finds its packages by the first python on the path.
    paths = {"PATH": f"{VENV / 'bin'}:{os.environ['PATH']}"}
    paths["LD_LIBRARY_PATH"] = str(packages / "nvidia_pytriton.libs")
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | paths)
    try:
        server = Server(process.pid, f"127.0.0.1:{grpc}", f"127.0.0.1:{http}")
        deadline = time.monotonic() + START_AND_STOP_SECONDS
        while not _is_ready(server.http):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Triton did not start:\n{(folder / 'log').read_text()}")
            time.sleep(0.1)
        yield server
    finally:
        process.terminate()  # Not SIGKILL, which would leave its files in /dev/shm.
        process.wait()
