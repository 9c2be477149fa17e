"""Models and daemons for the tests of the Open Inference Protocol."""

import http.client
import json
from contextlib import contextmanager
from pathlib import Path

from tests.e2e.support import write_model
from tests.harness.remote_daemon import remote_daemon

TYPES = {
    "BOOL": "bool",
    **{
        f"{kind}{bits}": f"{kind.lower()}{bits}"
        for kind in ("INT", "UINT")
        for bits in (8, 16, 32, 64)
    },
    "FP16": "float16",
    "FP32": "float",
    "FP64": "double",
}

SUMS = """g (float[N,4] a, float[N,4] b) => (float[N,4] sum, float[N,4] difference) {
  sum = Add(a, b) difference = Sub(a, b) }"""
TOTAL = """g (float[2] x, float[N] before) => (float[2] y, float[N] after) {
  y = Add(x, before) after = Identity(y) }"""
# It runs for as long as it is told to.
LOOP = """g (int64 count) => (float y) <bool go = {1}, float zero = {0}> {
  y = Loop(count, go, zero) <body = b (int64 i, bool c, float v) => (bool d, float w) {
    d = Identity(c) w = Cos(v) }> }"""


def write_models(folder: Path) -> Path:
    folder.mkdir()
    for name, kind in TYPES.items():
        write_model(
            folder / f"{name}.onnx", f"g ({kind}[N] x) => ({kind}[N] y) {{y = Identity(x)}}"
        )
    write_model(folder / "sums.onnx", SUMS)
    (folder / "sums.toml").write_text('labels.sum = "directions.txt"')
    (folder / "directions.txt").write_text("north\r\neast\nsouth\n")
    for name, timeout in (("total", "1m"), ("brief", "50ms")):
        write_model(folder / f"{name}.onnx", TOTAL)
        (folder / f"{name}.toml").write_text(
            f'[sequence]\nidle_timeout = "{timeout}"\n'
            'feedback.before = {output = "after", shape = [2]}'
        )
    write_model(folder / "loop.onnx", LOOP)
    for version, operator in ((1, "Abs"), (3, "Neg")):
        (folder / "versioned" / str(version)).mkdir(parents=True)
        graph = f"g (float[2] x) => (float[2] y) {{y = {operator}(x)}}"
        write_model(folder / "versioned" / str(version) / "model.onnx", graph)
    (folder / "broken.onnx").write_bytes(b"no model")
    return folder


@contextmanager
def serving(folder: Path, config: str = "allow_anonymous = true"):
    """`config` goes on from the table [remote]."""
    file = folder / "nnmux.toml"
    file.write_text(f'[remote]\nlisten = "127.0.0.1:0"\nhttp_listen = "127.0.0.1:0"\n{config}')
    models = write_models(folder / "models")
    options = ["--models", models, "--config", file, "--admin-socket", folder / "admin.sock"]
    with remote_daemon(folder, *options) as daemon:
        yield daemon


def connect(daemon, context=None) -> http.client.HTTPConnection:
    address = daemon.address_of("REST")
    if context is None:
        return http.client.HTTPConnection(address, timeout=60)
    return http.client.HTTPSConnection(address, timeout=60, context=context)


def ask(connection, path: str, body=None, headers=None):
    """Returns the status and the JSON of the answer."""
    if isinstance(body, dict):
        body = json.dumps(body)
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    response = connection.getresponse()
    return response.status, json.loads(response.read())


def one_input(datatype: str, data: list, **parameters) -> dict:
    # The data comes first, as nothing says that its type must.
    tensor = {"data": data, "name": "x", "datatype": datatype, "shape": [len(data)]}
    return {"inputs": [tensor], "parameters": parameters}
