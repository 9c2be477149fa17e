"""Keeps calling the named model `negate` with grpcio, until its standard input closes.

It then prints, as JSON, the number of right answers and the code of each call that it had to make
again. NNMUX_ADDRESS, NNMUX_TOKEN and NNMUX_TLS_CA say where and how.
"""

import json
import os
import struct
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

CALLS_IN_FLIGHT = 6


def main() -> None:
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(Path(os.environ["NNMUX_TLS_CA"]).read_bytes()),
        grpc.access_token_call_credentials(os.environ["NNMUX_TOKEN"]),
    )
    options = [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
    channel = grpc.secure_channel(os.environ["NNMUX_ADDRESS"], credentials, options)
    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
    request, response = (
        GetMessageClass(pool.FindMessageTypeByName(f"nnmux.v1.Infer{side}"))
        for side in ("Request", "Response")
    )
    infer = channel.unary_unary(
        "/nnmux.v1.Inference/Infer", request.SerializeToString, response.FromString
    )
    stop = threading.Event()
    retried: list[str] = []

    def keep_calling() -> int:
        answered = 0
        while not stop.is_set():
            tensor = {"shape": [1], "data": struct.pack("<f", answered)}
            question = request(model={"name": "negate"}, inputs=[tensor])
            try:
                answer = infer(question, timeout=60)
            except grpc.RpcError as error:
                retried.append(error.code().name)
                answer = infer(question, timeout=60)
            assert struct.unpack("<f", answer.outputs[0].data) == (-answered,)
            answered += 1
        return answered

    with ThreadPoolExecutor(CALLS_IN_FLIGHT) as threads:
        callers = [threads.submit(keep_calling) for _ in range(CALLS_IN_FLIGHT)]
        sys.stdin.read()
        stop.set()
        print(json.dumps({"answered": sum(each.result() for each in callers), "retried": retried}))


if __name__ == "__main__":
    main()
