"""Each way to run a named model, behind one signature."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from onnx.helper import tensor_dtype_to_np_dtype
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.e2e.test_grpc import call
from tests.harness import libnnmux
from tests.harness.daemon import COMMAND_SECONDS, run_program
from tests.harness.paths import BIN
from tests.harness.remote_daemon import RemoteDaemon, remote_daemon


class Refused(Exception):
    """The interface's own error, as text."""


@contextmanager
def everywhere(folder: Path, config: str = "") -> Iterator[RemoteDaemon]:
    """Serves `folder`/models on every interface. `config` goes on from the table [remote]."""
    (folder / "models").mkdir(exist_ok=True)
    (folder / "nnmux.toml").write_text(
        'admin_socket = "admin.sock"\nmodels.folder = "models"\n[remote]\nlisten = "127.0.0.1:0"\n'
        f'http_listen = "127.0.0.1:0"\nallow_anonymous = true\n{config}'
    )
    with remote_daemon(folder, "--config", folder / "nnmux.toml") as daemon:
        yield daemon


def administer(daemon, *command):
    admin = f"NNMUX_ADMIN_ADDRESS={daemon.folder / 'admin.sock'}"
    return run_program(daemon.socket, "env", admin, BIN / "nnmux", *command)


def channel_to(daemon) -> grpc.Channel:
    return grpc.insecure_channel(f"unix:{daemon.socket}", [("grpc.max_receive_message_length", -1)])


def python_package():
    return pytest.importorskip("nnmux", reason="needs python3-dev and pybind11-dev at build time")


def _library(address, model, feeds):
    try:
        with libnnmux.load(address, model) as loaded:
            return loaded.infer(feeds)
    except libnnmux.Error as error:
        raise Refused(str(error)) from None


def library(daemon, model, feeds):
    return _library(str(daemon.socket), model, feeds)


def remote_library(daemon, model, feeds):
    return _library(daemon.address, model, feeds)


def python(daemon, model, feeds):
    nnmux = python_package()
    try:
        return nnmux.InferenceSession(model, address=daemon.socket).run(None, feeds)
    except nnmux.Error as error:
        raise Refused(str(error)) from None


def command(daemon, model, feeds):
    with tempfile.TemporaryDirectory() as folder:
        options = ["--output-dir", f"{folder}/out"]
        for index, (name, array) in enumerate(feeds.items()):
            np.save(f"{folder}/{index}.npy", array)
            options += ["--input", f"{name}={folder}/{index}.npy"]
        result = run_program(daemon.socket, BIN / "nnmux", "run", model, *options)
        if result.returncode == 1:
            raise Refused(result.stderr.removesuffix("\n"))
        assert result.returncode == 0, result.stderr
        return [np.load(file) for file in sorted(Path(folder, "out").iterdir())]


def stock_grpc(daemon, model, feeds):
    inputs = [{"name": name, "shape": x.shape, "data": x.tobytes()} for name, x in feeds.items()]
    with channel_to(daemon) as channel:
        try:
            answer = call(channel, "Infer", {"model": {"name": model}, "inputs": inputs})
        except grpc.RpcError as error:
            raise Refused(error.details()) from None
    return [
        np.frombuffer(y.data, tensor_dtype_to_np_dtype(y.type)).reshape(y.shape)
        for y in answer.outputs
    ]


def _triton(module, client, model, feeds, infer_options, **data_options):
    inputs = [module.InferInput(n, x.shape, np_to_triton_dtype(x.dtype)) for n, x in feeds.items()]
    for tensor, array in zip(inputs, feeds.values(), strict=True):
        tensor.set_data_from_numpy(array, **data_options)
    with client:
        try:
            return client.infer(model, inputs, **infer_options(client))
        except InferenceServerException as error:
            raise Refused(error.message()) from None


def triton_grpc(daemon, model, feeds):
    client = tritonclient.grpc.InferenceServerClient(f"unix:{daemon.socket}")
    result = _triton(tritonclient.grpc, client, model, feeds, lambda _: {})
    return [result.as_numpy(output.name) for output in result.get_response().outputs]


def _rest(daemon, model, feeds, binary):
    def outputs(client):
        names = [output["name"] for output in client.get_model_metadata(model)["outputs"]]
        return {"outputs": [tritonclient.http.InferRequestedOutput(n, binary) for n in names]}

    address = daemon.address_of("REST")
    client = tritonclient.http.InferenceServerClient(address, network_timeout=COMMAND_SECONDS)
    result = _triton(tritonclient.http, client, model, feeds, outputs, binary_data=binary)
    return [result.as_numpy(output["name"]) for output in result.get_response()["outputs"]]


def rest_binary(daemon, model, feeds):
    return _rest(daemon, model, feeds, binary=True)


def rest_json(daemon, model, feeds):
    return _rest(daemon, model, feeds, binary=False)


SHARED_MEMORY = (library, python, command)
INLINE = (remote_library, stock_grpc, triton_grpc, rest_binary, rest_json)
each_interface = pytest.mark.parametrize("infer", SHARED_MEMORY + INLINE)
