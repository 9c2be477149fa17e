"""A named model with a file for each device, on the simulated RKNN runtime."""

import json

import numpy as np
import pytest

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import private_daemon
from tests.harness.npu_load import write_adder
from tests.vendors.common.simulation import simulated_daemon

X = np.float32([[1, 2, 3, 4]])


@pytest.fixture
def folder(tmp_path):
    """The two files of "m" differ, to show which has run: this adds 1, and that negates."""
    write_adder(tmp_path, "m", 1, run_ms=0)
    write_model(tmp_path / "m.onnx", "g (float[1,4] x) => (float[1,4] y) { y = Neg(x) }")
    return tmp_path


def answer(daemon, model, device="auto"):
    with libnnmux.load(daemon.address, model, device) as loaded:
        return loaded.infer({"x": X})[0].tolist()


def show(daemon, name="m"):
    return json.loads(succeeded(daemon.nnmux("model", "show", name, "--json")))


def test_a_board_with_the_npu_serves_its_file_and_the_other_on_request(folder):
    with simulated_daemon("rknn", "--models", folder) as (daemon, _):
        for device in ("auto", "npu", "rknn", "npu,cpu"):
            assert answer(daemon, "m", device) == (X + 1).tolist()
        for device in ("cpu", "cpu,npu"):
            assert answer(daemon, "m", device) == (-X).tolist()
        shown = show(daemon)
    assert [shown[key] for key in ("file", "format", "device", "error")] == [
        *("m.rknn", "rknn", "rknn", None)
    ]


def test_settings_can_prefer_the_portable_file(folder):
    (folder / "m.toml").write_text('device = "cpu"')
    with simulated_daemon("rknn", "--models", folder) as (daemon, _):
        assert answer(daemon, "m") == (-X).tolist()
        assert answer(daemon, "m", "npu") == (X + 1).tolist()


def test_a_board_without_it_serves_the_portable_file_with_no_error(folder):
    with private_daemon("--models", folder) as daemon:
        assert answer(daemon, "m") == (-X).tolist()
        assert (show(daemon)["file"], show(daemon)["error"]) == ("m.onnx", None)
        result = daemon.nnmux("run", folder / "m.rknn", "--fill", "x=1")
        assert_failed(result, 1, "runs only on rknn, which is not available")


def test_an_unloaded_model_shows_the_file_that_will_serve(folder):
    def before_and_after(daemon):
        (listed,) = json.loads(succeeded(daemon.nnmux("model", "list", "--json")))["models"]
        assert listed["state"] == "unloaded"
        answer(daemon, "m")
        return listed["file"], show(daemon)["file"]

    (folder / "m.dlc").touch()
    with private_daemon("--models", folder) as daemon:
        assert before_and_after(daemon) == ("m.onnx", "m.onnx")
    with simulated_daemon("rknn", "--models", folder) as (daemon, _):
        assert before_and_after(daemon) == ("m.rknn", "m.rknn")


def test_a_vendors_file_that_fails_is_reported_and_the_portable_one_serves(folder):
    (folder / "m.rknn").write_bytes(b"RKNN and then nothing of use")
    with simulated_daemon("rknn", "--models", folder) as (daemon, _):
        assert answer(daemon, "m") == (-X).tolist()
        assert show(daemon)["error"].startswith("m.rknn: ")


def test_clients_move_to_a_vendors_file_that_appears_and_it_survives_suspension(folder):
    (folder / "m.rknn").rename(folder / ".later")
    with (
        simulated_daemon("rknn", "--models", folder) as (daemon, _),
        libnnmux.load(daemon.address, "m") as model,
    ):
        np.testing.assert_array_equal(model.infer({"x": X}), [-X])
        (folder / ".later").rename(folder / "m.rknn")
        for action in ("reload", "suspend"):
            succeeded(daemon.nnmux("model", action, "m"))
            np.testing.assert_array_equal(model.infer({"x": X}), [X + 1])


def test_an_upload_is_known_by_its_content_and_runs_only_on_its_backend(folder):
    upload = (folder / "m.rknn").rename(folder / "any name")
    with simulated_daemon("rknn") as (daemon, _):
        assert answer(daemon, upload) == (X + 1).tolist()
        result = daemon.nnmux("run", upload, "--fill", "x=1", "--device", "cpu")
        assert_failed(result, 1, "runs only on rknn, not on cpu")


def test_two_files_in_one_format_are_an_error(folder):
    (folder / "m.RKNN").write_bytes((folder / "m.rknn").read_bytes())
    with private_daemon("--models", folder) as daemon:
        assert_failed(daemon.nnmux("run", "m", "--fill", "x=1"), 1, "'m.RKNN' and 'm.rknn'")


def test_a_model_without_properties_refuses_a_change(folder):
    with private_daemon("--models", folder) as daemon:
        assert_failed(daemon.nnmux("model", "set", "m", "speed=11"), 1, "no property 'speed'")
        assert_failed(daemon.nnmux("model", "set", "m", "speed"), 1, "'speed' is not KEY=VALUE")


def test_files_that_mean_nothing_to_a_portable_model_are_ignored(folder):
    (folder / "m/1").mkdir(parents=True)
    (folder / "m.onnx").rename(folder / "m/1/model.onnx")
    for name in ("m.toml", "notes.toml"):
        (folder / name).write_text("this is not TOML")
    (folder / "filter.toml").write_text("[nnstreamer]\nnor is this")
    with private_daemon("--models", folder) as daemon:
        assert answer(daemon, "m") == (-X).tolist()
        listed = json.loads(succeeded(daemon.nnmux("model", "list", "--json")))["models"]
    states = {model["name"]: model["state"] for model in listed}
    assert states == {"filter": "failed", "m": "ready"}


def test_another_device_never_gets_a_rival_or_a_half_written_file(folder):
    portable = (folder / "m.onnx").read_bytes()
    with simulated_daemon("rknn", "--models", folder) as (daemon, _):
        answer(daemon, "m")
        with (folder / "m.onnx").open("wb", buffering=0) as file:
            file.write(portable)
            with pytest.raises(libnnmux.Error, match="still being written"):
                answer(daemon, "m", "cpu")
        assert answer(daemon, "m", "cpu") == (-X).tolist()
        (folder / "m.tflite").touch()
        daemon.nnmux("model", "reload")
        with pytest.raises(libnnmux.Error, match="stands for both"):
            answer(daemon, "m", "cpu")
