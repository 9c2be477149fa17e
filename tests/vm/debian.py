"""A guest that runs a minimal Debian, with systemd as its init."""

import hashlib
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.harness.paths import CACHE, ROOT
from tests.vm.machine import AGENT, Machine, boot, mount_commands

BASE = ["dbus", "systemd", "systemd-sysv", "udev"]
AGENT_UNIT = f"[Service]\nExecStart=/bin/sh /opt/{AGENT.name}\n"


def root_archive(packages: Iterable[str]) -> Path:
    """A tar file of a system with `packages`. The last one that was made is kept."""
    wanted = ",".join(sorted({*BASE, *packages}))
    archive = CACHE / "vm" / "debian" / f"{hashlib.sha256(wanted.encode()).hexdigest()[:16]}.tar"
    if not archive.exists():
        shutil.rmtree(archive.parent, ignore_errors=True)
        archive.parent.mkdir(parents=True)
        draft = archive.with_name("draft.tar")
        options = ["--variant=apt", f"--include={wanted}", "--dpkgopt=force-unsafe-io"]
        options += [f"--dpkgopt=path-exclude=/usr/share/{f}/*" for f in ("locale", "info")]
        bootstrap = ROOT / "packaging" / "bootstrap.sh"
        subprocess.run([bootstrap, draft, *options], check=True, timeout=1800)
        draft.rename(archive)
    return archive


@contextmanager
def debian(packages: Iterable[str], files: Iterable[Path]) -> Iterator[Machine]:
    """Boots with `packages` installed and copies of `files` in /opt. Its root is in memory."""
    archive = root_archive(packages)
    with tempfile.TemporaryDirectory(prefix="nnmux-files-") as folder:
        for file in [AGENT, *files]:
            shutil.copy(file, folder)
        Path(folder, "agent.service").write_text(AGENT_UNIT)
        shares = [archive.parent, Path(folder)]
        script = f"""
            {mount_commands(shares)}
            cd {shlex.quote(str(archive.parent))}
            mkdir /new
            mount -t tmpfs -o mode=755 root /new
            tar -xf {archive.name} -C /new
            cp {shlex.quote(folder)}/* /new/opt
            chmod -R a+rX /new/opt
            mv /new/opt/agent.service /new/etc/systemd/system
            ln -s ../agent.service /new/etc/systemd/system/multi-user.target.wants/
            exec switch_root /new /sbin/init
        """
        with boot(script, shares) as machine:
            machine.run("systemctl is-system-running --wait")
            yield machine
