"""The Open Inference Protocol's stock programs, where './run test' installs them."""

import csv
import os
import subprocess
import tempfile
from pathlib import Path

from tests.harness.daemon import COMMAND_SECONDS
from tests.harness.paths import CACHE

GRPCURL = CACHE / "stock-clients" / "grpcurl" / "bin" / "grpcurl"
_WHEELS = CACHE / "stock-clients" / "perf_analyzer"
PERF_ANALYZER = _WHEELS / "bin" / "perf_analyzer"


def perf_analyzer(model: str, *options: str, window_ms: int) -> dict[str, str]:
    """Measures three windows, however unsteady, and returns the row of its report."""
    libraries = {"LD_LIBRARY_PATH": str(_WHEELS / "nvidia" / "cuda_runtime" / "lib")}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.csv"
        windows = ["--measurement-interval", str(window_ms), "--stability-percentage", "1e9"]
        result = subprocess.run(
            [str(PERF_ANALYZER), "-m", model, "-f", str(report), *windows, *options],
            env=os.environ | libraries,
            capture_output=True,
            text=True,
            timeout=COMMAND_SECONDS,
        )
        if result.returncode != 0 or not report.exists():
            raise RuntimeError(f"perf_analyzer failed: {result.stdout}{result.stderr}")
        return next(csv.DictReader(report.read_text().splitlines()))
