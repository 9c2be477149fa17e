"""Settings and labels, as editors save them. test_remote_credentials.py has the token files."""

from contextlib import closing

import numpy as np
import pytest

from tests.e2e.interfaces import everywhere
from tests.e2e.oip import ask, connect, one_input
from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness.daemon import Daemon, run_program
from tests.harness.paths import BIN

GOOD = {
    "crlf": b"cat\r\nold dog\r\nemu\r\n",
    "cr": b"cat\rold dog\remu",
    "mark": b"\xef\xbb\xbfcat\nold dog\nemu\n",
    "spaced": b"\ncat \n\n\told dog\n\nemu\n\n\n",
    "background": b"background\ncat\nold dog\nemu\n",
}
BAD = {
    "utf16": "cat\nold dog\nemu\n".encode("utf-16"),
    "titled": b"Animals\ncat\nold dog\nemu\n",
}
SCORES = [3, 2, 1]


def as_on_windows(text):
    return ("\ufeff\n\n" + text.replace("\n", "\n\n")).replace("\n", "\r\n").encode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    models = folder / "models"
    models.mkdir()
    for name, labels in (GOOD | BAD).items():
        write_model(models / f"{name}.onnx", "g (float[3] x) => (float[3] y) { y = Relu(x) }")
        (models / f"{name}.txt").write_bytes(labels)
        (models / f"{name}.toml").write_bytes(as_on_windows(f'labels = "{name}.txt"\n'))
    np.save(folder / "x.npy", np.array(SCORES, np.float32))
    with everywhere(folder) as daemon:
        yield daemon


def classify(server, model):
    request = one_input("FP32", SCORES)
    request["outputs"] = [{"name": "y", "parameters": {"classification": 3}}]
    with closing(connect(server)) as connection:
        return ask(connection, f"/v2/models/{model}/infer", request)[1]


def run_with_labels(server, name):
    files = ("--input", server.folder / "x.npy", "--labels", server.folder / f"models/{name}.txt")
    return Daemon(str(server.socket), server.process.pid).nnmux("run", "crlf", *files)


@pytest.mark.parametrize("name", GOOD)
def test_labels(server, name):
    found = classify(server, name)["outputs"][0]["data"]
    assert found == ["3.000000:0:cat", "2.000000:1:old dog", "1.000000:2:emu"]
    printed = succeeded(run_with_labels(server, name))
    assert printed == "0  3.0000  cat\n1  2.0000  old dog\n2  1.0000  emu\n"


@pytest.mark.parametrize(("name", "mention"), [("utf16", "UTF-8"), ("titled", "it has 4 labels")])
def test_labels_that_would_be_wrong_are_refused(server, name, mention):
    assert mention in classify(server, name)["error"]
    assert_failed(run_with_labels(server, name), 1, mention)


def test_a_configuration_in_utf16_is_refused_as_such(tmp_path):
    file = tmp_path / "nnmux.toml"
    file.write_text("[cpu]\nthreads = 1\n", "utf-16")
    assert_failed(run_program("", BIN / "nnmuxd", "--config", file, "--check"), 1, file, "UTF-16")
