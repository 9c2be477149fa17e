"""The ONNX Runtime backend: what the built-in kernels lack, and files handed over whole."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.e2e.support import assert_failed, real_file, require_backend, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Priority
from tests.harness.onnx_cases import recent_cases
from tests.harness.paths import ONNX_RUNTIME, ROOT

SIZE = 256
DETERMINANT = "g (float[2, 2] x) => (float y) { y = Det(x) }"


@pytest.fixture(scope="module")
def daemon() -> Iterator[Daemon]:
    with private_daemon("--threads", "2") as running:
        require_backend(running, "onnxruntime")
        yield running


def save(path: Path, graph: str, **weights: libnnmux.Array) -> Path:
    header = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    onnx.save(model, path)
    return path


def explain(daemon: Daemon, path: Path, *options: str) -> Any:
    return json.loads(succeeded(daemon.nnmux("explain", path, "--json", *options)))


def test_nnmux_passes_every_recent_operator_test_that_onnx_runtime_does(
    daemon: Daemon, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    if not (ONNX_RUNTIME / "python").is_dir():
        pytest.skip("needs the Python package of the same ONNX Runtime, which ./run test installs")
    version, *names = subprocess.run(
        [sys.executable, "-m", "tests.harness.onnx_cases"],
        env=os.environ | {"PYTHONPATH": str(ONNX_RUNTIME / "python")},
        cwd=ROOT,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout.split()
    backends = json.loads(succeeded(daemon.nnmux("status", "--json")))["backends"]
    assert version in next(b["device"] for b in backends if b["name"] == "onnxruntime")
    assert len(names) > 1000

    failures = {}
    for case in recent_cases():
        if case.name not in names:
            continue
        onnx.save(case.model, tmp_path / "case.onnx")
        try:
            with libnnmux.load(daemon.address, tmp_path / "case.onnx") as model:
                case.check(model.infer)
        except (libnnmux.Error, AssertionError) as failure:
            failures[case.name] = str(failure)
    with capsys.disabled():
        print(
            f"\nnnmux passes {len(names) - len(failures)} of the {len(names)} operator tests of "
            f"onnx {onnx.__version__} that ONNX Runtime {version} passes"
        )
    assert not failures, "\n".join(f"{name}: {why}" for name, why in failures.items())


def test_only_a_contrib_operator_leaves_the_built_in_kernels(
    daemon: Daemon, tmp_path: Path
) -> None:
    random = np.random.default_rng(1)
    x, w = random.standard_normal((2, SIZE, SIZE), np.float32) / 16
    graph = f"""g (float[{SIZE}, {SIZE}] x) => (float[{SIZE}, {SIZE}] y)
        {{ a = MatMul(x, w) b = com.microsoft.QuickGelu<alpha = 2.0>(a) y = MatMul(b, w) }}"""
    path = save(tmp_path / "m.onnx", graph, w=w)
    with libnnmux.load(daemon.address, path) as model:
        a = x @ w
        expected = a / (1 + np.exp(-2 * a)) @ w
        np.testing.assert_allclose(model.infer({"x": x})[0], expected, atol=1e-5)
    plan = explain(daemon, path)
    assert [node["device"] for node in plan["placement"]] == ["cpu", "onnxruntime", "cpu"]
    assert plan["placement"][1]["reason"] == "cpu: the operator is not supported"
    assert_failed(daemon.nnmux("explain", path, "--device", "cpu"), 1, "QuickGelu", "not supported")


def test_a_model_with_sequences_inside_goes_whole_with_its_external_weights(
    daemon: Daemon, tmp_path: Path
) -> None:
    graph = """g (float[N] x) => (float[M] y)
        { s = SequenceConstruct(x, w) y = ConcatFromSequence<axis = 0>(s) }"""
    w = np.arange(500, dtype=np.float32)
    model = onnx.load(save(tmp_path / "m.onnx", graph, w=w))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    with libnnmux.load(daemon.address, tmp_path / "m.onnx") as loaded:
        assert loaded.infer({"x": w[7:9]})[0].tolist() == [7, 8, *w]
    assert "could not be divided" in explain(daemon, tmp_path / "m.onnx")["notes"][0]


@pytest.mark.parametrize("device", ["auto", "onnxruntime"])
@pytest.mark.parametrize(
    ("node", "mention"),
    [
        ('com.microsoft.EPContext<ep_cache_context = "x">(x)', "compiled context"),
        ('com.microsoft.Tokenizer<vocab_file = "words.txt">(x)', "names a file"),
    ],
)
def test_nodes_that_lead_elsewhere_are_refused_even_in_a_branch(
    daemon: Daemon, tmp_path: Path, device: str, node: str, mention: str
) -> None:
    branch = f"b () => (float[1] z) {{ z = {node} }}"
    graph = f"""g (float[1] x, bool c) => (float[1] y)
        {{ s = SequenceConstruct(x) y = If(c) <then_branch = {branch}, else_branch = {branch}> }}"""
    result = daemon.nnmux("explain", save(tmp_path / "m.onnx", graph), "--device", device)
    assert_failed(result, 1, mention)


def test_external_data_inside_an_attribute_is_refused(daemon: Daemon, tmp_path: Path) -> None:
    tensor = TensorProto(name="t", data_type=TensorProto.UINT8, dims=[4])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="missing.bin")
    model = onnx.load(save(tmp_path / "m.onnx", "g () => (uint8[4] y) { }"))
    model.graph.node.append(helper.make_node("Constant", [], ["y"], value=tensor))
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    result = daemon.nnmux("explain", tmp_path / "m.onnx", "--device", "onnxruntime")
    assert_failed(result, 1, "only the main graph's weights may be external")


@pytest.mark.parametrize("tag", ["MEM_ADDR", "NATIVE_ENDIAN_MEM_ADDR"])
@pytest.mark.parametrize("disguised", [False, True])
def test_weights_at_an_address_are_refused(
    daemon: Daemon, tmp_path: Path, tag: str, disguised: bool
) -> None:
    model = onnx.load(save(tmp_path / "m.onnx", "g () => (uint8[4] y) { y = Identity(t) }"))
    tensor = model.graph.initializer.add(name="t", data_type=TensorProto.UINT8, dims=[4])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=f"*/_ORT_{tag}_/*")
    if disguised:
        tensor.MergeFromString(bytes([14 << 3, 7]))  # A second data_location, of no known meaning.
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    result = daemon.nnmux("explain", tmp_path / "m.onnx", "--device", "onnxruntime")
    assert_failed(result, 1, "names memory, not a file")


def test_a_run_counts_against_the_working_memory(daemon: Daemon, tmp_path: Path) -> None:
    graph = """g (float[1] x, int64[1] n) => (float[1] y)
        { wide = Expand(x, n) y = ReduceMax(wide) }"""
    path, x = save(tmp_path / "m.onnx", graph), np.ones(1, np.float32)
    (tmp_path / "nnmux.toml").write_text('limits.working_memory = "64 MiB"')
    with (
        private_daemon("--config", tmp_path / "nnmux.toml") as limited,
        libnnmux.load(limited.address, path, "onnxruntime") as model,
    ):
        with pytest.raises(libnnmux.Error, match="limits.working_memory"):
            model.infer({"x": x, "n": np.array([32 << 20])})
        for _ in range(3):
            assert model.infer({"x": x, "n": np.array([10 << 20])})[0] == 1


def test_a_tflite_model_runs_on_it(daemon: Daemon) -> None:
    result = daemon.nnmux(
        "compare", real_file("resnet_cifar_f32.tflite"), "--device", "onnxruntime"
    )
    assert "onnxruntime and cpu agree" in succeeded(result)


def worker_threads(daemon: Daemon) -> Iterator[Path]:
    for children in Path(f"/proc/{daemon.pid}/task").glob("*/children"):
        for worker in children.read_text().split():
            yield from Path(f"/proc/{worker}/task").iterdir()


def test_models_share_their_workers_threads(daemon: Daemon, tmp_path: Path) -> None:
    with ExitStack() as models:
        for size in range(1, 41):
            path = save(
                tmp_path / "m.onnx", f"g (float[{size}] x) => (float[N] y) {{ y = Neg(x) }}"
            )
            models.enter_context(libnnmux.load(daemon.address, path, "onnxruntime"))
        assert 0 < len(list(worker_threads(daemon))) < 20


def cpu_ticks_by_policy(daemon: Daemon) -> dict[int, int]:
    ticks: dict[int, int] = {}
    for thread in worker_threads(daemon):
        fields = (thread / "stat").read_text().rpartition(")")[2].split()
        policy = int(fields[38])
        ticks[policy] = ticks.get(policy, 0) + int(fields[11]) + int(fields[12])
    return ticks


def test_all_of_a_background_run_is_on_background_threads(tmp_path: Path) -> None:
    graph = "g (float[512, 512] x) => (float[512, 512] y) { y = MatMul(x, x) }"
    path = write_model(tmp_path / "m.onnx", graph)
    with private_daemon("--threads", "2") as daemon:
        require_backend(daemon, "onnxruntime")
        with (
            libnnmux.load(daemon.address, path, "onnxruntime") as model,
            model.bind({"x": np.ones((512, 512), np.float32)}, Priority.BACKGROUND) as binding,
        ):
            before = cpu_ticks_by_policy(daemon)
            while cpu_ticks_by_policy(daemon).get(os.SCHED_IDLE, 0) < 20:
                assert binding.run() == 0
            assert cpu_ticks_by_policy(daemon)[os.SCHED_OTHER] - before[os.SCHED_OTHER] <= 4


@pytest.mark.parametrize(
    ("settings", "mention"),
    [
        ('library = "libmissing.so"', "install ONNX Runtime"),
        ('providers = "CUDA"', "providers do not start"),
        ('provider = "CUDA"', "'provider' is unknown"),
    ],
)
def test_without_it_an_unsupported_operator_says_how_to_get_it(
    daemon: Daemon, tmp_path: Path, settings: str, mention: str
) -> None:
    (tmp_path / "nnmux.toml").write_text(f"[backends.onnxruntime.settings]\n{settings}\n")
    with private_daemon("--config", tmp_path / "nnmux.toml") as other:
        result = other.nnmux("explain", write_model(tmp_path / "m.onnx", DETERMINANT))
    assert_failed(result, 1, "(Det)", "not supported", mention)
