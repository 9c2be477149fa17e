from pathlib import Path

import pytest

from tests.e2e.conftest import daemon  # noqa: F401
from tests.e2e.support import write_model
from tests.harness.paths import BIN, ROOT

# With the ports that the examples take their models to have.
CLASSIFIER = """g (float[1,3,224,224] images) => (float[1,1000] scores)
    <int64[2] row = {1, -1}, int64[2] from = {0, 0}, int64[2] to = {1, 1000}, float one = {1}> {
  flat = Reshape(images, row) first = Slice(flat, from, to) scores = Add(first, one) }"""
LISTENER = """g (float[1,N] input, float[2,B,128] state, int64 sr) => (float[1,1] output,
    float[2,B,128] stateN) <float one = {1}> {
  stateN = Add(state, one) output = ReduceMean(input) }"""


@pytest.fixture
def checkout(tmp_path: Path) -> Path:
    """Stands for a built clone, into which a user has put models of their own."""
    for name in ("client", "examples", "proto"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BIN.parent)
    for name in ("classifier", "detector", "indexer", "model"):
        write_model(tmp_path / f"{name}.onnx", CLASSIFIER)
    write_model(tmp_path / "listener.onnx", LISTENER)
    return tmp_path
