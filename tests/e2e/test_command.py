"""The nnmux command, as people and scripts use it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.e2e.support import succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array
from tests.harness.paths import SHAPES

MODEL = SHAPES / "shapes.onnx"
SUBTRACT = "g (float[N,2] a, float[N,2] b) => (float[N,2] c) { c = Sub(a, b) }"


def echo(daemon: Daemon, folder: Path, port: str, *options: str | Path) -> Array:
    """What a model with one input, of type `port`, is given."""
    model = write_model(folder / "echo.onnx", f"g ({port} x) => ({port} y) {{ y = Identity(x) }}")
    succeeded(daemon.nnmux("run", model, *options, "--output-dir", folder / "new" / "folder"))
    return np.asarray(np.load(folder / "new" / "folder" / "0.npy"))


BLOCK = np.arange(24).reshape(2, 3, 4) - 5


@pytest.mark.parametrize(
    ("port", "array", "version"),
    [
        ("float[2,3,4]", BLOCK.astype("<f4"), (1, 0)),
        ("float[2,3,4]", BLOCK.astype(">f4"), (2, 0)),
        ("double[2,3,4]", np.asfortranarray(BLOCK.astype(">f8")), (3, 0)),
        ("float16[4,3,2]", BLOCK.astype("f2").T, (1, 0)),
        ("int64", np.array(-(2**62) - 1), (1, 0)),
        ("bool[2,3,4]", BLOCK > 0, (1, 0)),
        ("uint8[N,3]", np.zeros((0, 3), "u1"), (1, 0)),
    ],
)
def test_npy_files(
    daemon: Daemon, tmp_path: Path, port: str, array: Array, version: tuple[int, int]
) -> None:
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    given = echo(daemon, tmp_path, port, "--input", tmp_path / "x.npy")
    np.testing.assert_array_equal(given, array.astype(array.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize(
    ("kind", "mode", "settings"),
    [
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        *(("BMP", mode, {}) for mode in ("RGB", "L", "P", "1")),
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
    ],
)
def test_pictures_are_what_pillow_sees(
    daemon: Daemon, tmp_path: Path, kind: str, mode: str, settings: dict[str, bool]
) -> None:
    y, x = np.mgrid[:21, :35]
    path = tmp_path / "no extension"
    original = Image.fromarray(np.dstack([7 * x, 12 * y, 4 * (x + y)]).astype(np.uint8))
    original.convert(mode).save(path, kind, **settings)
    expected = np.asarray(Image.open(path).convert("RGB")).transpose(2, 0, 1)[None]
    given = echo(daemon, tmp_path, "float[N,3,H,W]", "--input", path, "--scale", "1")
    np.testing.assert_allclose(given, expected, atol=4 if kind == "JPEG" else 0)


def test_picture_is_resized_and_normalised(daemon: Daemon, tmp_path: Path) -> None:
    picture = Image.fromarray(np.random.default_rng(1).integers(0, 256, (5, 7, 3), np.uint8))
    picture.save(tmp_path / "x.png")
    options = ("--shape", "1x11x16x3", "--mean", "1,2,3", "--scale", "1/2,1,2")
    given = echo(daemon, tmp_path, "float[1,H,W,3]", "--input", tmp_path / "x.png", *options)
    # Pillow's filter is the plain bilinear one when it enlarges.
    enlarged = np.asarray(picture.resize((16, 11), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(given[0] / [0.5, 1, 2] + [1, 2, 3], enlarged, atol=1)


def test_inputs_by_name_and_in_order(daemon: Daemon, tmp_path: Path) -> None:
    model = write_model(tmp_path / "m.onnx", SUBTRACT)
    a, b = tmp_path / "lr=0.1.npy", tmp_path / "b.npy"
    np.save(a, np.array([[5, 7]], np.float32))
    np.save(b, np.array([[1, 1]], np.float32))
    for options in (
        ("--input", a, "--input", b),
        ("--input", f"b={b}", "--input", f"a={a}"),
        ("--input", b, "--input", f"a={a}"),
        ("--fill", "b=1", "--input", a),
    ):
        output = succeeded(daemon.nnmux("run", *options, model))
        assert output.split() == ["0", "c", "float32[1,2]", "4", "6"]


@pytest.mark.parametrize("shape", ["circle", "square", "triangle", "cross"])
def test_top_classes(daemon: Daemon, shape: str) -> None:
    options = ("--input", SHAPES / f"{shape}.png", "--labels", SHAPES / "labels.txt")
    lines = succeeded(daemon.nnmux("run", MODEL, *options, "--top", "2")).splitlines()
    assert len(lines) == 2
    number, score, label = lines[0].split()
    assert label == shape == (SHAPES / "labels.txt").read_text().split()[int(number)]
    assert float(score) > 0.5


def test_named_model(tmp_path: Path) -> None:
    shutil.copy(MODEL, tmp_path)
    with private_daemon("--models", tmp_path) as daemon:
        assert "scores" in succeeded(daemon.nnmux("run", "shapes", "-i", SHAPES / "cross.png"))
        assert "named models: shapes" in succeeded(daemon.nnmux("status"))


def test_bench_makes_up_inputs(daemon: Daemon, tmp_path: Path) -> None:
    model = write_model(tmp_path / "m.onnx", SUBTRACT)
    report = json.loads(
        succeeded(daemon.nnmux("bench", model, "--dim", "N=9", "--seconds", "0.1", "--json"))
    )
    assert report["inputs"] == {"a": [9, 2], "b": [9, 2]}
    assert 0 < report["p50_us"] <= report["p99_us"] <= report["max_us"]
    assert report["per_second"] == pytest.approx(report["runs"] / report["seconds"])


def test_bench_keeps_to_its_rate(daemon: Daemon) -> None:
    options = ("--rate", "20", "--seconds", "0.5", "--json")
    report = json.loads(succeeded(daemon.nnmux("bench", MODEL, *options)))
    assert 1 <= report["runs"] <= 11
    assert report["seconds"] >= 0.5


@pytest.mark.parametrize("priority", ["realtime", "normal", "background"])
def test_bench_tells_where_the_time_went(daemon: Daemon, tmp_path: Path, priority: str) -> None:
    file = tmp_path / "latencies.txt"
    options = ("--priority", priority, "--rate", "5", "--seconds", "0.5", "--work-ms", "1")
    output = daemon.nnmux("bench", MODEL, *options, "--latencies", file, "--json")
    report = json.loads(succeeded(output))
    latencies = np.loadtxt(file, ndmin=1)
    assert len(latencies) == report["runs"]
    assert latencies.max() == pytest.approx(report["max_us"], abs=0.001)
    assert report["p999_us"] == report["max_us"]
    parts = [report[f"{part}_us"] for part in ("queue", "compute", "overhead")]
    assert min(parts) >= 0
    assert 0 < sum(parts) <= latencies.mean() + 0.001
    assert report["device_us"] >= report["compute_us"]


def test_bench_does_its_own_work_between_calls(daemon: Daemon) -> None:
    options = ("--work-ms", "50", "--seconds", "0.2", "--json")
    assert json.loads(succeeded(daemon.nnmux("bench", MODEL, *options)))["runs"] <= 4


def test_missed_deadlines_fail_run_and_are_counted_by_bench(daemon: Daemon) -> None:
    options = (MODEL, "--input", SHAPES / "circle.png", "--deadline", "0.000001")
    assert "deadline passed" in daemon.nnmux("run", *options).stderr
    report = json.loads(succeeded(daemon.nnmux("bench", *options, "--seconds", "0.05", "--json")))
    assert report["misses"] == report["runs"]


def test_bench_is_told_when_its_stream_cannot_fit(daemon: Daemon) -> None:
    result = daemon.nnmux("bench", MODEL, "--priority", "realtime", "--rate", "1e7")
    assert result.returncode == 1
    assert "the stream does not fit" in result.stderr


def test_bench_with_outputs_sized_by_the_data(daemon: Daemon, tmp_path: Path) -> None:
    model = write_model(tmp_path / "m.onnx", "g (float[50] x) => (int64[1,K] y) { y = NonZero(x) }")
    for fill in ("x=0", "x=1"):
        assert "p99" in succeeded(daemon.nnmux("bench", model, "--fill", fill, "--seconds", "0.01"))


def test_explain(daemon: Daemon) -> None:
    plan = json.loads(succeeded(daemon.nnmux("explain", MODEL, "--json")))
    assert sum(step["us"] for step in plan["steps"]) > 0
    text = succeeded(daemon.nnmux("explain", MODEL))
    assert "float32[1,1,32,32]" in text
    assert all(step["name"] in text for step in plan["steps"])
    assert "conv1" in text


def test_status_shows_a_shared_model(daemon: Daemon) -> None:
    with libnnmux.load(daemon.address, MODEL), libnnmux.load(daemon.address, MODEL):
        status = json.loads(succeeded(daemon.nnmux("status", "--json")))
        assert status["pid"] == daemon.pid
        assert [model["clients"] for model in status["models"]] == [2]
        assert succeeded(daemon.nnmux("status")).count("shapes.onnx") == 1


def test_text_reaches_the_terminal_escaped(daemon: Daemon, tmp_path: Path) -> None:
    name = "\x1b[2J\u009b\x07é"
    graph = f'g (float[1] "i{name}") => (float[1] "{name}") {{ "{name}" = Relu("i{name}") }}'
    model = write_model(tmp_path / f"{name}.onnx", graph)
    (tmp_path / "labels").write_text(name)
    with libnnmux.load(daemon.address, model):
        for arguments in (
            ("run", model),
            ("run", model, "--fill", "1"),
            ("run", model, "--fill", "1", "--labels", tmp_path / "labels"),
            ("bench", model, "--seconds", "0.01"),
            ("explain", model),
            ("status",),
            (name,),
        ):
            result = daemon.nnmux(*arguments)
            assert "\\x1b[2J\\xc2\\x9b\\x07é" in result.stdout + result.stderr, arguments
