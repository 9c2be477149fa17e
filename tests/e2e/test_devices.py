"""Choosing devices, `explain` and `compare`, with the pretend GPU of pretend_gpu.cc."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.paths import BIN

SQUARE = "float[256, 256]"
WAVE = f"""g ({SQUARE} x) => ({SQUARE} y)
    {{ [first] a = MatMul(x, x) [wave] b = Sin(a) [flip] c = Neg(b) [last] y = MatMul(c, x) }}"""
# About 70 billion multiply-adds, which no CPU does in the time of a busy machine's wake-up.
HEAVY = (
    "g (float[512, 512] t0) => (float[512, 512] t512) {"
    + "\n".join(f"t{i + 1} = MatMul(t{i}, t0)" for i in range(512))
    + "}"
)


@contextmanager
def with_gpu(
    folder: Path, *options: str | Path, config: str = "", **settings: str
) -> Iterator[Daemon]:
    lines = [
        config,
        f"workers.module_folders = ['{BIN.parent / 'tests' / 'modules'}']",
        "backends.faulty.enabled = false",
        *(f"backends.pretend-gpu.settings.{key} = '{value}'" for key, value in settings.items()),
    ]
    (folder / "nnmux.toml").write_text("\n".join(lines))
    with private_daemon("--config", folder / "nnmux.toml", "--threads", "1", *options) as daemon:
        yield daemon


@pytest.fixture
def wave(tmp_path: Path) -> Path:
    return write_model(tmp_path / "wave.onnx", WAVE)


def explain(daemon: Daemon, model: str | Path, device: str = "auto") -> Any:
    result = daemon.nnmux("explain", model, "--device", device, "--runs", "1", "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_auto_starts_no_worker_for_a_model_that_the_cpu_takes(daemon: Daemon, wave: Path) -> None:
    plan = explain(daemon, wave)
    assert (plan["device"], plan["placement"], plan["notes"]) == ("cpu", [], [])
    backends = json.loads(succeeded(daemon.nnmux("status", "--json")))["backends"]
    assert [backend["workers"] for backend in backends] == [0] * len(backends)


def test_auto_passes_over_a_slower_accelerator(tmp_path: Path, wave: Path) -> None:
    with with_gpu(tmp_path, dawdles="yes") as daemon:
        plan = explain(daemon, wave)
        assert plan["device"] == "cpu"
        assert "ms on pretend-gpu and" in plan["notes"][0]
        assert explain(daemon, wave, "gpu")["device"] == "pretend-gpu"


def test_auto_picks_a_quicker_accelerator_and_wakes_the_model_there(tmp_path: Path) -> None:
    write_model(tmp_path / "heavy.onnx", HEAVY)
    (tmp_path / "models").mkdir()
    (tmp_path / "heavy.onnx").rename(tmp_path / "models" / "heavy.onnx")
    with with_gpu(tmp_path, "--models", tmp_path / "models", skips="MatMul") as daemon:
        assert explain(daemon, "heavy")["device"] == "pretend-gpu"
        succeeded(daemon.nnmux("model", "suspend", "heavy"))
        assert "min 2," in succeeded(daemon.nnmux("run", "heavy", "--fill", "t0=2"))


def test_auto_leaves_a_model_of_no_fixed_size_on_the_cpu(tmp_path: Path) -> None:
    path = write_model(tmp_path / "m.onnx", "g (float[1, N] x) => (float[1, N] y) { y = Neg(x) }")
    with with_gpu(tmp_path) as daemon:
        plan = explain(daemon, path)
    assert plan["device"] == "cpu"
    assert "'x' has no fixed size" in plan["notes"][0]


def test_a_named_device_takes_the_whole_model_or_the_load_fails(tmp_path: Path, wave: Path) -> None:
    with with_gpu(tmp_path, declines="Sin") as daemon:
        result = daemon.nnmux("explain", wave, "--device", "gpu")
        assert_failed(result, 1, "node 'wave' (Sin): pretend-gpu: it would rather not")
        assert_failed(daemon.nnmux("explain", wave, "--device", "npu"), 1, "'npu' is not available")


def test_a_list_divides_the_model_and_explain_says_why(tmp_path: Path, wave: Path) -> None:
    x = np.random.default_rng(1).standard_normal((256, 256), np.float32) / 16
    with with_gpu(tmp_path, declines="Sin") as daemon:
        with libnnmux.load(daemon.address, wave, "gpu,cpu") as model:
            np.testing.assert_allclose(model.infer({"x": x})[0], -np.sin(x @ x) @ x, atol=1e-5)
        plan = explain(daemon, wave, "gpu,cpu")
        table = succeeded(daemon.nnmux("explain", wave, "--device", "gpu,cpu"))
    assert (plan["device"], plan["partitions"]) == ("pretend-gpu,cpu", 3)
    assert [(node["name"], node["reason"]) for node in plan["placement"] if node["reason"]] == [
        ("wave", "pretend-gpu: it would rather not")
    ]
    assert [step["device"] for step in plan["steps"] if step["name"] == "wave"] == ["cpu"]
    assert "pretend-gpu: it would rather not" in table


def test_state_and_shapes_that_depend_on_the_data_cross_parts(tmp_path: Path) -> None:
    # The product makes the last part worth its crossing.
    graph = f"""g (float[N] x, {SQUARE} total)
        => (float[1, M] y, {SQUARE} next, {SQUARE} sums) {{
        found = NonZero(x)
        places = Cast<to = 1>(found)
        y = Neg(places)
        least = ReduceMin(y)
        next = Sub(total, least)
        size = Constant<value_ints = [256, 256]>()
        ones = ConstantOfShape<value = float[1] {{1}}>(size)
        sums = MatMul(next, ones) }}"""
    path = write_model(tmp_path / "m.onnx", graph)
    with (
        with_gpu(tmp_path, declines="Cast") as daemon,
        libnnmux.load(daemon.address, path, "gpu,cpu") as model,
        model.stream({"next": "total"}) as stream,
    ):
        total = 0
        for size in (3, 200_000, 5, 200_000):
            y, sums = model.infer({"x": np.ones(size, np.float32)}, stream)
            total += size - 1
            np.testing.assert_array_equal(y, [-np.arange(size)])
            np.testing.assert_allclose(sums, 256.0 * total, rtol=1e-4)
        assert explain(daemon, path, "gpu,cpu")["partitions"] > 1


def test_a_fall_back_is_reported(daemon: Daemon, wave: Path) -> None:
    result = daemon.nnmux("run", wave, "--device", "npu,cpu", "--fill", "x=0")
    assert result.returncode == 0
    assert "running on cpu, not npu" in result.stderr
    assert "'npu' is not available" in explain(daemon, wave, "npu,cpu")["notes"][0]


@pytest.mark.parametrize(
    ("device", "mention"),
    [("tpu", "unknown device 'tpu'"), ("gpu:fp16,cpu", "after the whole list"), ("cpu,", "''")],
)
def test_a_misspelt_device_is_refused(
    daemon: Daemon, wave: Path, device: str, mention: str
) -> None:
    assert_failed(daemon.nnmux("explain", wave, "--device", device), 1, mention)


def test_compare_says_when_a_device_agrees(tmp_path: Path, wave: Path) -> None:
    with with_gpu(tmp_path) as daemon:
        assert "agree within" in succeeded(daemon.nnmux("compare", wave, "--device", "gpu"))
        assert_failed(daemon.nnmux("compare", wave, "--device", "cpu"), 1, "nothing to compare")
        assert_failed(daemon.nnmux("compare", wave), 2, "--device")


def test_compare_names_the_first_node_that_differs(tmp_path: Path, wave: Path) -> None:
    with with_gpu(tmp_path, skips="Neg") as daemon:
        result = daemon.nnmux("compare", wave, "--device", "gpu", "--json")
    assert result.returncode == 1
    assert "first part at #2 node 'flip' (Neg)" in result.stderr
    report = json.loads(result.stdout)
    assert not report["agree"]
    assert report["first_node"]["error"] > 1


def test_compare_makes_up_different_inputs(tmp_path: Path) -> None:
    graph = "g (float[9] a, float[9] b) => (float[9] y) { y = Max(a, b) }"
    path = write_model(tmp_path / "m.onnx", graph)
    with with_gpu(tmp_path, skips="Max") as daemon:
        assert "first part at" in daemon.nnmux("compare", path, "--device", "gpu").stderr


def test_each_part_counts_as_a_file(tmp_path: Path) -> None:
    steps = (f"s{i} = Sin(t{i}) t{i + 1} = MatMul(s{i}, s{i})" for i in range(40))
    graph = f"g ({SQUARE} t0) => ({SQUARE} t40) {{ {' '.join(steps)} }}"
    path = write_model(tmp_path / "m.onnx", graph)
    with with_gpu(tmp_path, config="limits.fds = 64", declines="Sin") as daemon:
        assert explain(daemon, path, "cpu")["partitions"] == 1
        assert_failed(daemon.nnmux("explain", path, "--device", "gpu,cpu"), 1, "limits.fds")


def test_timing_a_model_does_not_wait_for_the_loads_that_wait_for_it(tmp_path: Path) -> None:
    # Its runs need planning, while the other loads fill the tenant's share of the side threads.
    graph = "g (float[4] x) => (int64[1, N] y) { found = NonZero(x) y = Neg(found) }"
    path = write_model(tmp_path / "m.onnx", graph)
    with with_gpu(tmp_path, dawdles="yes") as daemon, ThreadPoolExecutor(24) as threads:
        plans = list(threads.map(lambda _: explain(daemon, path), range(24)))
    assert all("ms on pretend-gpu and" in plan["notes"][0] for plan in plans)


def test_a_named_model_keeps_its_intermediate_results_to_itself(tmp_path: Path, wave: Path) -> None:
    with private_daemon("--models", tmp_path) as daemon:
        assert_failed(
            daemon.nnmux("explain", "wave", "--device", "cpu:intermediates"), 1, "weights"
        )
        assert "#1 node 'wave'" in succeeded(
            daemon.nnmux("explain", wave, "--device", "cpu:intermediates")
        )
