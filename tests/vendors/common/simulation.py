"""A test's side of a simulated runtime. journal.h, faults.h and cpu_model.h give the formats."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.daemon import START_AND_STOP_SECONDS, Daemon, private_daemon
from tests.harness.paths import BIN


def wrap(onnx_file: Path, suffix: str, magic: bytes, settings: dict[str, str]) -> Path:
    """Writes a simulated vendor's file beside an ONNX one."""
    lines = "".join(f"{key}={value}\n" for key, value in settings.items())
    path = onnx_file.with_suffix(suffix)
    path.write_bytes(magic + f"\nnnmux-simulated\n{lines}\n".encode() + onnx_file.read_bytes())
    return path


@dataclass(frozen=True)
class Event:
    nanoseconds: int
    process: int
    thread: int
    name: str
    fields: dict[str, str]


@dataclass(frozen=True)
class Simulation:
    folder: Path

    def config(self, vendor: str) -> str:
        """The table [backends.VENDOR] that picks the simulated library. More keys may follow."""
        return f"""[backends.{vendor}]
            library_path = ['{BIN.resolve().parent / "tests" / "vendors" / vendor}']
            devices = ['{self.folder}']
            environment.NNMUX_SIMULATION = '{self.folder}'
            """

    @contextmanager
    def fault(self, point: str, action: str) -> Iterator[None]:
        path = self.folder / f"fault.{point}"
        (self.folder / "draft").write_text(action)
        (self.folder / "draft").rename(path)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

    def events(self, *names: str) -> list[Event]:
        """All of them, or those that have one of these names, in order."""
        events = []
        for line in (self.folder / "journal").read_text().split("\n")[:-1]:
            nanoseconds, process, thread, name, *rest = line.split("\t")
            if not names or name in names:
                fields = dict(field.split("=", 1) for field in rest)
                events.append(Event(int(nanoseconds), int(process), int(thread), name, fields))
        return events

    def live(self) -> list[str]:
        """The kinds of the objects that exist, in workers that have not been ended."""
        live = {}
        for event in self.events("create", "destroy"):
            if event.name == "create":
                live[event.process, event.fields["id"]] = event.fields["kind"]
            else:
                del live[event.process, event.fields["id"]]
        return [kind for (process, _), kind in live.items() if Path(f"/proc/{process}").exists()]

    def assert_released(self) -> None:
        """Waits for it, as a daemon releases a model some time after its last handle."""
        deadline = time.monotonic() + START_AND_STOP_SECONDS
        while self.live() and time.monotonic() < deadline:
            time.sleep(0.01)
        assert not self.live(), f"never released: {self.live()}"


@contextmanager
def simulated_daemon(
    vendor: str, *options: str | Path, config: str = ""
) -> Iterator[tuple[Daemon, Simulation]]:
    """A private daemon whose backend `vendor` has its simulated library.

    `config` goes on from that backend's table. Raises at the end if a rule of the vendor's was
    broken, or, unless there are named models to hold them, if objects were never released.
    """
    with tempfile.TemporaryDirectory(prefix="simulation-") as folder:
        simulation = Simulation(Path(folder))
        (simulation.folder / "journal").touch()
        config_file = simulation.folder / "nnmux.toml"
        config_file.write_text(simulation.config(vendor) + config)
        try:
            with private_daemon("--config", config_file, *options) as daemon:
                yield daemon, simulation
                if "--models" not in options:
                    simulation.assert_released()
        finally:
            violations = [event.fields["text"] for event in simulation.events("violation")]
            assert not violations, f"the vendor's rules were broken: {violations}"
