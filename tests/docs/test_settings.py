"""The manual's TOML is accepted where it is meant to go."""

import json
import shutil
import subprocess
import tomllib

import pytest

from tests.docs.pages import in_language
from tests.e2e.support import succeeded
from tests.harness.credentials import Authority, write_token
from tests.harness.daemon import private_daemon
from tests.harness.paths import BIN, SHAPES

EXAMPLES = in_language("toml")


def with_keys(*keys):
    return [name for name, text in EXAMPLES.items() if set(keys) & set(tomllib.loads(text))]


OF_MODELS = with_keys("nnstreamer", "rknn", "sequence")
OF_PLUGINS = with_keys("shapes", "udo")


@pytest.mark.parametrize("name", sorted(set(EXAMPLES) - {*OF_MODELS, *OF_PLUGINS}))
def test_configuration(name, tmp_path):
    Authority.create(tmp_path / "ca").issue_for_daemon(tmp_path / "tls")
    write_token(tmp_path / "camera.token")
    (tmp_path / "nnmux.toml").write_text(EXAMPLES[name].replace("users.photos", "users.root"))
    command = [BIN / "nnmuxd", "--config", tmp_path / "nnmux.toml", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", OF_MODELS)
def test_a_models_settings(name, tmp_path):
    (tmp_path / "weights").mkdir()
    for file in ("weights/detector.tflite", "libscaler.so", "imagenet.txt"):
        (tmp_path / file).write_text("unread\n")
    if "[nnstreamer]" not in EXAMPLES[name]:
        shutil.copy(SHAPES / "shapes.onnx", tmp_path / "model.onnx")
    (tmp_path / "model.toml").write_text(EXAMPLES[name])
    with private_daemon("--models", tmp_path) as daemon:
        model = json.loads(succeeded(daemon.nnmux("model", "show", "model", "--json")))
    assert (model["state"], model["error"]) == ("unloaded", None)


@pytest.mark.parametrize("name", OF_PLUGINS)
def test_a_plugins_settings(name, tmp_path):
    (tmp_path / "ops").mkdir(0o755)
    # A plugin for a vendor's runtime is stored unopened.
    for file, text in (("libMine.so", "\x7fELF"), ("libMine.toml", EXAMPLES[name])):
        (tmp_path / file).write_text(text)
        (tmp_path / file).chmod(0o644)
    with private_daemon("--ops", tmp_path / "ops") as daemon:
        added = daemon.nnmux("op", "add", tmp_path / "libMine.so", "--for", "snpe", "--json")
    assert json.loads(succeeded(added))["state"] == "stored"
