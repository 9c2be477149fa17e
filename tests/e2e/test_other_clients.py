"""What one client does, or has done to it, while others use the daemon."""

import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import grpc
import numpy as np
import pytest
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from tests.e2e.interfaces import (
    administer,
    each_interface,
    everywhere,
    library,
    python,
    python_package,
)
from tests.e2e.monitored import row
from tests.e2e.oip import ask, connect
from tests.e2e.plugins import copy_plugin
from tests.e2e.support import assert_failed, succeeded, write_model
from tests.e2e.test_grpc import call
from tests.harness import libnnmux
from tests.harness.daemon import run_program
from tests.harness.paths import BIN
from tests.harness.remote_daemon import RemoteDaemon, wait_until

COUNT = """g (int64[1] trips) => (int64[1] y) <bool go = {1}, int64[1] zero = {0}> {
    n = Squeeze(trips)
    y = Loop(n, go, zero) <body = b (int64 i, bool c, int64[1] v) => (bool d, int64[1] w)
        <int64[1] one = {1}> { d = Identity(c) w = Add(v, one) }> }"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("others")
    for name in ("models", "ops"):
        (folder / name).mkdir(0o755)
    write_model(folder / "models" / "count.onnx", COUNT)
    config = '[ops]\nfolder = "ops"\n[tenants.container]\nsocket = "container/nnmux.sock"'
    with everywhere(folder, config) as daemon:
        yield daemon


def trips(count):
    return {"trips": np.array([count], np.int64)}


@pytest.fixture(scope="module")
def half_a_second(server):
    """The number of trips that take so much of the CPU's time."""
    trial = 20_000
    with libnnmux.load(str(server.socket), "count") as model, model.bind(trips(trial)) as binding:
        libnnmux.check(binding.run())
        return round(trial * 0.5 / binding.device_seconds())


def status(server):
    return json.loads(succeeded(administer(server, "status", "--json")))


def running(server):
    return sum(device["running"] for device in status(server)["devices"])


def run_without_end(folder, infer, count):
    os.setsid()
    while True:
        infer(RemoteDaemon(None, folder), "count", trips(count))


@each_interface
def test_a_client_is_killed_in_a_long_run(server, half_a_second, infer):
    if infer is python:
        python_package()
    arguments = (server.folder, infer, half_a_second)
    client = multiprocessing.get_context("spawn").Process(target=run_without_end, args=arguments)
    client.start()
    try:
        wait_until(lambda: running(server), "the run")
        os.killpg(client.pid, signal.SIGKILL)
    finally:
        client.kill()
        client.join()
    # The one client that is left is the one that asks.
    wait_until(lambda: len(status(server)["clients"]) == 1 and not running(server), "its end")
    assert library(server, "count", trips(3))[0] == 3


@each_interface
def test_a_model_is_unloaded_in_another_clients_run(server, half_a_second, infer):
    administrator = tritonclient.grpc.InferenceServerClient(f"unix:{server.folder}/admin.sock")
    with administrator, ThreadPoolExecutor() as threads:
        run = threads.submit(infer, server, "count", trips(half_a_second))
        while not run.done():
            with libnnmux.load(str(server.socket), "count"):
                administrator.unload_model("count")
            time.sleep(0.02)
        assert run.result()[0] == half_a_second


def test_python_lets_go_of_its_input_in_a_long_run(server, half_a_second):
    nnmux = python_package()
    session = nnmux.InferenceSession("count", address=server.socket)
    inputs = {"trips": nnmux.shared_array([half_a_second], np.int64)}
    binding = session.bind(inputs, {"y": nnmux.shared_zeros(1, np.int64)})
    with ThreadPoolExecutor() as threads:
        run = threads.submit(binding.run)
        wait_until(lambda: running(server) or run.done(), "the run")
        inputs.clear()
        binding.inputs.clear()
        assert run.result()[0] == half_a_second


def test_an_upload_outlives_its_first_loader(server):
    file = write_model(server.folder / "upload.onnx", COUNT.replace("zero = {0}", "zero = {10}"))
    with ExitStack() as second:
        with libnnmux.load(str(server.socket), file):
            model = second.enter_context(libnnmux.load(str(server.socket), file))
            assert row(status(server)["models"], label="upload.onnx")["clients"] == 2
        wait_until(lambda: row(status(server)["models"], label="upload.onnx")["clients"] == 1, "it")
        assert model.infer(trips(3))[0] == 13


def test_a_client_cannot_unload_for_others(server):
    with (
        tritonclient.grpc.InferenceServerClient(f"unix:{server.socket}") as client,
        pytest.raises(InferenceServerException, match="administrat"),
    ):
        client.unload_model("count")
    with closing(connect(server)) as connection:
        assert ask(connection, "/v2/repository/models/count/unload", {})[0] == 403


@pytest.mark.parametrize("socket", ["run/nnmux.sock", "container/nnmux.sock"])
def test_root_in_a_container_cannot_install_a_plugin(server, tmp_path, socket):
    """The caller is root or the daemon's own user, and has one socket under another path."""
    mounted = tmp_path / "nnmux.sock"
    os.link(server.folder / socket, mounted)
    plugin = copy_plugin("version1", tmp_path / "mark.so")
    for variables in ([], [f"NNMUX_ADMIN_ADDRESS={mounted}"]):
        result = run_program(mounted, "env", *variables, BIN / "nnmux", "op", "add", plugin)
        assert_failed(result, 1, "administrat")
    request = {"action": "add", "name": "mark"}
    request["files"] = [{"name": "mark.so", "content": plugin.read_bytes()}]
    with grpc.insecure_channel(f"unix:{mounted}") as channel:
        with pytest.raises(grpc.RpcError, match="only an administrator may add") as refusal:
            call(channel, "ManageOps", request)
        assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED
    assert not list((server.folder / "ops").iterdir())
