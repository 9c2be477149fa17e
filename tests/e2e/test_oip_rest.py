"""REST with bad bodies, slow clients, credentials and a drain."""

import gzip
import json
import random
import socket
import ssl
import time
from contextlib import closing, suppress

import pytest

from tests.e2e.oip import ask, connect, one_input, serving
from tests.harness.credentials import Authority, write_token
from tests.harness.remote_daemon import wait_until

INFER = "/v2/models/FP32/infer"
GOOD = one_input("FP32", [1.5, -2])
LIMITS = 'message_size = "1 MiB"\nrequest_timeout = "2s"\nhandshake_timeout = "2s"'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("rest"), f"allow_anonymous = true\n{LIMITS}") as daemon:
        yield daemon


@pytest.fixture
def connection(server):
    with closing(connect(server)) as made:
        yield made


def open_socket(daemon):
    host, port = daemon.address_of("REST").split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def read_to_end(client):
    received = b""
    with suppress(ConnectionError):
        while more := client.recv(1 << 16):
            received += more
    return received


def exchange(daemon, request: bytes) -> bytes:
    with open_socket(daemon) as client:
        client.sendall(request)
        return read_to_end(client)


def tensor(datatype: str, shape: str, data: str) -> str:
    return f'{{"inputs":[{{"name":"x","datatype":"{datatype}","shape":{shape},"data":{data}}}]}}'


def test_a_body_may_be_nested_chunked_or_bare(connection):
    rows = {"datatype": "FP32", "shape": [1, 4], "data": [[1, 2e0, 3, 1e-60]]}
    body = {"inputs": [rows | {"name": name} for name in "ab"], "id": '"[', "other": [[[[1]]]]}
    body["outputs"] = [{"name": "sum", "parameters": {"classification": 1}}, {"name": "difference"}]
    status, answer = ask(connection, "/v2/models/sums/versions/1/infer", json.dumps(body, indent=1))
    assert (status, answer["id"]) == (200, '"[')
    assert [each["data"] for each in answer["outputs"]] == [["6.000000:2:south"], [0, 0, 0, 0]]
    text = json.dumps(GOOD).encode()
    assert ask(connection, INFER, iter([text[:9], text[9:]]))[1]["outputs"][0]["data"] == [1.5, -2]
    connection.request(
        "POST", "/v2/models/INT16/infer", b"abcd", {"Inference-Header-Content-Length": 0}
    )
    response = connection.getresponse()
    header = json.loads(response.read(int(response.headers["Inference-Header-Content-Length"])))
    assert (header["outputs"][0]["shape"], response.read()) == ([2], b"abcd")


def test_a_float_is_rounded_once_and_a_tiny_one_is_zero(connection):
    def echo(datatype, data):
        body = tensor(datatype, f"[{data.count(',') + 1}]", data)
        answer = ask(connection, f"/v2/models/{datatype}/infer", body)[1]
        return [repr(value) for value in answer["outputs"][0]["data"]]

    # As doubles, these lie exactly between two floats.
    assert echo("FP32", "[7.038531e-26,16777217.0000000001]") == ["7.038531e-26", "16777218.0"]
    for datatype in ("FP16", "FP32", "FP64"):
        assert echo(datatype, "[1e-400,-1e-400]") == ["0.0", "-0.0"]
    assert echo("FP32", "[1e-45]") == ["1e-45"] and echo("FP64", "[5e-324]") == ["5e-324"]


BAD_BODIES = [
    ("FP32", "", "not JSON"),
    ("FP32", "[]", "expected an object"),
    ("FP32", '{"inputs":', "ends in the middle"),
    ("FP32", '{"inputs":7}', "inputs is number, expected array"),
    ("FP32", '{"inputs":[[[1]]]}', "expected an object"),
    ("FP32", '{"inputs":[{"name":"x","datatype":"FP32","shape":[1]}]}', "data is missing"),
    ("FP32", "[" * 500_000, "levels deep"),
    ("FP32", '{"id":"' + "x" * 500_000 + '"}', "beside its tensors"),
    ("FP32", tensor("FP33", "[1]", "[1]"), "'FP33'"),
    ("FP32", tensor("FP32", "[2]", "[1]"), "needs 8 bytes, but its data has 4"),
    ("FP32", tensor("FP32", "[-1]", "[1]"), "input 'x'"),
    ("FP32", tensor("FP32", "[1.5]", "[1]"), "shape: element 0 is '1.5'"),
    ("FP32", tensor("FP32", f"[{2**62}]", "[1]"), "input 'x'"),
    ("FP32", tensor("FP32", str([1] * 17), "[1]"), "more than 16 dimensions"),
    ("FP32", tensor("FP32", "[2]", "[1 2]"), "out of place"),
    ("FP32", tensor("FP32", "[1]", "[1,]"), "out of place"),
    ("FP32", tensor("FP32", "[1]", "[null]"), "element 0 is 'null'"),
    ("FP32", tensor("FP32", "[1]", "[1e39]"), "that FP32 can hold"),
    ("FP64", tensor("FP64", "[1]", "[-1e400]"), "that FP64 can hold"),
    ("FP16", tensor("FP16", "[1]", "[70000]"), "that FP16 can hold"),
    ("INT8", tensor("INT8", "[2]", "[-128,-129]"), "element 1 is '-129'"),
    ("INT32", tensor("INT32", "[1]", "[NaN]"), "that INT32 can hold"),
    ("UINT8", tensor("UINT8", "[1]", "[-1]"), "that UINT8 can hold"),
    ("UINT64", tensor("UINT64", "[1]", f"[{2**64}]"), "that UINT64 can hold"),
    ("BOOL", tensor("BOOL", "[1]", "[2]"), "that BOOL can hold"),
    ("FP32", one_input("FP32", [1], priority=-1), "priority is -1"),
    ("FP32", one_input("FP32", [1], timeout="soon"), "timeout is 'soon'"),
    ("total", one_input("FP32", [1, 2], sequence_id="x" * 129), "at most 128"),
]


@pytest.mark.parametrize(("model", "body", "mention"), BAD_BODIES, ids=range(len(BAD_BODIES)))
def test_a_bad_body_is_refused_and_the_connection_goes_on(connection, model, body, mention):
    status, answer = ask(connection, f"/v2/models/{model}/infer", body)
    assert status in (400, 429) and mention in answer["error"]
    assert connection.sock is not None and ask(connection, INFER, GOOD)[0] == 200


def test_binary_sizes_must_add_up(connection):
    def send(claimed, sent, header=None):
        given = {"name": "x", "datatype": "FP32", "shape": [1]}
        text = json.dumps({"inputs": [given | {"parameters": {"binary_data_size": claimed}}]})
        headers = {"Inference-Header-Content-Length": header or len(text)}
        return ask(connection, INFER, text.encode() + bytes(sent), headers)[1]

    assert send(4, 4)["outputs"][0]["data"] == [0]
    assert "only 4 bytes left" in send(2**64 - 1, 4)["error"]
    assert "1 bytes that no binary_data_size claims" in send(4, 5)["error"]
    assert "the body has only" in send(4, 4, header=999)["error"]
    assert "expected one number" in send(4, 4, header="-1")["error"]


def test_mangled_bodies_get_an_answer(connection):
    chance = random.Random(1)
    original = json.dumps(one_input("FP32", [1.5, 2], timeout=0) | {"outputs": [{"name": "y"}]})
    for _ in range(1500):
        body = bytearray(original.encode())
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(body))
            body[at : at + chance.randint(0, 2)] = [chance.choice(b'[]{}",:\\-.e09 \xff\x00')]
        assert ask(connection, INFER, bytes(body))[0] in (200, 400, 429)


def test_unknown_paths_and_methods(connection):
    for path in ("/", "/v2/models", "/v2/models/FP32/infer", "/v2/models/%ff%00", "/" * 8000):
        assert ask(connection, path)[0] == 404
    connection.request("DELETE", "/v2")
    assert connection.getresponse().status == 405


def test_oversized_requests_are_cut_off(server, connection):
    large = b" " * (8 << 20)
    for body, headers in (
        (large, {}),
        (iter([large]), {}),
        (gzip.compress(large), {"Content-Encoding": "gzip"}),
    ):
        status, answer = ask(connection, INFER, body, headers)
        assert status == 413 and "remote.message_size" in answer["error"]
    endless = b"GET /v2 HTTP/1.1\r\n" + b"a: b\r\n" * 20_000
    assert exchange(server, endless).startswith(b"HTTP/1.1 400")


def test_a_probe_gets_one_answer_and_its_range_is_not_read(server):
    for header in (b"Range: bytes=" + b"1" * 8100 + b"-", b"rANGE:no range"):
        probe = b"GET /v2/health/live HTTP/1.1\r\n" + header + b"\r\n\r\n"
        answer = exchange(server, probe * 2)
        assert answer.startswith(b"HTTP/1.1 200") and answer.count(b'{"live":true}') == 1


def test_a_body_is_never_taken_for_a_request(server):
    inner = b"GET /v2 HTTP/1.1\r\n\r\n"
    length = b"Content-Length: %d\r\n" % len(inner)
    for head in (
        b"GET /v2 HTTP/1.1\r\n" + length,
        b"GET /v2 HTTP/1.1\r\nContent-Length: %30\r\n",
        b"POST /v2/repository/index HTTP/1.1\r\nContent-Length: 0\r\n" + length,
        b"POST /v2/repository/index HTTP/1.1\r\nTransfer-Encoding: chunked\r\n" + length,
    ):
        assert exchange(server, head + b"\r\n" + inner).count(b"HTTP/1.1 ") == 1
    chunked = b"POST /v2/repository/index HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert exchange(server, chunked + b"2\r\n{}more\r\n" + inner).count(b"HTTP/1.1 ") == 1
    last = b"GET /v2 HTTP/1.1\r\nConnection: close\r\n\r\n"
    pipelined = b"POST /v2/repository/index HTTP/1.1\r\n\r\n" + inner + last
    assert exchange(server, pipelined).count(b"HTTP/1.1 200") == 3


@pytest.mark.parametrize(
    "line",
    [
        b"Content-Length: 20\n",
        b"Content-Length : 20\r\n",
        b"A: b\r\n Content-Length: 20\r\n",
        b"A: b\rContent-Length: 20\r\n",
        b"Content-Length 20\r\n",
        b"Content-Length: +0\r\n",
        b"Transfer-Encoding\t: chunked\r\n",
    ],
)
def test_a_header_that_a_proxy_may_read_differently_is_refused(server, line):
    inner = b"GET /v2 HTTP/1.1\r\n\r\n"
    answer = exchange(server, b"POST /v2/repository/index HTTP/1.1\r\n" + line + b"\r\n" + inner)
    assert answer.startswith(b"HTTP/1.1 400") and answer.count(b"HTTP/1.1 ") == 1
    assert b"expected" in answer


def test_slow_clients_are_cut_off_and_hold_up_nobody(server, connection):
    silent, stalled, dripping = (open_socket(server) for _ in range(3))
    stalled.sendall(f"POST {INFER} HTTP/1.1\r\nContent-Length: 99\r\n\r\n{{".encode())
    dripping.sendall(b"GET /v2 HTTP/1.1\r\n")
    assert ask(connection, INFER, GOOD)[0] == 200
    with pytest.raises(ConnectionError):
        for _ in range(600):
            dripping.sendall(b"x")
            time.sleep(0.1)
    assert read_to_end(silent) == b"" and b"request_timeout" in read_to_end(stalled)


def test_a_client_that_leaves_takes_its_run_along(server, connection):
    def failures():
        statistics = ask(connection, "/v2/models/loop/stats")[1]["model_stats"][0]
        return statistics["inference_stats"]["fail"]["count"]

    with closing(connect(server)) as leaving:
        given = {"name": "count", "datatype": "INT64", "shape": [], "data": [1 << 40]}
        body = json.dumps({"inputs": [given]})
        assert ask(leaving, "/v2/models/loop/infer", body.replace(str(1 << 40), "1"))[0] == 200
        leaving.request("POST", "/v2/models/loop/infer", body)
        time.sleep(1)
    wait_until(failures, "the run to be cancelled")


def test_tls_with_tokens_and_certificates(tmp_path):
    authority = Authority.create(tmp_path / "authority")
    authority.issue_for_daemon(tmp_path / "daemon")
    token = write_token(tmp_path / "token")
    config = """certificate = "daemon.crt"
        key = "daemon.key"
        client_ca = "authority.crt"
        [tenants.one]
        token_file = "token"
        models = ["FP*"]
        [tenants.two]
        certificate_names = ["camera"]"""
    context = ssl.create_default_context(cafile=authority.certificate)
    with serving(tmp_path, config) as daemon:
        client, bearer = connect(daemon, context), {"Authorization": f"Bearer {token}"}
        assert ask(client, "/v2/health/ready") == (200, {"ready": True})
        assert ask(client, INFER, GOOD)[0] == ask(client, "/v2")[0] == 401
        assert ask(client, INFER, GOOD, {"Authorization": "Bearer wrong"})[0] == 401
        large = one_input("FP32", [0.25] * 200_000)
        assert ask(client, INFER, large, bearer)[1]["outputs"][0]["data"] == [0.25] * 200_000
        assert ask(client, "/v2/models/sums", None, bearer)[0] == 404
        index = ask(client, "/v2/repository/index", "", bearer)[1]
        assert [each["name"] for each in index] == ["FP16", "FP32", "FP64"]
        assert not exchange(daemon, b"GET /v2 HTTP/1.1\r\n\r\n").startswith(b"HTTP")

        context.load_cert_chain(*authority.issue(tmp_path / "camera", "camera"))
        status, answer = ask(connect(daemon, context), "/v2/models/FP32/stats")
        assert status == 200 and answer["model_stats"][0]["inference_count"] == 0
        assert token not in daemon.log


def test_a_drain_finishes_the_request_that_has_begun(tmp_path):
    with serving(tmp_path, 'allow_anonymous = true\ndrain_delay = "1m"') as daemon:
        idle = open_socket(daemon)
        daemon.process.terminate()
        wait_until(lambda: ask(connect(daemon), "/v2/health/ready")[0] == 400, "the announcement")
        client = connect(daemon)
        assert ask(client, INFER, GOOD)[0] == 200 and client.sock is None
        given = {"name": "count", "datatype": "INT64", "shape": [], "data": [1 << 40]}
        body = json.dumps({"inputs": [given], "parameters": {"timeout": 2_000_000}})
        assert ask(client, "/v2/models/loop/ready")[0] == 400
        client.request("POST", "/v2/models/loop/infer", body)
        time.sleep(1)
        daemon.process.terminate()  # It ends the delay.
        assert client.getresponse().status == 504
        assert read_to_end(idle) == b""
        assert daemon.process.wait(60) == 0 and "without waiting" not in daemon.log


def test_labels_must_lie_in_the_models_folder(server, connection):
    models = server.folder / "models"
    (models / "nosy.onnx").write_bytes((models / "FP32.onnx").read_bytes())
    (models / "nosy.toml").write_text('labels = "../nnmux.toml"')
    wait_until(lambda: ask(connection, "/v2/models/nosy")[0] == 400, "the settings to be read")
    assert "in this folder" in ask(connection, "/v2/models/nosy")[1]["error"]
