"""The backend that hosts NNStreamer's sub-plugins, on those of tests/vendors/nnstreamer."""

import json
import os
import shutil
import struct
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.e2e.support import assert_failed, succeeded, write_model
from tests.harness import libnnmux
from tests.harness.daemon import START_AND_STOP_SECONDS, Completed, Daemon
from tests.harness.libnnmux import Array
from tests.harness.paths import BIN
from tests.vendors.common.simulation import Simulation, simulated_daemon
from tests.vendors.nnstreamer.conformance import STAND_IN

NEGATE = BIN.parent / "tests" / "vendors" / "nnstreamer" / "libnegate.so"
# In the order of NNStreamer's numbers for them.
TYPES = "int32 uint32 int16 uint16 int8 uint8 float64 float32 int64 uint64 float16".split()  # noqa: SIM905
FLEXIBLE, SPARSE = 1, 2
ABORTED = 10
FILES = {"two.txt": "3 2", "five.txt": "3 5", "wide.txt": "4 1", "7.txt": "7", "9.txt": "9"}
AFFINE = "framework='affine'\nfiles=['two.txt']\n"
LEGACY = "framework='legacy'\nfiles=['7.txt']\n"
X = np.array([1, 2, 3], np.float32)
PAIR = np.array([1, 2], np.int32)


def eventually(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_AND_STOP_SECONDS
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@dataclass
class Host:
    daemon: Daemon
    simulation: Simulation
    folder: Path
    events_before: int = 0
    models: int = 0

    def add(self, table: str) -> str:
        self.models += 1
        name = f"model{self.models}"
        (self.folder / ".draft").write_text(f"[nnstreamer]\n{table}\n")
        (self.folder / ".draft").rename(self.folder / f"{name}.toml")
        return name

    def load(self, name: str) -> AbstractContextManager[libnnmux.Model]:
        return libnnmux.load(self.daemon.address, name)

    def run(self, name: str, **feeds: Array) -> list[Any]:
        with self.load(name) as model:
            return list(model.infer(feeds)[0].tolist())

    def set(self, name: str, *changes: str) -> Completed:
        return self.daemon.nnmux("model", "set", name, *changes)

    def show(self, name: str) -> dict[str, str]:
        report = json.loads(succeeded(self.daemon.nnmux("model", "show", name, "--json")))
        return dict(report["properties"])

    def events(self, name: str) -> list[dict[str, str]]:
        """Those of this test."""
        events = self.simulation.events()[self.events_before :]
        return [event.fields for event in events if event.name == name]


@pytest.fixture(scope="module")
def shared_host(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Host]:
    folder = tmp_path_factory.mktemp("models")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    shutil.copy(NEGATE, folder)
    with simulated_daemon("nnstreamer", "--models", folder, config=STAND_IN) as running:
        yield Host(*running, folder)


@pytest.fixture
def host(shared_host: Host) -> Iterator[Host]:
    """Whatever a test opens or allocates must be released once its models are removed."""
    shared_host.events_before = len(shared_host.simulation.events())
    yield shared_host
    for path in shared_host.folder.glob("*.toml"):
        path.unlink()
    shared_host.simulation.assert_released()


def headed(array: Array, form: int = FLEXIBLE) -> Array:
    """A flexible or sparse tensor."""
    stored = np.flatnonzero(array) if form == SPARSE else np.empty(0, int)
    extents = [*reversed(array.shape), *[0] * (16 - array.ndim)]
    fields = (0xFEEDCCED, 0xDE001000, TYPES.index(array.dtype.name), *extents, form, 4, stored.size)
    values = array.ravel()[stored] if form == SPARSE else array
    data = values.tobytes() + stored.astype(np.uint32).tobytes()
    return np.frombuffer(struct.pack("22I", *fields).ljust(128, b"\0") + data, np.uint8)


def test_a_v1_sub_plugin_states_its_ports_and_takes_several_files(host: Host) -> None:
    name = host.add("framework='affine'\nfiles=['two.txt', 'five.txt']\ncustom='add:0.5'")
    assert host.run(name, x=X) == [7.5, 14.5, 21.5]
    with pytest.raises(libnnmux.Error, match=r"\[4\]"):
        host.run(name, x=np.ones(4, np.float32))


@pytest.mark.parametrize("allocates", ["yes", "no"])
def test_a_v0_sub_plugin_gets_back_each_output_that_it_allocates(
    host: Host, allocates: str
) -> None:
    name = host.add(f"{LEGACY}custom='allocates:{allocates}'")
    assert [host.run(name, input0=PAIR) for _ in range(3)] == [[8, 9]] * 3
    made = [event for event in host.events("create") if event["kind"] == "output"]
    assert len(made) == (3 if allocates == "yes" else 0)
    assert "output" not in host.simulation.live()


@pytest.mark.parametrize("kind", ["fixed", "allocating", "settable"])
def test_a_custom_filter_needs_no_framework(host: Host, kind: str) -> None:
    inputs = "input='?'\ninputtype='float32'" if kind == "settable" else ""
    name = host.add(f"files=['libnegate.so']\ncustom='kind:{kind}'\n{inputs}")
    for x in (X, X[:2] if kind == "settable" else 2 * X):
        assert host.run(name, input0=x) == (-x).tolist()


def test_a_custom_filter_may_write_to_its_inputs(host: Host) -> None:
    name = host.add("files=['libnegate.so']\ncustom='scribble:yes'")
    with host.load(name) as model, model.bound({"input0": X}) as run:
        assert [run(), run()] == [0, 0]
        assert model.infer({"input0": X})[0].tolist() == [-1, -2, -3]


def test_a_custom_filter_stays_loaded_and_is_used_again(host: Host) -> None:
    with (host.folder / "libnegate.so").open("rb") as library:
        (host.folder / "libother.so").write_bytes(library.read() + b"other content")
    name = host.add("files=['libother.so']\ncustom='count:yes'")
    first = host.run(name, input0=X)[0]
    assert first == 2  # Once to learn its ports, and once to serve.
    succeeded(host.set(name, "custom=count:again"))
    assert host.run(name, input0=X)[0] == first + 1


def test_256_tensors_of_rank_16_and_every_type_pass_through(host: Host) -> None:
    generator = np.random.default_rng(1)
    feeds = {}
    for index in range(256):
        shape = generator.permutation([1] * 12 + [2, 2, 3, index % 5 + 1])
        feeds[f"input{index}"] = generator.integers(100, size=shape).astype(TYPES[index % 11])
    extents = [":".join(map(str, reversed(array.shape))) for array in feeds.values()]
    types = [array.dtype.name for array in feeds.values()]
    with host.load(host.add(f"framework='echo'\ninput={extents}\ninputtype={types}")) as model:
        for output, given in zip(model.infer(feeds), feeds.values(), strict=True):
            np.testing.assert_array_equal(output, given, strict=True)
        with model.bound(feeds) as run:
            assert run() == 0
    assert host.events("set")[-1] == {"dimensions": ",".join(extents), "types": ",".join(types)}


def test_a_sub_plugin_is_told_of_new_shapes_only_when_they_change(host: Host) -> None:
    table = "framework='echo'\ninput='3:?8:1'\ninputtype='uint8'\ninputname='x'\noutput='3:?:1'"
    with host.load(host.add(table)) as model:
        for rows in (2, 2, 5, 2):
            x = np.arange(3 * rows, dtype=np.uint8).reshape(1, rows, 3)
            np.testing.assert_array_equal(model.infer({"x": x})[0], x, strict=True)
    told = [event["dimensions"] for event in host.events("set")]
    assert told[-4:] == ["3:8:1", "3:2:1", "3:5:1", "3:2:1"]


@pytest.mark.parametrize("given", [FLEXIBLE, SPARSE])
@pytest.mark.parametrize(("wanted", "key"), [(FLEXIBLE, "flexible"), (SPARSE, "sparse")])
def test_flexible_and_sparse_tensors_bring_their_own_type_and_shape(
    host: Host, given: int, wanted: int, key: str
) -> None:
    name = host.add(f"framework='echo'\ninputformat='flexible'\noutputformat='{key}'")
    arrays = (np.eye(3, 5, dtype=np.uint8), np.zeros(4), np.arange(99_999, dtype=np.int16))
    with host.load(name) as model:
        for array in arrays:
            (output,) = model.infer({"input0": headed(array, given)})
            assert output.tobytes() == headed(array, wanted).tobytes()


def test_a_flexible_tensor_must_fit_a_sub_plugin_of_fixed_inputs(host: Host) -> None:
    name = host.add(f"{AFFINE}inputformat='flexible'")
    with pytest.raises(libnnmux.Error, match=r"takes only float32\[3\]"):
        host.run(name, x=headed(X[:2]))
    assert host.run(name, x=headed(X.reshape(1, 3), SPARSE)) == [2, 4, 6]


def test_the_settings_bound_what_a_header_may_ask_for(host: Host) -> None:
    name = host.add("framework='echo'\ninputformat='flexible'\ninput='3:?'\ninputtype='float32'")
    for array in (X[:2], X.astype(np.int32), np.ones((2, 2, 3), np.float32)):
        with pytest.raises(libnnmux.Error, match="do not allow"):
            host.run(name, input0=headed(array))
    assert host.run(name, input0=headed(np.stack([X, X]))) == [[1, 2, 3]] * 2


@pytest.mark.parametrize(
    ("word", "value", "mention"),
    [
        (0, 1, "0xfeedcced"),
        (1, 0xDE002000, "version"),
        (2, 11, "type is 11"),
        (3, 0, "no extents"),
        (3, 2**32 - 1, "4 GiB"),
        (3, 2**30 - 1, "working_memory"),
        (5, 1, "after a zero"),
        (19, 3, "format 3"),
        (21, 2**32 - 1, "calls for"),
        (-1, 3, "is at 3"),
        (None, 0, "takes 128"),
    ],
)
def test_a_broken_header_is_refused(host: Host, word: int | None, value: int, mention: str) -> None:
    name = host.add("framework='echo'\ninputformat='sparse'\noutputformat='flexible'")
    words = headed(X, SPARSE).view(np.uint32).copy()
    words[word or 0] = value
    with pytest.raises(libnnmux.Error, match=mention):
        host.run(name, input0=(words[:31] if word is None else words).view(np.uint8))
    assert host.run(name, input0=headed(X, SPARSE)) == headed(X).tolist()


@pytest.mark.parametrize("memory", ["own", "heap"])
def test_dynamic_invoke_gives_outputs_of_any_size_or_drops_the_frame(
    host: Host, memory: str
) -> None:
    name = host.add(
        f"framework='echo'\ninvoke-dynamic=true\ncustom='memory:{memory}'\n"
        "input='?'\ninputtype='uint8'\noutputtype='uint8'"
    )
    for text in (b"ab\0c", b"a" * 300_000, b"abcd"):
        assert bytes(host.run(name, input0=np.frombuffer(text, np.uint8))) == text.split(b"\0")[0]
    with pytest.raises(libnnmux.Error, match="dropped") as caught:
        host.run(name, input0=np.zeros(4, np.uint8))
    assert caught.value.code == ABORTED
    assert host.show(name)["dropped"] == "1"


@pytest.mark.parametrize(("fault", "mention"), [("short", "gave 2 bytes"), ("throw", "failed")])
def test_a_faulty_dynamic_sub_plugin_fails_only_its_run(
    host: Host, fault: str, mention: str
) -> None:
    name = host.add(
        f"framework='echo'\ninvoke-dynamic=true\ncustom='fault:{fault}'\n"
        "inputformat='flexible'\noutputformat='flexible'"
    )
    text = headed(np.array([1, 2], np.uint8))
    with pytest.raises(libnnmux.Error, match=mention):
        host.run(name, input0=text)
    succeeded(host.set(name, "custom="))
    assert host.run(name, input0=text) == text.tolist()


def test_runs_of_all_classes_take_turns_in_one_instance(host: Host) -> None:
    def call(priority: libnnmux.Priority) -> list[int]:
        with host.load(name) as model, model.bind({"x": X}, priority) as binding:
            return [binding.run() for _ in range(10)]

    name = host.add(AFFINE)
    with host.simulation.fault("invoke", "sleep 2"), ThreadPoolExecutor(4) as threads:
        assert list(threads.map(call, libnnmux.Priority)) == [[0] * 10] * 4
    assert str(os.SCHED_IDLE) not in {event["policy"] for event in host.events("invoke")}


def test_show_has_descriptions_availability_and_statistics(host: Host) -> None:
    name = host.add(AFFINE)
    with host.simulation.fault("invoke", "sleep 5"):
        host.run(name, x=X)
    with (
        host.simulation.fault("invoke", "fail -5"),
        pytest.raises(libnnmux.Error, match="Input/output error"),
    ):
        host.run(name, x=X)
    shown = host.show(name)
    assert shown["custom.add"] == "Added to each element."
    assert (shown["api"], shown["accelerators_available"]) == ("V1", "cpu,gpu")
    assert (shown["runs"], shown["failed"], shown["dropped"]) == ("2", "1", "0")
    assert int(shown["latency_us"]) >= 2500 and 0 < float(shown["throughput_per_s"]) <= 400
    seen = host.events("invoke")[1]
    assert int(seen["latency"]) >= 5000 and 0 < int(seen["throughput"]) <= 200_000

    old = host.add(LEGACY)
    host.run(old, input0=PAIR)
    before = int(host.show(old)["framework_runs"])
    host.run(old, input0=PAIR)
    assert int(host.show(old)["framework_runs"]) == before + 1


def test_v1_changes_arrive_as_events(host: Host) -> None:
    name = host.add(
        "framework='affine'\nfiles=['two.txt', 'five.txt']\nmodel='two.txt'\n"
        "accelerator='true:npu,auto,!gpu,cpu'\ninputlayout='NHWC'"
    )
    assert host.run(name, x=X) == [2, 4, 6]
    opened = host.events("open")
    assert opened[-1] == {"hw": "gpu,cpu", "layouts": "1,0"}
    succeeded(host.set(name, "model=five.txt", "custom=add:1,without:gpu", "accelerator=false"))
    succeeded(host.set(name, "inputlayout=NCHW", "outputlayout=nhwc"))
    assert host.run(name, x=X) == [6, 11, 16]
    assert host.events("accelerator") == [{"hw": "none", "was": "gpu,cpu"}]
    assert host.events("input") + host.events("output") == [{"layout": "2"}, {"layout": "1"}]
    assert host.events("open") == opened
    assert host.show(name)["accelerators_available"] == "cpu"


def test_v0_reloads_and_is_opened_again_for_the_other_changes(host: Host) -> None:
    name = host.add("framework='legacy'\nfiles=['7.txt', '9.txt']\nmodel='7.txt'")
    assert host.run(name, input0=PAIR) == [8, 9]
    succeeded(host.set(name, "model=9.txt"))
    assert host.events("reload") == [{}] and host.events("open")[-1] == {"hw": "cpu"}
    succeeded(host.set(name, "accelerator=true:gpu,npu"))
    assert host.events("open")[-1] == {"hw": "npu"}
    assert host.run(name, input0=PAIR) == [10, 11]


@pytest.mark.parametrize(
    ("change", "mention"),
    [
        ("model=wide.txt", "ports would change"),
        ("custom=type:int32", "ports would change"),
        ("input=4", "could alter"),
        ("model=absent.txt", "'absent.txt'"),
        ("custom=bad:1", "Invalid argument"),
        ("accelerator=true:npu", "none of the devices"),
        ("colour=red", "no such key"),
    ],
)
def test_a_refused_change_leaves_the_model_as_it_was(host: Host, change: str, mention: str) -> None:
    name = host.add("framework='affine'\nfiles=['two.txt', 'wide.txt']\nmodel='two.txt'")
    assert host.run(name, x=X) == [2, 4, 6]
    assert_failed(host.set(name, "custom=add:1", change), 1, mention)
    assert host.run(name, x=X) == [2, 4, 6]
    assert "custom" not in host.show(name)


def test_an_idle_sub_plugin_is_suspended_or_closed_and_wakes_for_a_run(host: Host) -> None:
    new, old = host.add(f"{AFFINE}suspend=20"), host.add(LEGACY)
    for _ in range(2):
        assert host.run(new, x=X) == [2, 4, 6]
        eventually(lambda: host.show(new)["state"] == "suspended")
    assert len(host.events("suspend")) == len(host.events("resume")) + 1 >= 2

    host.run(old, input0=PAIR)
    succeeded(host.set(old, "suspend=3600000"))
    succeeded(host.set(old, "suspend=20"))
    eventually(lambda: "legacy" not in host.simulation.live())
    assert host.show(old)["state"] == "closed"
    assert host.run(old, input0=PAIR) == [8, 9]


def test_models_share_weights_only_if_their_keys_and_files_are_equal(host: Host) -> None:
    key = "shared-tensor-filter-key='k'"
    tables = (LEGACY + key, LEGACY + key, f"framework='legacy'\nfiles=['9.txt']\n{key}")
    answers = [host.run(host.add(table), input0=PAIR) for table in tables]
    assert answers == [[8, 9], [8, 9], [10, 11]]
    assert sorted(host.simulation.live()) == ["legacy"] * 3 + ["weights"] * 2


def test_a_crash_costs_one_run_and_keeps_the_changes(host: Host) -> None:
    name = host.add(AFFINE)
    with host.load(name) as model:
        succeeded(host.set(name, "custom=add:1"))
        with (
            host.simulation.fault("invoke", "once crash"),
            pytest.raises(libnnmux.Error, match="worker was ended"),
        ):
            model.infer({"x": X})
        assert model.infer({"x": X})[0].tolist() == [3, 5, 7]


@pytest.mark.parametrize(
    ("table", "mention"),
    [
        ("files=['two.txt']", "'framework' must name"),
        ("framework='absent'", "libnnstreamer_filter_absent.so"),
        ("framework='cpp_class'", "C\\+\\+ sub-plugin"),
        ("framework='affine'", "needs a model"),
        ("framework='affine'\nmodel='/nowhere'", "regular file"),
        ("framework='affine'\nfiles=['7.txt']", "Bad message"),
        (f"{AFFINE}inptu='3'", "'inptu': there is no such key"),
        (f"{AFFINE}input='4'", "cannot be set"),
        (f"{AFFINE}input='?3'", "cannot be set"),
        (f"{AFFINE}input='3:0'", "is not extents"),
        (f"{AFFINE}outputtype='int32'", "sub-plugin gives float32"),
        (f"{AFFINE}inputtype='bool'", "'bool'"),
        (f"{AFFINE}accelerator='gpu'", "true or false"),
        (f"{AFFINE}accelerator='true:gpu'\ncustom='without:gpu'", "none of the devices"),
        ("framework='echo'", "does not state its inputs"),
        ("framework='echo'\ninputformat='flexible'", "'outputtype'"),
        ("framework='echo'\ninput='1,1'\ninputtype='int8'", "has 1 items"),
        (f"framework='echo'\ninput='{'1,' * 256}1'", "more than 256"),
        (f"framework='echo'\ninput='{'1:' * 16}1'", "17"),
        ("files=['libnegate.so']\ncustom='kind:both'", "opening it with 'custom'"),
        ("framework='custom'\nfiles=['7.txt']", "opening it with 'custom'"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_model_that_cannot_work_says_why(host: Host, table: str, mention: str) -> None:
    with pytest.raises(libnnmux.Error, match=mention), host.load(host.add(table)):
        pass


def test_a_client_cannot_bring_a_filter_or_its_own_graph(host: Host, tmp_path: Path) -> None:
    graph = write_model(tmp_path / "m.onnx", "g (float[3] x) => (float[3] y) { y = Neg(x) }")
    for path in (NEGATE, host.folder / f"{host.add(AFFINE)}.toml", graph):
        with pytest.raises(libnnmux.Error), libnnmux.load(host.daemon.address, path, "nnstreamer"):
            pass
    assert host.events("open") == []
    result = host.daemon.nnmux("run", graph, "--fill", "x=1", "--device", "nnstreamer")
    assert_failed(result, 1, "only the filters of named models")


def test_a_client_neither_sees_nor_sets_properties(host: Host, monkeypatch) -> None:
    name = host.add(f"{AFFINE}custom='key:hidden'")
    host.run(name, x=X)
    assert host.show(name)["custom"] == "key:hidden"
    monkeypatch.setenv("NNMUX_ADMIN_ADDRESS", host.daemon.address)
    shown = succeeded(host.daemon.nnmux("model", "show", name, "--json"))
    assert json.loads(shown)["state"] == "ready" and "hidden" not in shown
    assert_failed(host.set(name, "custom="), 1, "only an administrator")


@pytest.mark.parametrize("writable", ["settings", "parts/three.txt", "parts", "."])
def test_a_filter_that_other_users_can_change_is_refused(host: Host, writable: str) -> None:
    (host.folder / "parts").mkdir(exist_ok=True)
    (host.folder / "parts/three.txt").write_text("3 3")
    name = host.add("framework='affine'\nfiles=['parts/three.txt']")
    path = host.folder / (f"{name}.toml" if writable == "settings" else writable)
    mode = path.stat().st_mode
    path.chmod(mode | 0o1002)
    try:
        result = host.daemon.nnmux("model", "reload", name)
    finally:
        path.chmod(mode)
    assert_failed(result, 1, "other users can")
    assert str(host.folder) not in result.stderr and host.events("open") == []
    succeeded(host.daemon.nnmux("model", "reload", name))
    assert host.run(name, x=X) == [3, 6, 9]


def test_doctor_names_the_library(host: Host) -> None:
    assert "nnstreamer/libnnstreamer-single.so" in host.daemon.nnmux("doctor").stdout
