"""`nnmux doctor --selftest`, on the simulated runtimes and OpenCL."""

import json
from pathlib import Path
from typing import Any

import pytest

from tests.e2e.support import assert_failed, require_backend, write_model
from tests.harness.daemon import Completed, Daemon, private_daemon
from tests.vendors.common.simulation import simulated_daemon
from tests.vendors.common.vendor import vendors

GRAPH = "g (float[1, 64] secret) => (float[1, 64] y) { y = Tanh(secret) }"
VENDORS = vendors()


def checks(result: Completed) -> dict[str, Any]:
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["faults"] else 0)
    return {check["check"]: check for check in report["checks"]}


def selftest(daemon: Daemon, model: Path | str, *options: str) -> dict[str, Any]:
    return checks(daemon.nnmux("doctor", "--selftest", model, "--json", *options))


def assert_passed(found: dict[str, Any], backend: str) -> None:
    assert [check for check in found.values() if check["verdict"] == "fault"] == []
    assert f"on {backend} " in found["load"]["detail"]
    assert "the same answers" in found["copying"]["detail"]
    assert "4 clients" in found["concurrent"]["detail"]
    assert {"board", "soc", "kernel", "version", "dma-bufs", f"backend {backend}"} <= set(found)
    assert "secret" not in json.dumps(found)


@pytest.mark.parametrize("name", VENDORS)
def test_each_vendor_passes(name: str, tmp_path: Path) -> None:
    vendor, model = VENDORS[name], write_model(tmp_path / "secret.onnx", GRAPH)
    if vendor.wrap is not None:
        model = vendor.wrap(model, [])
    named = () if vendor.takes_uploads else ("--models", tmp_path)
    with simulated_daemon(name, *named, config=vendor.config) as (daemon, _):
        found = selftest(daemon, "secret", "--device", name) if named else selftest(daemon, model)
    assert_passed(found, name)
    if vendor.takes_uploads:
        assert found["cpu"]["verdict"] == "ok"
        assert "not yet run on hardware" in found[f"backend {name}"]["detail"]


def test_opencl_passes(daemon: Daemon, tmp_path: Path) -> None:
    require_backend(daemon, "opencl")
    model = write_model(tmp_path / "secret.onnx", GRAPH)
    assert_passed(selftest(daemon, model, "--device", "opencl"), "opencl")


def test_a_sibling_that_differs_is_a_fault_and_a_missing_one_a_note(tmp_path: Path) -> None:
    source, wrap = write_model(tmp_path / "m.onnx", GRAPH), VENDORS["rknn"].wrap
    assert wrap is not None
    model = wrap(source, [])
    with simulated_daemon("rknn", config=VENDORS["rknn"].config) as (daemon, _):
        write_model(source, GRAPH.replace("Tanh", "Neg"))
        found = selftest(daemon, model)
        assert found["cpu"]["verdict"] == "fault" and "output 0 element" in found["cpu"]["detail"]
        source.unlink()
        assert selftest(daemon, model)["cpu"]["verdict"] == "note"


def test_a_failing_device_is_reported_with_its_versions(tmp_path: Path) -> None:
    model = write_model(tmp_path / "m.onnx", GRAPH)
    with simulated_daemon("neuron") as (daemon, simulation), simulation.fault("job", "fail 5"):
        result = daemon.nnmux("doctor", "--selftest", model)
    assert result.returncode == 1
    for text in ("FAULT", "NEURON_OP_FAILED", "Neuron 7.2.4"):
        assert text in result.stdout


def test_it_needs_an_accelerator_and_its_options_need_it(tmp_path: Path) -> None:
    model = write_model(tmp_path / "secret.onnx", GRAPH)
    with private_daemon() as daemon:
        assert "on the CPU" in selftest(daemon, model, "--device", "cpu")["load"]["detail"]
        missing = selftest(daemon, tmp_path / "secret.tflite")["load"]
        assert missing["verdict"] == "fault" and "secret" not in missing["detail"]
        assert_failed(daemon.nnmux("doctor", "--device", "npu"), 2, "--selftest")
