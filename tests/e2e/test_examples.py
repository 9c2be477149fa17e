import pytest

from tests.e2e.support import succeeded
from tests.harness.daemon import Daemon, run_program
from tests.harness.paths import BIN, ROOT, SHAPES


@pytest.mark.parametrize(("name", "shape"), [("classify_c", "circle"), ("classify_cc", "square")])
def test_example(daemon: Daemon, name: str, shape: str) -> None:
    result = run_program(daemon.address, BIN.parent / "examples" / name, SHAPES / "shapes.onnx")
    assert succeeded(result).split()[0] == shape


def test_demo() -> None:
    result = run_program("", ROOT / "examples" / "demo.sh")
    assert result.returncode == 0, result.stderr
    assert "  triangle\n" in result.stdout
    assert result.stdout.count("runs on cpu") == 2
