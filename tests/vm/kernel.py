"""The guest's kernel, and the initial RAM disk that loads its drivers."""

import lzma
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from tests.harness.paths import CACHE

# Debian 12's default kernel has neither dma-heaps nor udmabuf. This follows the newest 6.12.
METAPACKAGE = "linux-image-6.12-amd64"
BUSYBOX = Path("/bin/busybox")


def fetch_kernel() -> Path:
    """The folder of the unpacked kernel package, which is downloaded once and never installed."""
    folder = CACHE / "vm" / METAPACKAGE
    if folder.is_dir():
        return folder
    depends = subprocess.check_output(["apt-cache", "depends", METAPACKAGE], text=True)
    (package,) = re.findall(r"Depends: (linux-image-\S+)", depends)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        download = ["apt-get", "download", "-qq", "-o", "APT::Sandbox::User=root", package]
        subprocess.run(download, cwd=scratch, check=True, timeout=600)
        (archive,) = Path(scratch).glob("*.deb")
        subprocess.run(["dpkg-deb", "-x", archive, "root"], cwd=scratch, check=True, timeout=600)
        if not folder.is_dir():  # Another run may have fetched it meanwhile.
            shutil.move(Path(scratch) / "root", folder)
    return folder


def load_order(kernel: Path, wanted: Iterable[str]) -> dict[str, bytes]:
    """The modules in `wanted` that are not built in, each after those that it needs."""
    files = {f.name.split(".")[0].replace("-", "_"): f for f in kernel.rglob("*.ko.xz")}
    found: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in found or name not in files:
            return
        module = lzma.decompress(files[name].read_bytes())
        (depends,) = re.findall(rb"\0depends=([^\0]*)", module)
        for needed in depends.decode().replace("-", "_").split(","):
            add(needed)
        found[name] = module

    for name in wanted:
        add(name)
    return found


def cpio_entry(name: str, mode: int, content: bytes = b"") -> bytes:
    """One member of an archive in the kernel's "newc" format."""

    def padded(data: bytes) -> bytes:
        return data + bytes(-len(data) % 4)

    fields = [0, mode, 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0]
    header = "070701" + "".join(f"{field:08x}" for field in fields)
    return padded(f"{header}{name}\0".encode()) + padded(content)


def initramfs(kernel: Path, modules: Iterable[str], script: str) -> bytes:
    """A RAM disk that mounts /dev, /proc and /sys, loads `modules`, and goes on to `script`."""
    ordered = load_order(kernel, modules)
    lines = [
        "#!/busybox sh",
        "set -e",
        "/busybox mkdir -p /boot /dev /proc /sys",
        "/busybox --install -s /boot",
        "export PATH=/boot",
        "mount -t devtmpfs dev /dev",
        "mount -t proc proc /proc",
        "mount -t sysfs sys /sys",
        *(f"insmod /{name}.ko" for name in ordered),
        script,
    ]
    files = {"init": "\n".join(lines).encode(), "busybox": BUSYBOX.read_bytes()}
    files |= {f"{name}.ko": module for name, module in ordered.items()}
    entries = [cpio_entry(name, stat.S_IFREG | 0o755, data) for name, data in files.items()]
    return b"".join(entries) + cpio_entry("TRAILER!!!", 0)
