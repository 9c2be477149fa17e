"""nnmux model, as people and scripts use it."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tests.e2e.support import succeeded
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.paths import SHAPES


@pytest.fixture
def serving(tmp_path: Path) -> Iterator[Daemon]:
    (tmp_path / "shapes" / "3").mkdir(parents=True)
    shutil.copy(SHAPES / "shapes.onnx", tmp_path / "shapes" / "3" / "model.onnx")
    with private_daemon("--models", tmp_path) as daemon:
        yield daemon


def manage(daemon: Daemon, *arguments: str) -> Any:
    return json.loads(succeeded(daemon.nnmux("model", *arguments, "--json")))


def test_each_action_gives_the_new_state(serving: Daemon) -> None:
    assert [(m["name"], m["state"], m["version"]) for m in manage(serving, "list")["models"]] == [
        ("shapes", "unloaded", 3)
    ]
    assert manage(serving, "reload", "shapes")["state"] == "ready"
    assert manage(serving, "suspend", "shapes")["state"] == "suspended"
    pinned = manage(serving, "pin", "shapes")
    assert (pinned["state"], pinned["pinned"], pinned["wakes"]) == ("ready", True, 1)
    assert manage(serving, "unpin", "shapes")["pinned"] is False
    assert manage(serving, "reload")["models"][0]["reloads"] == 0
    assert manage(serving, "show", "shapes")["outputs"][0]["name"] == "scores"


def test_text_for_people(serving: Daemon, tmp_path: Path) -> None:
    assert "scores: float32[" in succeeded(serving.nnmux("model", "pin", "shapes"))
    (tmp_path / "shapes" / "3" / "model.onnx").write_text("<html>")
    reload = serving.nnmux("model", "reload")
    assert reload.returncode == 1
    assert "HTML page" in reload.stderr
    listing = succeeded(serving.nnmux("model", "list"))
    assert "ready, pinned" in listing
    assert "error in shapes: shapes/3/model.onnx: this is an HTML page" in listing


@pytest.mark.parametrize(
    ("arguments", "status"), [((), 2), (("pin",), 2), (("eat",), 2), (("show", "absent"), 1)]
)
def test_mistakes(serving: Daemon, arguments: tuple[str, ...], status: int) -> None:
    result = serving.nnmux("model", *arguments)
    assert result.returncode == status
    assert result.stderr
