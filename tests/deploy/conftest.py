from pathlib import Path

import pytest

from tests.e2e.support import write_model


@pytest.fixture
def models(tmp_path: Path) -> Path:
    folder = tmp_path / "models"
    folder.mkdir()
    write_model(folder / "negate.onnx", "g (float[1] x) => (float[1] y) { y = Neg(x) }")
    return folder
