"""What the tests of the TCP listener share."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import numpy as np

from tests.e2e.support import write_model
from tests.harness.credentials import Authority, write_token
from tests.harness.daemon import Completed
from tests.harness.paths import BIN
from tests.harness.remote_daemon import RemoteDaemon, remote_daemon, run_client

NEGATE = "g (float[N] x) => (float[N] y) { y = Neg(x) }"
TLS = 'certificate = "daemon.crt"\nkey = "daemon.key"\nclient_ca = "ca.crt"\n'
TENANTS = f"""
[tenants.camera]
token_file = "camera.token"
models = ["negate"]
[tenants.robot]
certificate_names = ["robot", "spiffe://example/arm"]
limits.mapped_memory = "1 KiB"
[users.{os.getuid()}]
token_file = "user.token"
"""


@dataclass(frozen=True)
class Site:
    """A folder with models, an authority, the daemon's certificate and two tokens."""

    folder: Path
    authority: Authority
    token: str

    @property
    def inputs(self) -> list[str | Path]:
        return ["--input", self.folder / "x.npy"]

    def configure(self, remote: str, tenants: str = "") -> Path:
        path = self.folder / "nnmux.toml"
        start = 'models.folder = "models"\n[remote]\nlisten = "127.0.0.1:0"\n'
        path.write_text(start + remote + "\n" + tenants)
        return path

    @contextmanager
    def daemon(self, remote: str = TLS, tenants: str = TENANTS) -> Iterator[RemoteDaemon]:
        with remote_daemon(self.folder, "--config", self.configure(remote, tenants)) as daemon:
            yield daemon
        assert self.token not in daemon.log

    def nnmux(
        self, daemon: RemoteDaemon, *command: str | Path, **variables: str | Path
    ) -> Completed:
        variables = {"tls_ca": self.authority.certificate} | variables
        return run_client(BIN / "nnmux", *command, address=daemon.address, **variables)

    def channel(self, daemon: RemoteDaemon, token: str = "") -> grpc.Channel:
        credentials = grpc.ssl_channel_credentials(self.authority.certificate.read_bytes())
        if token:
            bearer = grpc.access_token_call_credentials(token)
            credentials = grpc.composite_channel_credentials(credentials, bearer)
        return grpc.secure_channel(daemon.address, credentials, [("grpc.enable_http_proxy", 0)])


def make_site(folder: Path) -> Site:
    (folder / "models").mkdir()
    for name in ("negate", "other"):
        write_model(folder / "models" / f"{name}.onnx", NEGATE)
    np.save(folder / "x.npy", np.arange(1000, dtype=np.float32))
    authority = Authority.create(folder / "ca")
    authority.issue_for_daemon(folder / "daemon")
    write_token(folder / "user.token")
    return Site(folder, authority, write_token(folder / "camera.token"))


def connect(daemon: RemoteDaemon) -> socket.socket:
    host, port = daemon.address.split(":")
    return socket.create_connection((host, int(port)), timeout=30)
