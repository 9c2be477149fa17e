"""Failures end with status 1, and wrong usage with 2. Each says what was wrong, and where."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness.daemon import Daemon, run_program
from tests.harness.libnnmux import Array
from tests.harness.paths import BIN, SHAPES

MODEL = SHAPES / "shapes.onnx"
PICTURE = SHAPES / "circle.png"


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ("", "bench"),
        ("frobnicate", "frobnicate"),
        ("run", "MODEL"),
        ("run m.onnx --frobnicate", "--frobnicate"),
        ("run m.onnx --input", "--input"),
        ("run m.onnx --mean red", "--mean"),
        ("run m.onnx --scale 1/0", "--scale"),
        ("run m.onnx --top 0", "--top"),
        ("run m.onnx --priority urgent", "--priority"),
        ("run m.onnx --deadline 0", "--deadline"),
        ("bench m.onnx --work-ms nan", "--work-ms"),
        ("bench m.onnx --seconds -1", "--seconds"),
        ("bench m.onnx --seconds nan", "--seconds"),
        ("bench m.onnx --rate 0", "--rate"),
        ("status extra", "extra"),
    ],
)
def test_wrong_usage(tmp_path: Path, arguments: str, mention: str) -> None:
    assert_failed(run_program(tmp_path / "none", BIN / "nnmux", *arguments.split()), 2, mention)


@pytest.mark.parametrize("arguments", ["--help", "--version", "run --help"])
def test_help_needs_no_daemon(tmp_path: Path, arguments: str) -> None:
    assert "nnmux" in succeeded(run_program(tmp_path / "none", BIN / "nnmux", *arguments.split()))


def test_no_daemon(tmp_path: Path) -> None:
    assert_failed(run_program(tmp_path / "none", BIN / "nnmux", "status"), 1, tmp_path / "none")


def test_bad_models(daemon: Daemon, tmp_path: Path) -> None:
    path = tmp_path / "m.onnx"
    assert_failed(daemon.nnmux("bench", path), 1, path, "No such file")
    assert_failed(daemon.nnmux("bench", tmp_path), 1, tmp_path)
    assert_failed(daemon.nnmux("bench", "nameless"), 1, "nameless")
    for contents in (b"", b"not a model", MODEL.read_bytes()[:5000]):
        path.write_bytes(contents)
        assert_failed(daemon.nnmux("bench", path), 1, path.name)

    write_model(path, "g (float[1] x) => (float[1] y) { y = Relu(x) }", opset=999)
    assert_failed(daemon.nnmux("bench", path), 1, "999")

    model = onnx.load(MODEL)
    model.graph.node[2].op_type = "Frobnicate"
    onnx.save(model, path)
    assert_failed(daemon.nnmux("bench", path), 1, "Frobnicate", model.graph.node[2].name)

    succeeded(daemon.nnmux("run", MODEL, "--input", PICTURE))


def test_unknown_device(daemon: Daemon) -> None:
    assert_failed(daemon.nnmux("run", MODEL, "-i", PICTURE, "--device", "abacus"), 1, "abacus")


@pytest.mark.parametrize(
    ("array", "mentions"),
    [
        (np.zeros((1, 1, 32, 31), np.float32), ("[1,1,32,31]", "[1,1,32,32]")),
        (np.zeros((32, 32), np.float32), ("[32,32]", "[1,1,32,32]")),
        (np.zeros((1, 1, 32, 32)), ("float64", "float32")),
        (np.array(["text"]), ("x.npy", "<U4")),
    ],
)
def test_wrong_array(
    daemon: Daemon, tmp_path: Path, array: Array, mentions: tuple[str, ...]
) -> None:
    np.save(tmp_path / "x.npy", array)
    assert_failed(daemon.nnmux("run", MODEL, "-i", tmp_path / "x.npy"), 1, "picture", *mentions)


def test_wrong_inputs(daemon: Daemon, tmp_path: Path) -> None:
    def run(*options: str | Path, mention: str | Path) -> None:
        assert_failed(daemon.nnmux("run", MODEL, *options), 1, mention)

    run(mention="'picture' float32[1,1,32,32]")
    run("-i", f"photo={PICTURE}", mention="no input is named 'photo'")
    run("-i", PICTURE, "-i", PICTURE, mention="no input is left")
    run("-i", f"picture={PICTURE}", "--fill", "picture=0", mention="twice")
    run("-i", tmp_path / "none.npy", mention=tmp_path / "none.npy")
    run("-i", SHAPES / "labels.txt", mention="expected a .npy file")
    run("-i", PICTURE, "--dim", "batch=2", mention="no dimension is named 'batch'")
    (tmp_path / "cut.png").write_bytes(PICTURE.read_bytes()[:200])
    run("-i", tmp_path / "cut.png", mention="cut short")


def test_wrong_labels_and_output_folder(daemon: Daemon, tmp_path: Path) -> None:
    file = tmp_path / "labels.txt"
    file.write_text("one\ntwo\nthree\n")
    run = ("run", MODEL, "--input", PICTURE)
    assert_failed(daemon.nnmux(*run, "--labels", file), 1, file, "3 labels", "4 classes")
    assert_failed(daemon.nnmux(*run, "--output-dir", file), 1, file)


@pytest.mark.parametrize("command", ["bench", "explain"])
def test_made_up_inputs_that_do_not_suit(daemon: Daemon, tmp_path: Path, command: str) -> None:
    graph = "g (float[N] x) => (float[1] y) { i = Constant<value_ints=[5]>() y = Gather(x, i) }"
    model = write_model(tmp_path / "m.onnx", graph)
    assert_failed(daemon.nnmux(command, model), 1, "Gather", "'x' float32[1]", "--shape")
