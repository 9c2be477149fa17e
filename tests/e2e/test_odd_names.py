"""Quotes, line breaks, slashes and terminal escapes in names stay text wherever they show."""

import json
import re

import numpy as np
import onnx
import pytest
import tritonclient.grpc
from onnx import TensorProto, helper
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.interfaces import Refused, administer, each_interface, everywhere
from tests.e2e.monitored import ENDLESS, running
from tests.e2e.support import succeeded, write_model
from tests.harness.daemon import Daemon
from tests.harness.remote_daemon import wait_until

ODD = "'\"\r\nnnmuxd: forged\\\x1b[2J\u009b%s{é}"
SHOWN = "'\"\\x0d\\x0annmuxd: forged\\\\x1b[2J\\xc2\\x9b%s{é}"
INPUT, OUTPUT = f"../in/{ODD}", f"/out/{ODD}"
X = np.array([1, -2], np.float32)


def write_odd_model(path, operator="Neg", domain="", **attributes):
    node = helper.make_node(operator, [INPUT], [OUTPUT], f"node/{ODD}", domain=domain, **attributes)
    x, y = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [ODD]) for n in (INPUT, OUTPUT))
    opsets = [helper.make_opsetid(name, 17) for name in {"", domain}]
    onnx.save(
        helper.make_model(helper.make_graph([node], ODD, [x], [y]), opset_imports=opsets), path
    )


def assert_is_text(text):
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|^nnmuxd: forged", text, re.MULTILINE), text


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    models = folder / "models"
    models.mkdir()
    write_odd_model(models / f"{ODD}.onnx")
    write_odd_model(models / f"operator{ODD}.onnx", ODD, ODD)
    write_odd_model(models / f"attribute{ODD}.onnx", "Gelu", **{ODD: ODD})
    write_odd_model(models / f"settings{ODD}.onnx")
    (models / f"settings{ODD}.toml").write_text(f"{json.dumps(ODD)} = 1")
    with everywhere(folder) as daemon:
        yield daemon


@each_interface
@pytest.mark.parametrize("spelling", [ODD, SHOWN], ids=["raw", "escaped"])
def test_either_spelling_runs(server, infer, spelling):
    (y,) = infer(server, spelling, {INPUT.replace(ODD, spelling): X})
    assert y.tolist() == [-1, 2]


def test_an_output_comes_back_under_the_name_that_was_asked_for(server):
    tensor = tritonclient.grpc.InferInput(INPUT, [2], "FP32").set_data_from_numpy(X)
    with tritonclient.grpc.InferenceServerClient(f"unix:{server.socket}") as client:
        result = client.infer(
            ODD, [tensor], outputs=[tritonclient.grpc.InferRequestedOutput(OUTPUT)]
        )
    assert result.as_numpy(OUTPUT).tolist() == [-1, 2]


@each_interface
@pytest.mark.parametrize(
    ("model", "feeds"),
    [
        (f"absent{ODD}", {INPUT: X}),
        (f"operator{ODD}", {INPUT: X}),
        (f"attribute{ODD}", {INPUT: X}),
        (f"settings{ODD}", {INPUT: X}),
        (ODD, {INPUT: X.reshape(1, 2)}),
        (ODD, {f"absent{ODD}": X}),
    ],
    ids=["model", "operator", "attribute", "settings", "shape", "input"],
)
def test_errors(server, infer, model, feeds):
    with pytest.raises(Refused, match=re.escape(SHOWN)) as refusal:
        infer(server, model, feeds)
    assert_is_text(str(refusal.value))
    assert "\n" not in str(refusal.value)


def test_reports_metrics_traces_and_the_log(server):
    client = Daemon(str(server.socket), server.process.pid)
    endless = write_model(server.folder / f"{ODD}.onnx", ENDLESS)
    trace = server.folder / "trace.json"
    name = "'\"\n\\\x1b[2J"
    with (
        running(client, "run", endless, "--fill", "x=1", name=name),
        running(client, "bench", ODD, "--seconds", "600", "--rate", "100", name=name),
    ):
        for command in (
            ("status",),
            ("top", "--interval", "0.05"),
            ("explain", ODD, "--runs", "1"),
            ("model", "list"),
            ("model", "show", ODD),
            ("model", "reload", ODD),
        ):
            text = succeeded(administer(server, *command))
            assert_is_text(text)
            assert SHOWN[:16] in text, command
            report = json.loads(succeeded(administer(server, *command, "--json")))
            assert_no_controls(report)
        assert_is_text(succeeded(administer(server, "trace", "--seconds", "0.2", "-o", trace)))
    assert_no_controls(json.loads(trace.read_text()))
    assert json.dumps(SHOWN, ensure_ascii=False)[1:-1] in trace.read_text()

    metrics = succeeded(administer(server, "metrics"))
    assert_is_text(metrics)
    samples = [
        each for family in text_string_to_metric_families(metrics) for each in family.samples
    ]
    assert SHOWN in {sample.labels.get("model") for sample in samples}

    assert administer(server, "model", "reload", f"operator{ODD}").returncode == 1
    wait_until(lambda: f"operator{SHOWN}" in server.log, "the failure to be logged")
    assert_is_text((server.folder / "log").read_bytes().decode())


def assert_no_controls(value):
    """In JSON, as a program that prints its strings sees it."""
    if isinstance(value, str):
        assert value.isprintable(), value
    elif isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            assert_no_controls(each)
