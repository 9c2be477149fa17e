"""The packages, in a guest with systemd as init. The tests share it, and run in order."""

import json
import re
import shlex
from collections.abc import Iterator

import pytest

from tests.harness import packages
from tests.harness.paths import BIN, SHAPES
from tests.vm.debian import debian
from tests.vm.machine import Machine

CONFIG = "/etc/nnmux/nnmux.toml"
CLASSIFY = "nnmux run /opt/shapes.onnx --input /opt/circle.png --labels /opt/labels.txt --top 1"
# Generous, for emulation on a busy machine: this only bounds a hang.
WAIT_SECONDS = 180


@pytest.fixture(scope="module")
def machine() -> Iterator[Machine]:
    files = [packages.package(name) for name in packages.NAMES]
    files += [SHAPES / name for name in ("shapes.onnx", "circle.png", "labels.txt")]
    files += [BIN.parent / "tests" / "steady_client"]
    with debian(packages.dependencies(), files) as guest:
        guest.check("dpkg --install /opt/*.deb")
        guest.check(
            "useradd -G nnmux member; useradd -G nnmux,nnmux-realtime urgent; useradd other"
        )
        yield guest


def as_user(user: str, command: str) -> str:
    return f"setpriv --reuid={user} --regid={user} --init-groups --reset-env {command}"


def show(machine: Machine, name: str) -> str:
    return machine.check(f"systemctl show --value --property={name} nnmux.service")


def wait_until(machine: Machine, condition: str) -> None:
    machine.check(f"until {condition}; do sleep 0.3; done", WAIT_SECONDS)


def wait_for_log(machine: Machine, priority: str, text: str) -> None:
    entries = f"journalctl --unit=nnmux --priority={priority}..{priority}"
    wait_until(machine, f"{entries} | grep -F {shlex.quote(text)}")


@pytest.fixture
def steady_client(machine: Machine) -> Iterator[None]:
    """A client that must go on getting right answers in a dma-buf, whatever befalls the daemon."""
    client = as_user("member", "/opt/steady_client /opt/shapes.onnx")
    pid = machine.check(f": >/run/answers; {client} >>/run/answers 2>&1 & echo $!")
    answered = "grep -v unavailable /run/answers"
    try:
        wait_until(machine, answered)
        yield
        machine.check(f"kill -0 {pid} || {{ cat /run/answers; false; }}; : >/run/answers")
        wait_until(machine, answered)
        assert set(machine.check(answered).splitlines()) == {"circle"}
    finally:
        machine.run(f"kill {pid}")


def test_a_non_member_is_refused_and_starts_nothing(machine: Machine) -> None:
    result = machine.run(as_user("other", CLASSIFY))
    assert result.status == 1 and "Permission denied" in result.output
    assert show(machine, "ActiveState") == "inactive"


def test_a_member_activates_the_service_and_runs_a_model(machine: Machine) -> None:
    assert "circle" in machine.check(as_user("member", CLASSIFY))
    assert show(machine, "ActiveState") == "active"
    assert machine.check(f"stat -c %U /proc/{show(machine, 'MainPID')}") == "nnmuxd"
    wait_for_log(machine, "info", "listening on /run/nnmux/nnmux.sock")
    assert machine.check("journalctl --quiet --unit=nnmux --priority=warning") == ""


def test_only_root_administers(machine: Machine) -> None:
    machine.check("cp /opt/shapes.onnx /var/lib/nnmux/models")
    wait_until(machine, as_user("member", CLASSIFY.replace("/opt/shapes.onnx", "shapes")))
    assert machine.run(as_user("member", "nnmux model suspend shapes")).status == 1
    machine.check("nnmux model suspend shapes")
    assert machine.check("stat -c %U:%a /run/nnmux-admin/admin.sock") == "root:600"


def test_realtime_is_for_its_group_and_has_its_priority(machine: Machine) -> None:
    assert machine.run(as_user("member", f"{CLASSIFY} --priority realtime")).status == 1
    machine.check(as_user("urgent", f"{CLASSIFY} --priority realtime"))
    threads = machine.check(f"ps -L -o comm,class,rtprio {show(machine, 'MainPID')}")
    assert re.search(r"realtime-0 +FF +40", threads)


def test_the_daemon_has_the_allocators_and_members_do_not(machine: Machine) -> None:
    for node in ("dma_heap/system", "udmabuf", "dri/card0"):
        assert machine.run(as_user("member", f"test -r /dev/{node}")).status == 1
    status = json.loads(machine.check(as_user("member", "nnmux status --json")))
    states = {allocator["name"]: allocator["state"] for allocator in status["allocators"]}
    assert states["dma-heap"] == "used"
    assert "unavailable" not in states.values(), status["allocators"]


def test_doctor(machine: Machine) -> None:
    assert "gave this user a dma-buf" in machine.check(as_user("member", "nnmux doctor"))
    refused = machine.run(as_user("other", "nnmux doctor"))
    assert refused.status == 1 and "sudo adduser other nnmux" in refused.output


@pytest.mark.parametrize("sandbox", ["namespace", "landlock"])
def test_a_worker_can_sandbox_itself(machine: Machine, sandbox: str) -> None:
    machine.check(f"""
        cp {CONFIG} /run/original.toml
        sed -i '1i workers.sandbox = "{sandbox}"' {CONFIG}
        systemctl restart nnmux
        cp /run/original.toml {CONFIG}
    """)
    assert "circle" in machine.check(as_user("member", f"{CLASSIFY} --device cpu-worker"))


def test_exposure_is_low(machine: Machine) -> None:
    print(machine.check("systemd-analyze security --threshold=25 nnmux.service").splitlines()[-1])


@pytest.mark.usefixtures("steady_client")
def test_a_client_carries_on_after_a_kill(machine: Machine) -> None:
    folder = machine.check("stat -c %i /run/nnmux /run/nnmux/nnmux.sock")
    pid = show(machine, "MainPID")
    machine.check(f"kill -KILL {pid}")
    wait_until(machine, f"! test -e /proc/{pid}")
    assert machine.check("stat -c %i /run/nnmux /run/nnmux/nnmux.sock") == folder


@pytest.mark.usefixtures("steady_client")
def test_a_client_carries_on_after_the_watchdog_fires(machine: Machine) -> None:
    machine.check(f"kill -STOP {show(machine, 'MainPID')}")
    wait_for_log(machine, "warning", "Failed with result 'watchdog'")
    wait_until(machine, "grep unavailable /run/answers")


def test_reload(machine: Machine) -> None:
    pid = show(machine, "MainPID")
    machine.check(f"echo 'wrong = 1' >>{CONFIG}")
    assert machine.run("systemctl reload nnmux").status != 0
    wait_for_log(machine, "err", "limits.wrong")

    socket = "/run/nnmux-tenants/camera/nnmux.sock"
    tenant = f'[tenants.camera]\nsocket = "{socket}"\ngroup = "video"'
    machine.check(f"sed -i /^wrong/d {CONFIG}; echo '{tenant}' >>{CONFIG}; systemctl reload nnmux")
    wait_for_log(machine, "info", f"reloaded {CONFIG}")
    machine.check("useradd -G video camera")
    through_it = f"env NNMUX_ADDRESS={socket} {CLASSIFY}"
    assert "circle" in machine.check(as_user("camera", through_it))
    assert "Permission denied" in machine.run(as_user("member", through_it)).output
    assert show(machine, "MainPID") == pid


@pytest.mark.usefixtures("steady_client")
def test_an_upgrade_keeps_the_configuration_and_restarts(machine: Machine) -> None:
    kept = f"cat {CONFIG}; ls /var/lib/nnmux/models; stat -c %i /run/nnmux/nnmux.sock"
    before = machine.check(f"echo '# Edited.' >>{CONFIG}; {kept}")
    pid = show(machine, "MainPID")
    machine.check("""
        dpkg-deb --raw-extract /opt/nnmux_*.deb /tmp/newer
        sed -i '/^Version:/s/$/+1/' /tmp/newer/DEBIAN/control
        dpkg-deb -Znone --build /tmp/newer /tmp/newer.deb
        dpkg --install /tmp/newer.deb
    """)
    assert machine.check(kept) == before
    assert show(machine, "ActiveState") == "active"
    assert show(machine, "MainPID") != pid


def test_removal_keeps_the_configuration_and_purging_only_the_models(machine: Machine) -> None:
    machine.check("dpkg --remove nnmux")
    machine.check(f"test -f {CONFIG}")
    assert machine.run("pgrep -u nnmuxd").status == 1
    assert "nnmux" not in machine.check("cat /proc/net/unix; getfacl /dev/udmabuf /dev/dma_heap/*")

    machine.check(f"dpkg --purge {' '.join(packages.NAMES)}")
    left = machine.check("find /etc /run/nnmux* /usr /var -path '*nnmux*' 2>/dev/null || true")
    assert left.split() == [
        f"/var/lib/nnmux{part}" for part in ("", "/models", "/models/shapes.onnx")
    ]
