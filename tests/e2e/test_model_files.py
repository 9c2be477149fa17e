"""The files that people come with. Each runs, or its error gives the cause and the remedy."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.e2e.tflite_writer import Op, Subgraph, Tensor, model_bytes
from tests.harness.daemon import private_daemon
from tests.harness.libnnmux import Error, load

X = np.array([1, 2], np.float32)
WEIGHTS = np.array([10, 20], np.float32)
ADD = "g (float[2] x) => (float[2] y) { y = Add(x, w) }"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("mes modèles")


@pytest.fixture(scope="module")
def daemon(models):
    with private_daemon("--models", models, quiet=True) as running:
        yield running


def write_adder(path, location):
    model = onnx.load(write_model(path, ADD), format="protobuf")
    weights = numpy_helper.from_array(WEIGHTS, "w")
    onnx.external_data_helper.set_external_data(weights, str(location))
    weights.ClearField("raw_data")
    model.graph.initializer.append(weights)
    path.write_bytes(model.SerializeToString())
    return path


def tflite(operator):
    return model_bytes(Subgraph(Op(operator, [Tensor(X)], [Tensor(X)])))


def assert_refused(daemon, path, *mentions):
    """As a file and as a named model, through the command and the library."""
    for model in (path, path.stem):
        assert_failed(daemon.nnmux("bench", model), 1, path.name, *mentions)
        with pytest.raises(Error) as refusal, load(daemon.address, model):
            pass
        assert all(mention in str(refusal.value) for mention in mentions), refusal.value


def assert_gives(daemon, path, expected, folder):
    np.save(folder / "entrée 1.npy", X)
    for index, model in enumerate((path, path.stem)):
        out = folder / f"résultat {index}"
        succeeded(daemon.nnmux("run", model, "-i", folder / "entrée 1.npy", "--output-dir", out))
        np.testing.assert_array_equal(np.load(out / "0.npy"), expected, strict=True)


def test_missing_weights_are_named_and_serve_once_they_come(daemon, models, tmp_path):
    path = write_adder(models / "lonely.onnx", "lonely.data")
    assert_refused(daemon, path, "'lonely.data' is missing", "copied along with the model")
    (models / "lonely.data").write_bytes(WEIGHTS.tobytes()[:5])
    assert_refused(daemon, path, "needs 8 bytes", "'lonely.data', which has 5")
    (models / "lonely.data").write_bytes(WEIGHTS.tobytes())
    assert_gives(daemon, path, X + WEIGHTS, tmp_path)


@pytest.mark.parametrize("way", ["absolute", "climbing", "link", "linked folder"])
def test_weights_outside_the_folder(daemon, models, tmp_path, way):
    outside = tmp_path / "w.data"
    outside.write_bytes(WEIGHTS.tobytes())
    (models / f"{way}.data").symlink_to(outside if way == "link" else tmp_path)
    location = {
        "absolute": outside,
        "climbing": Path("..") / outside.relative_to(models.parent),
        "link": f"{way}.data",
        "linked folder": f"{way}.data/w.data",
    }[way]
    path = write_adder(models / f"{way}.onnx", location)
    assert_refused(daemon, path, "is not inside the model's folder", "put the file itself")


def test_a_newer_opset(daemon, models):
    path = write_model(models / "new.onnx", "g (float[2] x) => (float[2] y) { y = Neg(x) }", 99)
    assert_refused(daemon, path, "opset 99 is not supported", "export the model with")


@pytest.mark.parametrize(
    ("name", "contents", "mentions"),
    [
        (
            "pointer.onnx",
            b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n",
            ("Git LFS pointer", "git lfs pull"),
        ),
        ("page.onnx", b"<!DOCTYPE html>\n<html>", ("HTML page", "download the raw file")),
        ("spaced.onnx", b"\xef\xbb\xbf" + b"\r\n" * 100 + b"<HTML>", ("HTML page",)),
        ("coral.tflite", tflite("edgetpu-custom-op"), ("Edge TPU", "it was compiled from")),
    ],
    ids=["pointer", "page", "page after blank lines", "Edge TPU"],
)
def test_what_only_looks_like_a_model(daemon, models, name, contents, mentions):
    (models / name).write_bytes(contents)
    assert_refused(daemon, models / name, *mentions)


@pytest.mark.parametrize("name", ["LOUD.ONNX", "détecteur de visages v1.2.Onnx"])
def test_unusual_names(daemon, models, tmp_path, name):
    (models / "poids du réseau").write_bytes(WEIGHTS.tobytes())
    assert_gives(daemon, write_adder(models / name, "poids du réseau"), X + WEIGHTS, tmp_path)


def test_an_upper_case_tflite_file(daemon, models, tmp_path):
    (models / "Négatif 1.TFLITE").write_bytes(tflite("NEG"))
    assert_gives(daemon, models / "Négatif 1.TFLITE", -X, tmp_path)


def test_an_absent_file_is_not_taken_for_a_name(daemon):
    assert_failed(daemon.nnmux("bench", "ABSENT.ONNX"), 1, "'ABSENT.ONNX': No such file")
