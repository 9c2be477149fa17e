"""The backend `snpe`, on its simulated runtime. tests/snpe and tests/vm have its dma-bufs."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array
from tests.harness.paths import BIN
from tests.vendors.common.simulation import Simulation, simulated_daemon
from tests.vendors.snpe.conformance import wrap

Board = tuple[Daemon, Simulation]

NEGATE = "g (float[N, H, 3] x) => (float[N, H, 3] y) { y = Neg(x) }"
THREE = """g (float[N, 3] x) => (float[N, 3] a, float[N, 3] b, float[N, 3] c)
    { a = Neg(x) b = Relu(x) c = Add(x, x) }"""
TF8 = {"encoding": "tf8", "scale": "0.5", "zero": "100"}
X = np.array([[[-2, 0.5, 30]]], np.float32)


def dlc(folder: Path, graph: str = NEGATE, name: str = "m", **settings: str) -> Path:
    """A file that no init cache has seen."""
    path = write_model(folder / f"{name}.onnx", graph)
    wrapped = wrap(path, (), unique=uuid.uuid4().hex, **settings)
    path.unlink()
    return wrapped


def infer(daemon: Daemon, model: Path | str, x: Array = X) -> list[Array]:
    with libnnmux.load(daemon.address, model) as loaded:
        return list(loaded.infer({"x": x}))


def assert_negates(daemon: Daemon, model: Path | str, x: Array = X) -> None:
    np.testing.assert_array_equal(infer(daemon, model, x)[0], -x, strict=True)


def last(simulation: Simulation, event: str) -> dict[str, str]:
    return simulation.events(event)[-1].fields


def doctor(daemon: Daemon) -> str:
    return daemon.nnmux("doctor", "--json").stdout


@pytest.fixture(scope="module")
def board() -> Iterator[Board]:
    with simulated_daemon("snpe") as running:
        yield running


@contextmanager
def named(folder: Path, config: str = "", **tables: str) -> Iterator[Board]:
    """Serves the models in `folder`, each with its table [snpe]."""
    for name, table in tables.items():
        (folder / f"{name}.toml").write_text(f"[snpe]\n{table}")
    with simulated_daemon("snpe", "--models", folder, config=config) as running:
        yield running


@pytest.mark.parametrize(
    "stored", [{}, TF8, {"encoding": "float16"}, {**TF8, "encoding": "tf16"}], ids=str
)
def test_ports_are_float_by_default(board: Board, tmp_path: Path, stored: dict[str, str]) -> None:
    assert_negates(board[0], dlc(tmp_path, **stored))


@pytest.mark.parametrize("element", ["int32", "int64", "uint8", "int8", "uint16", "bool"])
def test_other_types_are_kept(board: Board, tmp_path: Path, element: str) -> None:
    path = dlc(tmp_path, f"g ({element}[2, 3] x) => ({element}[3, 2] y) {{ y = Transpose(x) }}")
    x = np.arange(6).reshape(2, 3).astype(element)
    np.testing.assert_array_equal(infer(board[0], path, x)[0], x.T, strict=True)


def test_native_ports_keep_their_range_on_every_runtime(tmp_path: Path) -> None:
    native = "input_encoding = 'native'\noutput_encoding = 'native'\n"
    dlc(tmp_path, name="dsp", **TF8)
    dlc(tmp_path, name="cpu", **TF8)
    dlc(tmp_path, name="wide", **{**TF8, "encoding": "tf16"})
    dlc(tmp_path, name="half", encoding="float16")
    tables = {"dsp": native, "cpu": native + "runtimes = ['cpu']", "wide": native, "half": native}
    with named(tmp_path, **tables) as (daemon, _):
        for name, element in (("dsp", np.uint8), ("cpu", np.uint8), ("wide", np.uint16)):
            (y,) = infer(daemon, name, np.array([[[96, 101, 160]]], element))
            np.testing.assert_array_equal(y, np.array([[[104, 99, 40]]], element), strict=True)
        assert_negates(daemon, "half", X.astype(np.float16))
        shown = json.loads(succeeded(daemon.nnmux("model", "show", "cpu", "--json")))
        assert shown["properties"] == {
            "runtimes": "cpu",
            "profile": "balanced",
            "init_cache": "off",
        }


def test_runtimes_are_tried_in_order_and_missing_ones_left_out(
    board: Board, tmp_path: Path
) -> None:
    daemon, simulation = board
    assert_negates(daemon, dlc(tmp_path))
    assert last(simulation, "build") == {
        "order": "2,1,0",
        "runtime": "dsp",
        "options": "unsignedPD:ON",
    }
    assert_negates(daemon, dlc(tmp_path, runtimes="cpu"))
    assert last(simulation, "build")["runtime"] == "cpu"
    with simulation.fault("runtime.dsp", "fail 1"):
        assert_negates(daemon, dlc(tmp_path))
    assert last(simulation, "build")["order"] == "1,0"
    succeeded(daemon.nnmux("explain", dlc(tmp_path), "--device", "snpe:fp16"))
    assert last(simulation, "build")["order"] == "2,3,0"


def test_each_shape_is_built_once_and_outputs_keep_their_order(
    board: Board, tmp_path: Path
) -> None:
    daemon, simulation = board
    with libnnmux.load(daemon.address, dlc(tmp_path, THREE)) as model:
        before = len(simulation.events("build"))
        for count in (1, 5, 2, 5, 1):
            x = np.linspace(-1, 1, 3 * count, dtype=np.float32).reshape(count, 3)
            np.testing.assert_array_equal(model.infer({"x": x}), [-x, np.maximum(x, 0), 2 * x])
        assert len(simulation.events("build")) - before == 2
    with pytest.raises(libnnmux.Error, match="'x'"):
        infer(daemon, dlc(tmp_path), np.ones((1, 2, 3), np.float32))


def test_a_models_settings_choose_its_shapes_outputs_profile_and_time(tmp_path: Path) -> None:
    for name in ("free", "fixed", "wrong"):
        dlc(tmp_path, name=name)
    dlc(tmp_path, THREE, "some")
    dlc(tmp_path, name="slow", run_ms="50")
    with named(
        tmp_path,
        free="resizable = 'all'\nprofile = 'burst'",
        fixed="resizable = 'none'",
        some="outputs = ['c', 'a']",
        slow="timeout_ms = 10",
        wrong="profile = 'fast'",
    ) as (daemon, simulation):
        assert_negates(daemon, "free", np.ones((2, 7, 3), np.float32))
        assert last(simulation, "execute")["profile"] == "5"
        succeeded(daemon.nnmux("model", "set", "free", "profile=power_saver"))
        assert_negates(daemon, "free")
        assert last(simulation, "execute")["profile"] == "2"
        assert_failed(daemon.nnmux("model", "set", "free", "runtimes=cpu"), 1, "only profile")
        np.testing.assert_array_equal(infer(daemon, "some", X[0]), [2 * X[0], -X[0]])
        for name, shape, complaint in (
            ("free", (1, 1, 4), "does not take these input shapes"),
            ("fixed", (2, 1, 3), "'x'"),
            ("slow", X.shape, "timeout_ms"),
            ("wrong", X.shape, "expected one of balanced"),
        ):
            with pytest.raises(libnnmux.Error, match=complaint):
                infer(daemon, name, np.ones(shape, np.float32))


def test_the_dsp_prepares_each_shape_once_across_restarts(tmp_path: Path) -> None:
    path = dlc(tmp_path)
    prepared = []
    for settings in ("", "", "settings.init_cache = 'false'"):
        with simulated_daemon("snpe", config=settings) as (daemon, simulation):
            assert_negates(daemon, path, np.ones((4, 1, 3), np.float32))
            prepared.append([event.fields["shapes"] for event in simulation.events("prepare")])
    assert prepared == [["[1,1,3]", "[4,1,3]"], [], ["[1,1,3]", "[1,1,3]", "[4,1,3]"]]


def test_a_cache_that_snpe_makes_again_is_saved_again(board, tmp_path):
    daemon, simulation = board
    path = dlc(tmp_path)
    assert_negates(daemon, path)
    before = len(simulation.events("prepare"))
    with simulation.fault("firmware", "fail 2"):
        for _ in range(2):
            simulation.assert_released()
            assert_negates(daemon, path)
    assert len(simulation.events("prepare")) - before == 1


def test_a_file_serves_beside_an_onnx_one_only_with_its_order_and_layout(tmp_path):
    def negate(shape):
        return f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Neg(x) }}"

    def two(inputs, outputs):
        ports = [", ".join(f"float[2] {name}" for name in side) for side in (inputs, outputs)]
        return f"g ({ports[0]}) => ({ports[1]}) {{ a = Sub(x, y) b = Add(x, y) }}"

    cases = {  # The .dlc, the .onnx, and the complaint.
        "same": (negate("1, 3, 4, 5"), negate("N, 3, H, W"), None),
        "nhwc": (negate("1, 4, 5, 3"), negate("N, 3, H, W"), "'x' has its channels on another"),
        "inputs": (two("yx", "ab"), two("xy", "ab"), "'y' is its input 0, but input 1"),
        "outputs": (two("xy", "ba"), two("xy", "ab"), "'b' is its output 0, but output 1"),
        "ordered": (two("yx", "ba"), two("xy", "ab"), None),
        "mistyped": (two("xy", "ab"), two("xy", "ab"), "setting inputs has 'z'"),
    }
    for name, (vendors, portable, _) in cases.items():
        dlc(tmp_path, vendors, name)
        write_model(tmp_path / f"{name}.onnx", portable)
    ordered = "inputs = ['x', 'y']\noutputs = ['a', 'b']"
    with named(tmp_path, ordered=ordered, mistyped="inputs = ['z']") as (daemon, _):
        for name, (_, _, complaint) in cases.items():
            with libnnmux.load(daemon.address, name) as model:
                if name not in ("same", "nhwc"):
                    x = np.array([3, 5], np.float32)
                    np.testing.assert_array_equal(model.infer({"x": x, "y": 2 * x}), [-x, 3 * x])
            shown = json.loads(succeeded(daemon.nnmux("model", "show", name, "--json")))
            assert shown["file"] == f"{name}.{'onnx' if complaint else 'dlc'}"
            assert complaint in shown["error"] if complaint else shown["error"] is None
        with pytest.raises(libnnmux.Error, match="channels on another"):
            libnnmux.load(daemon.address, "nhwc", device="snpe").__enter__()


def test_a_cache_that_cannot_be_saved_or_used_costs_only_time(board: Board, tmp_path: Path) -> None:
    daemon, simulation = board
    path = dlc(tmp_path)
    with simulation.fault("Snpe_DlContainer_Save", "fail 309"):
        assert_negates(daemon, path)
    simulation.assert_released()
    assert_negates(daemon, path)
    simulation.assert_released()
    with simulation.fault("Snpe_SNPEBuilder_Build", "once fail 1503"):
        assert_negates(daemon, path)


@pytest.mark.parametrize(
    ("point", "code", "complaint"),
    [
        ("Snpe_DlContainer_OpenBuffer", 311, "the file is damaged"),
        ("Snpe_SNPEBuilder_Build", 2008, "different versions"),
        ("Snpe_SNPEBuilder_Build", 12345, "error 12345: injected"),
        ("Snpe_SNPE_GetInputTensorNames", 15, "out of memory"),
        ("Snpe_SNPE_GetInputOutputBufferAttributes", 204, "tensor 'x'"),
        ("Snpe_Util_CreateUserBuffer", 241, "Snpe_Util_CreateUserBuffer failed"),
        ("Snpe_SNPE_ExecuteUserBuffers", 908, "the DSP does not answer"),
        ("Snpe_IUserBuffer_GetOutputSize", 4, "has 16 bytes, expected the 12"),
        ("Snpe_IUserBuffer_GetOutputSize", -4, "has 8 bytes, expected the 12"),
        ("Snpe_SNPEBuilder_Build", 1400, "the AIP runtime does not support"),
    ],
)
def test_errors_are_translated_and_nothing_leaks(
    board: Board, tmp_path: Path, point: str, code: int, complaint: str
) -> None:
    daemon, simulation = board
    path = dlc(tmp_path)
    with simulation.fault(point, f"fail {code}"), pytest.raises(libnnmux.Error, match=complaint):
        infer(daemon, path)
    assert_negates(daemon, path)
    simulation.assert_released()


def test_a_file_of_snpe_1_says_to_convert_it(board: Board, tmp_path: Path) -> None:
    assert_failed(board[0].nnmux("explain", dlc(tmp_path, format="1")), 1, "1.x", "2.40.0")


def test_a_crash_costs_one_run(board: Board, tmp_path: Path) -> None:
    daemon, simulation = board
    with libnnmux.load(daemon.address, dlc(tmp_path)) as model:
        with simulation.fault("job", "once crash"), pytest.raises(libnnmux.Error, match="snpe"):
            model.infer({"x": X})
        np.testing.assert_array_equal(model.infer({"x": X})[0], -X)


def test_stored_packages_reach_the_runtime(tmp_path: Path) -> None:
    ops = tmp_path / "ops"
    ops.mkdir(0o755)
    package = shutil.copytree(BIN.parent / "examples/ops/udo/channels", tmp_path / "channels")
    for file in (package, *package.iterdir()):
        file.chmod(0o755)
    broken = tmp_path / "libBrokenReg.so"
    broken.write_text("no library")
    broken.chmod(0o644)
    path = dlc(tmp_path, udo="Channels")
    with simulated_daemon("snpe", "--ops", ops) as (daemon, simulation):
        succeeded(daemon.nnmux("op", "add", broken, "--for", "snpe"))
        assert_failed(daemon.nnmux("explain", path), 1, "op add --for snpe", "BrokenReg")
        succeeded(daemon.nnmux("op", "add", package, "--for", "snpe"))
        assert_negates(daemon, path)
        added = last(simulation, "package")
        assert {str(Path(added["path"]).parent), "/dsp"} <= set(added["dsp_path"].split(";"))
        # The same libraries may come with a second package, but not others of their names.
        succeeded(daemon.nnmux("op", "add", package, "--for", "snpe", "--name", "same"))
        with (package / "libUdoChannelsImplCpu.so").open("ab") as file:
            file.write(b"changed")
        succeeded(daemon.nnmux("op", "add", package, "--for", "snpe", "--name", "variant"))
        result = daemon.nnmux("explain", dlc(tmp_path, udo="Absent"))
        assert_failed(result, 1, "has a different 'libUdoChannelsImplCpu.so'")
        assert "'same'" not in result.stderr


def test_an_old_version_runs_with_less(tmp_path: Path) -> None:
    dlc(tmp_path)
    flags = dlc(tmp_path, "g (bool[2] x) => (bool[2] y) { y = Not(x) }", ".flags")
    settings = "settings = { library = 'libSNPE-2.5.so', unsigned_pd = 'false' }"
    with named(tmp_path, settings) as (daemon, simulation):
        assert_negates(daemon, "m")
        assert last(simulation, "check")["option"] == "0"
        assert last(simulation, "build")["options"] == "unsignedPD:OFF"
        assert_failed(daemon.nnmux("model", "set", "m", "profile=burst"), 1, "at loading")
        assert_failed(daemon.nnmux("explain", flags), 1, "no user buffers of bool")
        assert "cannot map dma-bufs" in doctor(daemon)


def test_doctor_gives_the_library_its_version_and_the_caveat(board: Board) -> None:
    report = doctor(board[0])
    for words in ("snpe/libSNPE.so", "2.40.0", "dsp, gpu, cpu", "not yet run on hardware"):
        assert words in report


@pytest.mark.parametrize(
    ("settings", "point", "complaint"),
    [
        ("settings.runtimes = 'aip'", "none", "none of the runtimes aip"),
        ("settings.library = 'libm.so.6'", "none", "has no C API"),
        ("", "Snpe_DlVersion_GetMajor", "expected 2.x"),
    ],
)
def test_doctor_says_why_a_library_cannot_be_used(
    settings: str, point: str, complaint: str
) -> None:
    with (
        simulated_daemon("snpe", config=settings) as (daemon, simulation),
        simulation.fault(point, "fail 3"),
    ):
        assert complaint in doctor(daemon)


def test_doctor_lists_the_folders_searched_and_the_loaders_error(tmp_path: Path) -> None:
    (tmp_path / "libSNPE.so").write_text("no library")
    (tmp_path / "nnmux.toml").write_text(f"[backends.snpe]\nlibrary_path = ['{tmp_path}']")
    with private_daemon("--config", tmp_path / "nnmux.toml") as daemon:
        report = json.dumps(json.loads(doctor(daemon)))
    assert f"{tmp_path}/libSNPE.so: file too short" in report
    assert f"searched {tmp_path}" in report
