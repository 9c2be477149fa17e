"""The plugins' folder and `nnmux op`."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from tests.e2e.plugins import (
    MARKED,
    Registry,
    X,
    copy_plugin,
    eventually,
    marked,
    registry_in,
    save_model,
)
from tests.e2e.support import assert_failed, succeeded
from tests.harness.daemon import Daemon, private_daemon, run_program
from tests.harness.libnnmux import Error, load
from tests.harness.paths import BIN

RELU = "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }"


@pytest.fixture
def registry(tmp_path: Path) -> Iterator[Registry]:
    with registry_in(tmp_path) as running:
        yield running


def test_plugins_last_through_a_restart_until_they_are_removed(tmp_path: Path) -> None:
    with registry_in(tmp_path) as registry:
        added = registry.add("version1", "mark", settings='[shapes]\nFill = "input0"')
        assert [(o["name"], o["target"], o["shape_rule"]) for o in added["operators"]] == [
            ("test::Mark", "cpu", None),
            ("test::Fill", "cpu", "input0"),
        ]
        assert "test::Fill, test::Mark" in succeeded(registry.daemon.nnmux("op", "list"))
        assert "RUNS ON" in succeeded(registry.daemon.nnmux("op", "show", "mark"))
    with registry_in(tmp_path) as registry:
        assert_array_equal(registry.run(MARKED)[0], marked(1))
        assert registry.op("show", "mark") == added
        assert registry.op("remove", "mark") == {"plugins": []}
        with pytest.raises(Error, match="test::Mark"):
            registry.run(MARKED, "cpu")
        assert_failed(registry.daemon.nnmux("op", "remove", "mark"), 1, "no plugin named 'mark'")
    assert not list((tmp_path / "ops").iterdir())


def test_a_replacement_keeps_the_settings_and_takes_the_place_of_loose_files(
    tmp_path: Path,
) -> None:
    copy_plugin("version1", tmp_path / "ops" / "mark.so", '\ufeff[shapes]\r\nFill = "[7]"\r\n')
    with registry_in(tmp_path) as registry:
        plugin = registry.add("version2", "mark", "--override")
        assert (plugin["override"], plugin["operators"][1]["shape_rule"]) == (True, "[7]")
        assert_array_equal(registry.run(MARKED)[0], marked(2))
    assert [path.name for path in (tmp_path / "ops").iterdir()] == ["mark"]


def test_loaded_models_keep_their_version(registry: Registry) -> None:
    address = registry.daemon.address
    registry.add("version1", "mark")
    path = save_model(registry.root / "models" / "named.onnx", MARKED)
    with load(address, path) as upload, load(address, "named", "cpu") as named:
        registry.add("version2", "mark")
        assert_array_equal(registry.run(MARKED)[0], marked(2))
        assert_array_equal(upload.infer({"x": X})[0], marked(1))
        succeeded(registry.daemon.nnmux("model", "suspend", "named"))
        assert_array_equal(named.infer({"x": X})[0], marked(1))

        succeeded(registry.daemon.nnmux("model", "reload", "named"))
        registry.op("remove", "mark")
        succeeded(registry.daemon.nnmux("model", "suspend", "named"))
        assert_array_equal(named.infer({"x": X})[0], marked(2))
        assert_array_equal(upload.infer({"x": X})[0], marked(1))


def test_changes_under_load_fail_no_run(registry: Registry) -> None:
    registry.add("version1", "mark")
    path = registry.model(MARKED)
    stop = threading.Event()
    seen: list[float] = []
    errors: list[Error] = []

    def work() -> None:
        try:
            while not stop.is_set():
                with load(registry.daemon.address, path) as model:
                    marks = {(X - model.infer({"x": X})[0]).mean() for _ in range(20)}
                seen.append(marks.pop() if len(marks) == 1 else -1)
        except Error as error:
            errors.append(error)

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for version in (2, 1, 2):
            registry.add(f"version{version}", "mark")
            registry.add("relu", "relu", "--override")
            registry.op("remove", "relu")
            eventually(lambda mark=1000 * version: bool(errors) or seen[-1:] == [mark])  # type: ignore[misc]
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not errors
    assert set(seen) == {1000, 2000}


def test_an_override_is_not_hidden_by_a_model_that_is_loaded(registry: Registry) -> None:
    with load(registry.daemon.address, registry.model(RELU)) as before:
        registry.add("relu", "relu", "--override")
        assert_array_equal(registry.run(RELU)[0], X + 1000)
        assert_array_equal(before.infer({"x": X})[0], X.clip(0))


def test_a_named_model_that_lacked_an_operator_loads_when_it_comes(tmp_path: Path) -> None:
    (tmp_path / "models").mkdir()
    save_model(tmp_path / "models" / "m.onnx", MARKED)
    (tmp_path / "models" / "m.toml").write_text('preload = true\ndevice = "cpu"')
    with registry_in(tmp_path) as registry:

        def state() -> str:
            shown = registry.daemon.nnmux("model", "show", "m", "--json")
            return str(json.loads(succeeded(shown))["state"])

        eventually(lambda: state() == "failed")
        copy_plugin("version1", tmp_path / "ops" / "mark.so")
        registry.hang_up()
        eventually(lambda: state() == "ready")


def test_clashes_need_an_override(registry: Registry) -> None:
    nnmux, source = registry.daemon.nnmux, registry.root / "source"
    relu = copy_plugin("relu", source / "relu.so")
    assert_failed(nnmux("op", "add", relu), 1, "'Relu' is a built-in", "--override")
    registry.add("version1", "one")
    two = copy_plugin("version2", source / "two.so")
    assert_failed(nnmux("op", "add", two), 1, "'two' and 'one' both have")
    registry.op("add", two, "--override")
    assert_array_equal(registry.run(MARKED)[0], marked(2))
    assert_failed(nnmux("op", "add", two, "--name", "three", "--override"), 1, "both override")
    registry.op("remove", "two")
    assert_array_equal(registry.run(MARKED)[0], marked(1))

    registry.add("relu", "own", settings='domain = "test"')
    assert_array_equal(registry.run(RELU)[0], X.clip(0))
    assert_array_equal(registry.run(RELU.replace("Relu", "test.Relu"))[0], X + 1000)


def test_clashes_in_the_folder_are_errors(tmp_path: Path) -> None:
    for variant in ("version1", "version2", "relu"):
        copy_plugin(variant, tmp_path / "ops" / f"{variant}.so")
    with registry_in(tmp_path) as registry:
        eventually(lambda: set(registry.states().values()) == {"conflict"})
        with pytest.raises(Error, match="'version1' and 'version2' both have"):
            registry.run(MARKED)
        assert_array_equal(registry.run(RELU)[0], X.clip(0))


def test_bad_plugins_stop_neither_the_daemon_nor_the_others(tmp_path: Path) -> None:
    ops = tmp_path / "ops"
    for variant in ("crashing", "hanging", "version1"):
        copy_plugin(variant, ops / f"{variant}.so")
    (ops / "text.so").write_text("not a library")
    (ops / "text.so").chmod(0o644)
    copy_plugin("relu", ops / "misspelt.so", "overide = true")
    bad = {"crashing", "hanging", "text", "misspelt"}
    with registry_in(tmp_path, '[backends.ops]\ninit_timeout = "5s"') as registry:
        assert_array_equal(registry.run(RELU)[0], X.clip(0))
        assert registry.op("show", "hanging")["state"] == "opening"
        assert_array_equal(registry.run(MARKED)[0], marked(1))
        with pytest.raises(Error, match=r"test::Other.*failed to open.*'hanging'"):
            registry.run(MARKED.replace("Mark", "Other"), "cpu")
        assert registry.states() == dict.fromkeys(bad, "failed") | {"version1": "ready"}
        assert "misspelt.toml:1: unknown key" in registry.op("show", "misspelt")["errors"][0]

        registry.op("remove", "hanging")
        checks = json.loads(registry.daemon.nnmux("doctor", "--json").stdout)["checks"]
        verdicts = {c["check"]: c["verdict"] for c in checks if c["check"].startswith("plugin ")}
        faults = {f"plugin {name}": "fault" for name in bad - {"hanging"}}
        assert verdicts == faults | {"plugin version1": "ok"}


def test_a_crash_in_a_run_names_the_plugin_and_spares_other_models(registry: Registry) -> None:
    registry.add("version1", "mark")
    registry.add("relu", "relu", "--override")
    with load(registry.daemon.address, registry.model(RELU)) as other:
        with pytest.raises(Error, match="'mark'"):
            registry.run(MARKED.replace("b = ", "[crash] b = "))
        assert_array_equal(other.infer({"x": X})[0], X + 1000)
    assert_array_equal(registry.run(MARKED)[0], marked(1))


def test_a_refused_plugin_leaves_the_old_one(registry: Registry) -> None:
    before = registry.add("version1", "mark")
    for variant, settings, mention in [
        ("crashing", "", "plugin 'mark'"),
        ("version2", '[shapes]\nFill = "[1, 2"', "mark.toml:2: shapes.Fill is '[1, 2'"),
        ("version2", "[shapes]\nFill = [1, 2]", "a rule in quotes"),
        ("version2", '[shapes]\nFil = "[1]"', "shape rule for 'Fil'"),
        ("version2", 'entry = "other.so"', "'other.so', is not among its files"),
    ]:
        library = copy_plugin(variant, registry.root / "source" / "mark.so", settings)
        assert_failed(registry.daemon.nnmux("op", "add", library), 1, mention)
    for name in ("../out", ".hidden", "a b"):
        result = registry.daemon.nnmux("op", "add", library, "--name", name)
        assert_failed(result, 1, "the plugin's name is")
    assert registry.op("list")["plugins"] == [before]


def test_what_others_can_write_is_refused(tmp_path: Path) -> None:
    ops = tmp_path / "ops"
    copy_plugin("version1", ops / "file.so").chmod(0o664)
    copy_plugin("version1", ops / "settings.so", "override = true")
    (ops / "settings.toml").chmod(0o646)
    copy_plugin("version1", ops / "folder" / "a.so").parent.chmod(0o1777)
    (ops / "link.so").symlink_to(copy_plugin("version1", tmp_path / "open" / "a.so"))
    (tmp_path / "open").chmod(0o777)
    with registry_in(tmp_path) as registry:
        plugins = registry.op("list")["plugins"]
        assert ["other users can write" in p["errors"][0] for p in plugins] == [True] * 4
        assert_failed(registry.daemon.nnmux("op", "add", ops / "file.so"), 1, "chmod go-w")
        ops.chmod(0o777)
        assert_failed(registry.daemon.nnmux("op", "add", ops / "link.so"), 1, f"write '{ops}'")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_another_users_file_is_refused(tmp_path: Path) -> None:
    library = copy_plugin("version1", tmp_path / "ops" / "mark.so")
    os.chown(library, 4242, 4242)
    with registry_in(tmp_path) as registry:
        assert "another user (uid 4242)" in registry.op("show", "mark")["errors"][0]
        assert_failed(registry.daemon.nnmux("op", "add", library), 1, "another user")


def test_only_administrators_change_plugins(registry: Registry) -> None:
    registry.add("version1", "mark")
    address = registry.daemon.address
    ordinary = ("env", f"NNMUX_ADMIN_ADDRESS={address}", BIN / "nnmux", "op")
    for arguments in (("remove", "mark"), ("add", str(registry.root / "source" / "mark.so"))):
        assert_failed(run_program(address, *ordinary, *arguments), 1, "only an administrator")
    shown = succeeded(run_program(address, *ordinary, "show", "mark"))
    assert "test::Mark" in shown
    assert str(registry.root) not in shown


def test_without_a_folder_nothing_is_added_or_started(daemon: Daemon, tmp_path: Path) -> None:
    library = copy_plugin("version1", tmp_path / "mark.so")
    assert_failed(daemon.nnmux("op", "add", library), 1, "--ops DIR", "ops.folder")
    assert "no plugins" in succeeded(daemon.nnmux("op", "list"))
    succeeded(daemon.nnmux("explain", save_model(tmp_path / "m.onnx", RELU), "--runs", "1"))
    backends = json.loads(succeeded(daemon.nnmux("status", "--json")))["backends"]
    assert [b["state"] for b in backends if b["name"] == "ops"] == ["untried"]


def test_a_package_for_a_vendor_is_stored_unopened(registry: Registry) -> None:
    folder = registry.root / "Package"
    for name in ("libUdoAReg.so", "libUdoAImplDsp.so"):
        copy_plugin("crashing", folder / name)
    plugin = registry.op("add", f"{folder}/", "--for", "snpe")
    assert (plugin["name"], plugin["state"], plugin["for"]) == ("Package", "stored", "snpe")
    assert (plugin["entry"], len(plugin["files"])) == ("libUdoAReg.so", 3)
    shown = succeeded(registry.daemon.nnmux("op", "show", "Package"))
    assert "only in the snpe runtime" in shown


def test_a_tenant_has_only_its_share_of_the_workers(tmp_path: Path) -> None:
    with registry_in(tmp_path, "[workers]\nmost = 8") as registry, ExitStack() as held:
        for revision in range(4):
            registry.add("version1", "mark", settings=f"# {revision}")
            held.enter_context(load(registry.daemon.address, registry.model(MARKED)))
        registry.add("version2", "mark")
        with pytest.raises(Error, match=r"its share of workers\.most"):
            registry.run(MARKED)


def test_every_link_on_the_way_to_a_plugin_is_checked(tmp_path: Path) -> None:
    library = copy_plugin("version1", tmp_path / "safe" / "a.so")
    for folder in ("ops", "open"):
        (tmp_path / folder).mkdir(0o755)
    (tmp_path / "open").chmod(0o777)
    (tmp_path / "open" / "a.so").symlink_to(library)
    (tmp_path / "ops" / "detour.so").symlink_to("../open/a.so")
    (tmp_path / "ops" / "direct.so").symlink_to("../safe/a.so")
    (tmp_path / "ops" / "loop.so").symlink_to("loop.so")
    with registry_in(tmp_path) as registry:
        assert registry.states() == {"detour": "failed", "direct": "ready", "loop": "failed"}
        assert "other users can write" in registry.op("show", "detour")["errors"][0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a link away")
def test_another_users_link_is_refused(tmp_path: Path) -> None:
    library = copy_plugin("version1", tmp_path / "safe" / "a.so")
    (tmp_path / "ops").mkdir(0o755)
    link = tmp_path / "ops" / "mark.so"
    link.symlink_to(library)
    os.lchown(link, 4242, 4242)
    with registry_in(tmp_path) as registry:
        assert "another user (uid 4242)" in registry.op("show", "mark")["errors"][0]
        assert_failed(registry.daemon.nnmux("op", "add", link), 1, "another user")


def test_a_name_that_a_restart_would_pass_over_is_refused(registry: Registry) -> None:
    library = copy_plugin("version1", registry.root / "source" / "lost+found.so")
    assert_failed(registry.daemon.nnmux("op", "add", library), 1, "the file system's")


@pytest.mark.parametrize(("folder", "names"), [("nnmux/ops", ["mark"]), ("other/state", [])])
def test_the_services_state_folder_is_the_default(tmp_path, monkeypatch, folder, names) -> None:
    (tmp_path / folder).parent.mkdir(0o755)
    copy_plugin("version1", tmp_path / folder / "mark.so")
    monkeypatch.setenv("STATE_DIRECTORY", f"{tmp_path}:{tmp_path / folder}")
    with private_daemon() as daemon:
        assert list(Registry(daemon, tmp_path).states()) == names
