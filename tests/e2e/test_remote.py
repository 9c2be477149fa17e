"""The TCP listener: who is let in and as whom, and what is cut off."""

import json
import os
import socket
import ssl
import struct
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from itertools import chain
from pathlib import Path

import grpc
import numpy as np
import onnx
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.e2e.remote_site import TENANTS, TLS, Site, connect, make_site
from tests.e2e.support import assert_failed, succeeded, write_model
from tests.e2e.test_grpc import call, needing_weights
from tests.e2e.test_metrics import free_port
from tests.harness.credentials import Authority, write_token
from tests.harness.daemon import COMMAND_SECONDS, Completed
from tests.harness.paths import BIN
from tests.harness.remote_daemon import RemoteDaemon, remote_daemon, run_client, wait_until

SERVING = health_pb2.HealthCheckResponse.SERVING
NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


@pytest.fixture
def site(tmp_path: Path) -> Site:
    return make_site(tmp_path)


def tenant_of(status: Completed) -> str:
    (name,) = {client["tenant"] for client in json.loads(succeeded(status))["clients"]}
    return str(name)


def plain_channel(daemon: RemoteDaemon) -> grpc.Channel:
    return grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)])


def health(channel: grpc.Channel) -> int:
    request = health_pb2.HealthCheckRequest()
    return int(health_pb2_grpc.HealthStub(channel).Check(request, timeout=COMMAND_SECONDS).status)


@pytest.mark.parametrize(
    ("remote", "tenants", "mention"),
    [
        ("", "", "--allow-anonymous"),
        (TLS, "", "token_file or certificate_names"),
        ("allow_anonymous = true", '[tenants.a]\ntoken_file = "camera.token"', "needs TLS"),
        (TLS.replace("client_ca", "#"), TENANTS, "needs remote.client_ca"),
        (TLS.replace("daemon.key", "ca.key"), TENANTS, "the certificate's PEM key"),
        (TLS.replace("daemon.crt", "absent"), TENANTS, "No such file"),
        (TLS, TENANTS + '[tenants.b]\ntoken_file = "camera.token"', "has too"),
        (TLS, '[tenants.a]\ntoken_file = "x.npy"', "a token on each line"),
        (TLS, '[tenants.a]\ntoken_file = "/"', "Is a directory"),
        ('allow_anonymous = true\nanonymous.priority = "realtime"', "", '"normal" or'),
    ],
)
def test_unsafe_settings_are_refused(site: Site, remote: str, tenants: str, mention: str) -> None:
    result = run_client(BIN / "nnmuxd", "--check", "--config", site.configure(remote, tenants))
    assert_failed(result, 1, mention)
    assert site.token not in result.stderr


def test_a_token_is_a_tenant(site: Site) -> None:
    inputs = [*site.inputs, "--output-dir", site.folder]
    with site.daemon() as daemon:
        for model in ("negate", site.folder / "models" / "other.onnx"):
            succeeded(site.nnmux(daemon, "run", model, *inputs, token=site.token))
            np.testing.assert_array_equal(np.load(site.folder / "0.npy"), -np.arange(1000))
            (site.folder / "0.npy").unlink()
        assert_failed(site.nnmux(daemon, "run", "other", token=site.token), 1, "other")
        assert tenant_of(site.nnmux(daemon, "status", "--json", token=site.token)) == "camera"
        user = site.nnmux(daemon, "status", "--json", token_file=site.folder / "user.token")
        assert tenant_of(user) == f"uid:{os.getuid()}"
        for command in (
            ["explain", "negate"],
            ["bench", "negate", "--seconds", "0.05"],
            ["status"],
        ):
            succeeded(site.nnmux(daemon, *command, token=site.token))
        assert "negate" in succeeded(site.nnmux(daemon, "model", "list", token=site.token))


def test_no_or_a_wrong_credential_is_refused(site: Site) -> None:
    stranger = Authority.create(site.folder / "other-ca").issue(site.folder / "forged", "robot")
    unknown = site.authority.issue(site.folder / "unknown", "nobody")
    with site.daemon() as daemon:
        assert_failed(site.nnmux(daemon, "status"), 1, "needs a bearer token")
        wrong = site.nnmux(daemon, "status", token=site.token[:-1])
        assert_failed(wrong, 1, "no tenant's")
        assert site.token[:-1] not in wrong.stderr + daemon.log
        assert_failed(site.nnmux(daemon, "status", tls_cert=stranger[0], tls_key=stranger[1]), 1)
        result = site.nnmux(daemon, "status", tls_cert=unknown[0], tls_key=unknown[1])
        assert_failed(result, 1, "'nobody'")
        assert_failed(run_client(BIN / "nnmux", "status", address=daemon.address), 1, "without TLS")
        # Nor does the client give its token to a daemon that it cannot verify.
        result = site.nnmux(daemon, "status", token=site.token, tls_name="another.test")
        assert_failed(result, 1, "NNMUX_TLS_NAME")
        with site.channel(daemon) as channel:
            assert health(channel) == SERVING
            with pytest.raises(grpc.RpcError) as refusal:
                call(channel, "GetStatus", {})  # It begins with reflection.
            assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED


@pytest.mark.parametrize(("subject", "names"), [("robot", ""), ("x", "URI:spiffe://example/arm")])
def test_a_certificate_is_a_tenant_with_its_limits(site: Site, subject: str, names: str) -> None:
    certificate, key = site.authority.issue(site.folder / "client", subject, names)
    with site.daemon() as daemon:
        status = site.nnmux(daemon, "status", "--json", tls_cert=certificate, tls_key=key)
        assert tenant_of(status) == "robot"
        inputs = site.inputs
        result = site.nnmux(daemon, "run", "negate", *inputs, tls_cert=certificate, tls_key=key)
        assert_failed(result, 1, "tenants.robot.limits.mapped_memory")


def test_anonymous_clients_get_named_models_only(site: Site) -> None:
    flags = [
        "--listen",
        "127.0.0.1:0",
        "--allow-anonymous",
        "--models",
        str(site.folder / "models"),
    ]
    with remote_daemon(site.folder, *flags) as daemon:

        def nnmux(*command: str | Path) -> Completed:
            return run_client(BIN / "nnmux", *command, address=daemon.address)

        succeeded(nnmux("run", "negate", *site.inputs, "--priority", "background"))
        assert_failed(nnmux("run", "negate", *site.inputs, "--priority", "realtime"), 1, "a token")
        assert_failed(nnmux("run", site.folder / "models" / "negate.onnx"), 1, "named models")
        assert_failed(nnmux("model", "pin", "negate"), 1, "over the network")
        assert_failed(nnmux("op", "list"), 1, "named models")
        assert "null" not in succeeded(nnmux("status"))
        assert "no more was checked" in succeeded(nnmux("doctor"))
        for name, request in {
            "ManageModels": {"action": "pin", "name": "negate"},
            "Trace": {"milliseconds": 1},
        }.items():
            with plain_channel(daemon) as channel, pytest.raises(grpc.RpcError) as refusal:
                call(channel, name, request)
            assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED


def test_ipv6_and_lists_with_absent_nodes(site: Site) -> None:
    try:
        absent = socket.socket(socket.AF_INET6)
        absent.bind(("::1", 0))
    except OSError as error:
        pytest.skip(f"needs IPv6 on the loopback: {error}")
    flags = ["--allow-anonymous", "--models", str(site.folder / "models"), "--listen"]
    for host in ("[::1]", "127.0.0.1"):
        with remote_daemon(site.folder, *flags, f"{host}:0") as daemon:
            for address in (daemon.address, f"[::1]:{absent.getsockname()[1]},{daemon.address}"):
                succeeded(run_client(BIN / "nnmux", "run", "negate", *site.inputs, address=address))
    absent.close()


def test_a_session_is_its_tenant_s_alone(site: Site) -> None:
    with site.daemon(TLS + "allow_anonymous = true") as daemon, site.channel(daemon) as channel:
        session = call(channel, "OpenSession", {})
        named = ("nnmux-session", next(session).token)
        get_status = channel.unary_unary("/nnmux.v1.Inference/GetStatus")
        get_status(b"", metadata=[named])
        with pytest.raises(grpc.RpcError, match="no open session of tenant 'camera'"):
            get_status(b"", metadata=[named, ("authorization", f"Bearer {site.token}")])


def test_external_weights_are_uploaded(site: Site) -> None:
    weights = np.arange(200_000, dtype=np.float32)
    graph = "g (float[1] x) => (float[N] y) { y = Add(x, w) }"
    model = onnx.load(write_model(site.folder / "m.onnx", graph))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, site.folder / "m.onnx", save_as_external_data=True, location="m.data")
    np.save(site.folder / "one.npy", np.ones(1, np.float32))
    files: list[str | Path] = [
        site.folder / "m.onnx",
        "--input",
        site.folder / "one.npy",
        "--output-dir",
        site.folder,
    ]
    with site.daemon() as daemon:
        succeeded(site.nnmux(daemon, "run", *files, token=site.token))
    np.testing.assert_array_equal(np.load(site.folder / "0.npy"), weights + 1)


def test_certificates_and_tokens_change_without_a_restart(site: Site) -> None:
    with site.daemon() as daemon:
        (site.folder / "daemon.key").write_text("half of a renewal")
        succeeded(site.nnmux(daemon, "status", token=site.token))
        assert "keeping the old TLS certificate" in daemon.log
        successor = Authority.create(site.folder / "next-ca")
        successor.issue_for_daemon(site.folder / "daemon")
        assert_failed(site.nnmux(daemon, "status", token=site.token), 1)
        succeeded(site.nnmux(daemon, "status", token=site.token, tls_ca=successor.certificate))

        token = write_token(site.folder / "camera.token")
        daemon.reload()
        succeeded(site.nnmux(daemon, "status", token=token, tls_ca=successor.certificate))
        result = site.nnmux(daemon, "status", token=site.token, tls_ca=successor.certificate)
        assert_failed(result, 1, "no tenant's")

        site.configure("allow_anonymous = true")
        daemon.reload()
        assert "changed nothing" in daemon.log


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def begin_call(connection: socket.socket, path: str, size: int) -> None:
    """Sends HTTP/2's preface, a call's headers, and only the length of its message."""
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
    headers |= {"content-type": "application/grpc", "te": "trailers"}
    block = b"".join(
        bytes([0, len(key)]) + key.encode() + bytes([len(value)]) + value.encode()
        for key, value in headers.items()
    )
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0) + frame(4, 1, 0)
    connection.sendall(
        preface + frame(1, 4, 1, block) + frame(0, 0, 1, struct.pack(">BI", 0, size))
    )


def await_hang_up(connection: socket.socket) -> None:
    """Raises TimeoutError if there is none."""
    with suppress(ConnectionError):
        while connection.recv(1 << 16):
            pass


def test_slow_clients_are_cut_off(site: Site) -> None:
    limits = 'allow_anonymous = true\nhandshake_timeout = "300ms"\nrequest_timeout = "500ms"'
    with site.daemon(limits, "") as daemon, ExitStack() as stack, plain_channel(daemon) as channel:
        session = call(channel, "OpenSession", {})
        token = next(session).token
        silent, unary, streaming = (stack.enter_context(connect(daemon)) for _ in range(3))
        begin_call(unary, "/nnmux.v1.Inference/Infer", 100)
        begin_call(streaming, "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", 100)
        for connection in (silent, unary, streaming):
            await_hang_up(connection)
        call(channel, "GetStatus", {}, token)  # A session may be idle for as long as it likes.


def test_a_client_that_does_not_send_its_weights_is_cut_off(site):
    with (
        site.daemon(TLS + 'request_timeout = "500ms"') as daemon,
        site.channel(daemon, site.token) as channel,
        ExitStack() as stack,
    ):
        session = call(channel, "OpenSession", {})
        token = next(session).token
        done = threading.Event()
        stack.callback(done.set)
        parts = chain([{"chunk": needing_weights(), "end_of_file": True}], iter(done.wait, True))
        load = call(channel, "LoadModel", parts, token)
        assert next(load).wanted_file == b"w.bin"
        assert load.code() == grpc.StatusCode.UNAVAILABLE


def test_an_open_reflection_stream_does_not_end_other_calls(site: Site) -> None:
    """grpcurl keeps one for as long as it runs."""
    limits = 'allow_anonymous = true\nrequest_timeout = "300ms"'
    with site.daemon(limits, "") as daemon, plain_channel(daemon) as channel, ExitStack() as stack:
        session = call(channel, "OpenSession", {})
        token = next(session).token
        done = threading.Event()
        stack.callback(done.set)
        reflect = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
        reflection = channel.stream_stream(reflect)(iter(done.wait, True))
        time.sleep(1)
        call(channel, "GetStatus", {}, token)
        assert not reflection.done()


def test_oversized_requests_are_cut_off(site: Site) -> None:
    with site.daemon('allow_anonymous = true\nmessage_size = "64 KiB"', "") as daemon:
        with plain_channel(daemon) as channel, pytest.raises(grpc.RpcError) as refusal:
            call(channel, "Infer", {"inputs": [{"data": bytes(65 << 10)}]})
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        # gRPC alone would wait for all of it.
        with connect(daemon) as connection:
            begin_call(connection, "/nnmux.v1.Inference/Infer", 1 << 30)
            with suppress(ConnectionError):
                for _ in range(40):
                    time.sleep(0.005)  # For the window to open.
                    connection.sendall(frame(0, 0, 1, bytes(1 << 14)))
            await_hang_up(connection)


def test_a_long_header_is_survived_under_a_low_stack_limit(site: Site) -> None:
    metrics = f"127.0.0.1:{free_port()}"
    config = site.configure("allow_anonymous = true", f'[metrics]\nlisten = "{metrics}"')
    flags: list[str | Path] = ["--config", config, "--http-listen", "127.0.0.1:0"]
    with remote_daemon(site.folder, *flags, prefix=["prlimit", f"--stack={1 << 20}"]) as daemon:
        for address in (metrics, daemon.address_of("REST")):
            with closing(HTTPConnection(address, timeout=30)) as connection:
                connection.request("GET", "/", headers={"Range": f"bytes={'1' * 3900}-"})
                assert connection.getresponse().status < 500


def test_a_stranger_s_question_about_health_is_not_read(site: Site) -> None:
    context = ssl.create_default_context(cafile=site.authority.certificate)
    context.set_alpn_protocols(["h2"])
    with (
        site.daemon() as daemon,
        context.wrap_socket(connect(daemon), server_hostname="localhost") as tls,
    ):
        begin_call(tls, "/grpc.health.v1.Health/Check", 200 << 20)
        received = b""
        while b"\x00\x00\x00\x00\x02\x08\x01" not in received:  # SERVING
            received += (more := tls.recv(1 << 16))
            assert more


def test_a_stranger_may_have_few_calls_open(site: Site) -> None:
    with site.daemon() as daemon, site.channel(daemon) as channel:
        watch = health_pb2_grpc.HealthStub(channel).Watch
        watchers = [watch(health_pb2.HealthCheckRequest()) for _ in range(4)]
        assert [next(watcher).status for watcher in watchers] == [SERVING] * 4
        with pytest.raises(grpc.RpcError) as refusal:
            health(channel)
        assert refusal.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_strangers_make_way_for_tenants(site: Site) -> None:
    limits = TLS + 'connections = 4\nhandshake_timeout = "10m"'
    with site.daemon(limits) as daemon, ExitStack() as stack:
        strangers = [stack.enter_context(connect(daemon)) for _ in range(12)]
        for connection in strangers[:8]:
            await_hang_up(connection)
        succeeded(site.nnmux(daemon, "run", "negate", *site.inputs, token=site.token))


def test_anonymous_clients_leave_room_for_tenants(site: Site) -> None:
    credentials = grpc.ssl_channel_credentials(site.authority.certificate.read_bytes())
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    remote = TLS + "connections = 6\nallow_anonymous = true"
    with site.daemon(remote) as daemon, ExitStack() as stack:
        for _ in range(8):
            channel = stack.enter_context(grpc.secure_channel(daemon.address, credentials, options))
            with suppress(grpc.RpcError):
                health(channel)
        succeeded(site.nnmux(daemon, "run", "negate", *site.inputs, token=site.token))


def test_a_drain_reports_not_serving_before_it_refuses_work(site: Site) -> None:
    remote = TLS.replace("client_ca", "#") + 'drain_delay = "10m"'
    with (
        site.daemon(remote, '[tenants.a]\ntoken_file = "camera.token"') as daemon,
        site.channel(daemon) as channel,
    ):
        states = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(states).status == SERVING
        daemon.process.terminate()
        assert next(states).status == NOT_SERVING
        assert health(channel) == NOT_SERVING
        succeeded(site.nnmux(daemon, "run", "negate", *site.inputs, token=site.token))
        daemon.process.terminate()
        wait_until(lambda: daemon.process.poll() is not None, "the daemon to stop")
