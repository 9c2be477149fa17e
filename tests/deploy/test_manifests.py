"""The files that need a container engine to run, checked by the programs that read them."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import pytest
import yaml

from tests.deploy.support import DEPLOY, network, program, running
from tests.e2e.support import succeeded
from tests.harness.credentials import Authority, write_token
from tests.harness.daemon import COMMAND_SECONDS
from tests.harness.paths import BIN
from tests.harness.remote_daemon import run_client, wait_until

MANIFESTS = DEPLOY / "kubernetes"


@pytest.fixture
def kubectl(tmp_path: Path) -> Iterator[list[str]]:
    """The command for a real API server with no nodes, on the loopback of a private namespace."""
    etcd, server, client = (program(name) for name in ("etcd", "kube-apiserver", "kubectl"))
    authority = Authority.create(tmp_path / "ca")
    certificate, key = authority.issue_for_daemon(tmp_path / "server")
    token = write_token(tmp_path / "token")
    (tmp_path / "users").write_text(f"{token},admin,admin,system:masters\n")
    (tmp_path / "kubeconfig").touch()
    options = {
        "etcd-servers": "http://127.0.0.1:2379",
        "bind-address": "127.0.0.1",
        "advertise-address": "10.77.0.1",
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "token-auth-file": tmp_path / "users",
        "service-account-issuer": "https://localhost",
        "service-account-key-file": certificate,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.78.0.0/24",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    with (
        network(1) as (hub, _),
        (tmp_path / "log").open("w") as log,
        running(*hub.enter, etcd, "--data-dir", tmp_path / "etcd", "--unsafe-no-fsync", stderr=log),
        running(*hub.enter, server, *flags, stderr=log) as process,
    ):
        command = [*hub.enter, client, "--server=https://127.0.0.1:6443", f"--token={token}"]
        command += [f"--certificate-authority={authority.certificate}"]
        command += [f"--kubeconfig={tmp_path / 'kubeconfig'}", f"--cache-dir={tmp_path / 'cache'}"]

        def is_ready() -> bool:
            assert process.poll() is None, (tmp_path / "log").read_text()
            time.sleep(0.5)
            return run_client(*command, "get", "--raw=/readyz").returncode == 0

        wait_until(is_ready, "kube-apiserver")
        yield command


def test_the_api_server_accepts_the_manifests(kubectl: list[str]) -> None:
    apply = [*kubectl, "apply", "--validate=strict", "--warnings-as-errors", "-f"]
    succeeded(run_client(*apply, MANIFESTS / "daemon.yaml"))
    # In a cluster, the controller manager makes it.
    succeeded(run_client(*kubectl, "create", "serviceaccount", "default", "--namespace=nnmux"))
    succeeded(run_client(*apply, MANIFESTS))
    listed = run_client(*kubectl, "get", "daemonsets,services,pods", "--namespace=nnmux", "-o=name")
    assert succeeded(listed).split() == [
        "daemonset.apps/nnmux",
        "service/nnmux",
        "service/nnmux-nodes",
        "pod/nnmux-local-client",
    ]

    misspelt = (MANIFESTS / "daemon.yaml").read_text().replace("livenessProbe", "livelinessProbe")
    result = subprocess.run(
        [*apply, "-"], input=misspelt, capture_output=True, text=True, timeout=COMMAND_SECONDS
    )
    assert result.returncode != 0 and "livelinessProbe" in result.stderr


def test_the_daemon_accepts_the_daemon_set_s_configuration(tmp_path: Path) -> None:
    """Each volume becomes a folder here."""
    documents = {
        each["kind"]: each for each in yaml.safe_load_all((MANIFESTS / "daemon.yaml").read_text())
    }
    config = documents["ConfigMap"]["data"]["nnmux.toml"]
    (container,) = documents["DaemonSet"]["spec"]["template"]["spec"]["containers"]
    for mount in container["volumeMounts"]:
        (tmp_path / mount["name"]).mkdir()
        for following in '/"':
            config = config.replace(mount["mountPath"] + following, mount["name"] + following)
    Authority.create(tmp_path / "ca").issue_for_daemon(tmp_path / "tls" / "tls")
    write_token(tmp_path / "tokens" / "cluster")
    (tmp_path / "nnmux.toml").write_text(config)
    succeeded(run_client(BIN / "nnmuxd", "--check", "--config", tmp_path / "nnmux.toml"))


def test_compose_accepts_its_file() -> None:
    command = [program("docker-compose"), "-f", str(DEPLOY / "compose.yaml"), "config"]
    services = json.loads(succeeded(run_client(*command, "--format=json")))["services"]
    build = services["daemon"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()
    assert [volume["target"] for volume in services["client"]["volumes"]] == ["/run/nnmux"]
