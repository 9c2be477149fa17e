"""Credentials as people save and misplace them, and what the daemon's log says of strangers."""

import ssl
from contextlib import suppress
from pathlib import Path

import pytest

from tests.e2e.remote_site import TLS, Site, connect, make_site
from tests.e2e.support import assert_failed, succeeded
from tests.harness.paths import BIN
from tests.harness.remote_daemon import remote_daemon, run_client

CAMERA = '[tenants.camera]\ntoken_file = "camera.token"'
RETIRED = "0123456789abcdef" * 2


@pytest.fixture
def site(tmp_path: Path) -> Site:
    return make_site(tmp_path)


def test_a_token_file_may_have_a_mark_comments_and_blank_lines(site: Site) -> None:
    file = site.folder / "camera.token"
    file.write_text(f"\ufeff# The camera's\r\n\r\n#{RETIRED}\r\n {site.token}\t\r\n\r\n")
    with site.daemon(TLS, CAMERA) as daemon:
        succeeded(site.nnmux(daemon, "status", token_file=file))
        assert_failed(site.nnmux(daemon, "status", token=RETIRED), 1, "no tenant's")


def test_emptying_a_token_file_revokes_the_last_token(site: Site) -> None:
    file = site.folder / "camera.token"
    with site.daemon(TLS, CAMERA) as daemon:
        file.write_text(f"#{site.token}\n")
        daemon.reload()
        assert_failed(site.nnmux(daemon, "status", token=site.token), 1, "no tenant's")
        assert_failed(site.nnmux(daemon, "status", token_file=file), 1, "has no token")


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        (f"{RETIRED}\n".encode("utf-16"), "line 1 has a space, or a byte"),
        (f"\nBearer {RETIRED}\n".encode(), "line 2 has a space"),
        (f"{RETIRED}%41".encode(), "line 1 has a %"),
    ],
)
def test_both_ends_say_what_is_wrong_with_one(site: Site, text: bytes, mention: str) -> None:
    file = site.folder / "camera.token"
    file.write_bytes(text)
    for result in (
        run_client(BIN / "nnmuxd", "--check", "--config", site.configure(TLS, CAMERA)),
        run_client(BIN / "nnmux", "status", address="127.0.0.1:1", token_file=file),
    ):
        assert_failed(result, 1, mention)
        assert RETIRED not in result.stderr


@pytest.mark.parametrize(
    "setting",
    [
        f'[tenants.a]\ntoken_file = "{RETIRED}"',
        f'[tenants.a]\ntoken_file = "${RETIRED}"',
        f'[tenants.a]\ntoken_file = ["{RETIRED}"]',
        f'[tenants.a]\ntoken = "{RETIRED}"',
        f'key = "-----BEGIN PRIVATE KEY-----\\n{RETIRED}"\ncertificate = "daemon.crt"\n{CAMERA}',
    ],
)
def test_a_secret_in_place_of_its_path_is_not_repeated(site: Site, setting: str) -> None:
    result = run_client(BIN / "nnmuxd", "--check", "--config", site.configure(setting))
    assert_failed(result, 1, "nnmux.toml:")
    assert RETIRED not in result.stderr


def test_the_client_names_a_wrong_file_or_address(site: Site) -> None:
    def check(mention: str, address: str = "127.0.0.1:1", **files: str) -> None:
        paths = {variable: site.folder / name for variable, name in files.items()}
        assert_failed(run_client(BIN / "nnmux", "status", address=address, **paths), 1, mention)

    check("NNMUX_TLS_CA names has no CERTIFICATE", tls_ca="ca.key")
    check("NNMUX_TLS_KEY names has no PRIVATE KEY", tls_cert="daemon.crt", tls_key="daemon.crt")
    check("expected [tls://]HOST:PORT", address="https://127.0.0.1:1")


def test_grpc_s_traces_do_not_reach_the_log(site: Site) -> None:
    tracing = ["env", "GRPC_VERBOSITY=debug", "GRPC_TRACE=all"]
    config = site.configure(TLS, CAMERA)
    with remote_daemon(site.folder, "--config", config, prefix=tracing) as daemon:
        succeeded(site.nnmux(daemon, "status", token=site.token))
    assert site.token not in daemon.log


def test_strangers_cannot_fill_the_log_or_write_in_it(site: Site) -> None:
    context = ssl.create_default_context(cafile=site.authority.certificate)
    context.check_hostname = False
    with site.daemon() as daemon:
        before = len(daemon.log.splitlines())
        for _ in range(30):
            with connect(daemon) as connection, suppress(ConnectionError):
                connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
                connection.recv(100)
            context.wrap_socket(connect(daemon), server_hostname="a\nforged").close()
        assert 0 < len(daemon.log.splitlines()) - before <= 20
        assert "\nforged" not in daemon.log
