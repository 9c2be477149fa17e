"""A virtual machine with real dma-buf devices, software emulation and no network."""

import base64
import select
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.paths import MODELS, ROOT
from tests.vm.kernel import fetch_kernel, initramfs

AGENT = Path(__file__).with_name("agent.sh")
MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "vgem", "vivid"]
KERNEL_OPTIONS = [
    *("console=ttyS0", "loglevel=5", "panic=-1"),
    *("systemd.journald.forward_to_console", "systemd.getty_auto=no", "systemd.show_status=no"),
    *("mitigations=off", "cryptomgr.notests"),  # These would only slow the emulation down.
]
# Generous, for emulation on a busy machine: these only bound a hang.
BOOT_SECONDS = 600
COMMAND_SECONDS = 600
LOG_LINES = 50


@dataclass(frozen=True)
class Result:
    status: int
    output: str  # Standard output and standard error together.


class Machine:
    def __init__(self, qemu: subprocess.Popen[bytes], console: Path) -> None:
        assert qemu.stdin and qemu.stdout
        self._to_guest, self._from_guest, self._console = qemu.stdin, qemu.stdout, console
        self._read_line(BOOT_SECONDS)

    def run(self, script: str, seconds: int = COMMAND_SECONDS) -> Result:
        """Runs `script` as root under `sh -e`, and kills it after `seconds`."""
        self._to_guest.write(b"%d %s\n" % (seconds, base64.b64encode(script.encode())))
        self._to_guest.flush()
        status, _, output = self._read_line(seconds + 60).partition(b" ")
        return Result(int(status), base64.b64decode(output).decode(errors="replace"))

    def check(self, script: str, seconds: int = COMMAND_SECONDS) -> str:
        """The output of a script that must succeed."""
        result = self.run(script, seconds)
        if result.status != 0:
            raise RuntimeError(f"{script}\nexit status {result.status}:\n{result.output}")
        return result.output.strip()

    def log(self) -> str:
        """The end of the guest's console."""
        return "\n".join(self._console.read_text(errors="replace").splitlines()[-LOG_LINES:])

    def _read_line(self, seconds: int) -> bytes:
        if not select.select([self._from_guest], [], [], seconds)[0]:
            raise TimeoutError(f"the guest was silent for {seconds} s:\n{self.log()}")
        if line := self._from_guest.readline():
            return line
        raise RuntimeError(f"the guest stopped:\n{self.log()}")


def escaped(path: Path) -> str:
    """As one value in an option of QEMU's."""
    return str(path).replace(",", ",,")


def mount_commands(shares: Sequence[Path]) -> str:
    """Mounts each of `shares` where the host has it."""
    options = "ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000"
    places = [shlex.quote(str(share)) for share in shares]
    return "\n".join(
        f"mkdir -p {place}; mount -t 9p -o {options} share{index} {place}"
        for index, place in enumerate(places)
    )


@contextmanager
def boot(script: str, shares: Sequence[Path]) -> Iterator[Machine]:
    """Boots into `script`, which must lead to AGENT. The guest can read `shares`, and no more."""
    kernel = fetch_kernel()
    (image,) = kernel.glob("boot/vmlinuz-*")
    with tempfile.TemporaryDirectory(prefix="nnmux-vm-") as folder:
        console, ram_disk = Path(folder) / "console", Path(folder) / "initramfs"
        console.touch()
        ram_disk.write_bytes(initramfs(kernel, MODULES, script))
        command = [
            # With a thread for each processor, one can keep a stale translation of code that the
            # kernel patches as it boots, which ends in a panic on an int3.
            *("qemu-system-x86_64", "-accel", "tcg,thread=single"),
            *("-cpu", "max", "-smp", "2", "-m", "2G"),
            *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
            *("-kernel", str(image), "-initrd", str(ram_disk), "-serial", f"file:{console}"),
            *("-append", " ".join(KERNEL_OPTIONS)),
            *("-chardev", "stdio,id=agent,signal=off", "-device", "virtio-serial-pci"),
            *("-device", "virtserialport,chardev=agent"),
        ]
        for index, share in enumerate(shares):
            access = "security_model=none,readonly=on,multidevs=remap"
            command += ["-virtfs", f"local,path={escaped(share)},mount_tag=share{index},{access}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
            try:
                yield Machine(qemu, console)
            finally:
                qemu.kill()


@contextmanager
def host_programs(*folders: Path) -> Iterator[Machine]:
    """A guest without an init, which runs programs from /usr, the checkout and `folders`."""
    wanted = {Path("/usr"), Path("/etc/alternatives"), ROOT, MODELS, *folders}
    shares = sorted(f for f in wanted if f.is_dir() and not wanted.intersection(f.parents))
    script = f"""
        mkdir -p /etc /run /tmp /var/tmp /dev/shm
        chmod 1777 /tmp /var/tmp /dev/shm
        chmod 755 /
        printf 'root:x:0:0::/:\\nnobody:x:65534:65534::/:\\n' >/etc/passwd
        ifconfig lo up
        {mount_commands(shares)}
        for folder in bin sbin lib lib64; do ln -s usr/$folder /$folder; done
        export PATH=/usr/bin:/usr/sbin:/boot HOME=/tmp NNMUX_IN_VM=1
        export NNMUX_MODELS={shlex.quote(str(MODELS))}
        exec /bin/sh {shlex.quote(str(AGENT))}
    """
    with boot(script, shares) as machine:
        yield machine
