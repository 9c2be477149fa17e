"""Compares the OpenCL backend with CLBlast, and with PyTorch in fp32 at batch 1.

PyTorch runs eagerly, on CUDA or Intel's XPU if it has either and else on the CPU, with TF32 off.
Both sides of a whole model are timed from input in host memory to output in host memory.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import timm
import torch

from bench.export.export_models import export
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.paths import BIN

# timm's names. The weights are random, which takes as long as trained ones.
MODELS = ["mobilenetv3_small_100", "efficientnet_b0", "resnet18", "resnet50"]
SHAPE = (1, 3, 224, 224)
WARM_UP_CALLS = 5


def pytorch_device() -> str:
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_tf32 = False
    return "cuda" if torch.cuda.is_available() else "xpu" if torch.xpu.is_available() else "cpu"


def pytorch_milliseconds(module: torch.nn.Module, device: str, seconds: float) -> float:
    module, picture = module.eval().to(device), torch.rand(SHAPE)
    times: list[float] = []
    with torch.inference_mode():
        while sum(times[WARM_UP_CALLS:]) < seconds:
            start = time.perf_counter()
            module(picture.to(device)).cpu()
            times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[WARM_UP_CALLS:])


def nnmux_milliseconds(daemon: Daemon, path: Path, seconds: float) -> float:
    result = daemon.nnmux("bench", path, "--device", "opencl", "--seconds", str(seconds), "--json")
    if result.returncode != 0:
        raise SystemExit(result.stderr)
    return float(json.loads(result.stdout)["p50_us"]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench gpu", description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="names that timm knows")
    parser.add_argument("--seconds", type=float, default=3, help="for each model and runtime")
    arguments = parser.parse_args()
    device = pytorch_device()
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{name}.onnx" for name in arguments.models]
        print(f"| Model | nnmux, ms | PyTorch on {device}, ms | Speed-up |\n|" + " --- |" * 4)
        with private_daemon() as daemon:
            for name, path in zip(arguments.models, paths, strict=True):
                module = timm.create_model(name, exportable=True)
                export(module, SHAPE, path)
                ours = nnmux_milliseconds(daemon, path, arguments.seconds)
                theirs = pytorch_milliseconds(module, device, arguments.seconds)
                print(f"| {name} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f} |", flush=True)
        print(flush=True)
        subprocess.run([BIN / "opencl_products", *paths], check=True)


if __name__ == "__main__":
    main()
