"""Certificates and tokens for the tests of remote access, made with the openssl command."""

import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path

SERVER_NAME = "nnmux.test"


def _issue(stem: Path, subject: str, *options: str | Path) -> None:
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    files = ["-keyout", f"{stem}.key", "-out", f"{stem}.crt"]
    command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={subject}", *key, *files]
    subprocess.run([*command, *options], check=True, capture_output=True)


@dataclass(frozen=True)
class Authority:
    stem: Path

    @classmethod
    def create(cls, stem: Path) -> "Authority":
        _issue(stem, stem.name)
        return cls(stem)

    @property
    def certificate(self) -> Path:
        return Path(f"{self.stem}.crt")

    def issue(self, stem: Path, subject: str, alternative_names: str = "") -> tuple[Path, Path]:
        """Writes STEM.crt and STEM.key, and returns their paths."""
        signer = ["-CA", str(self.certificate), "-CAkey", f"{self.stem}.key"]
        names = ["-addext", f"subjectAltName={alternative_names}"] if alternative_names else []
        _issue(stem, subject, *signer, "-addext", "basicConstraints=CA:FALSE", *names)
        return Path(f"{stem}.crt"), Path(f"{stem}.key")

    def issue_for_daemon(self, stem: Path) -> tuple[Path, Path]:
        return self.issue(stem, SERVER_NAME, f"DNS:{SERVER_NAME},DNS:localhost,IP:127.0.0.1")


def write_token(path: Path) -> str:
    token = secrets.token_hex(16)
    path.write_text(token + "\n")
    return token
