"""The simulated RKNN runtime must notice mistakes, or the tests that use it would show little."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.e2e.support import write_model
from tests.harness.paths import ROOT
from tests.vendors.common.simulation import Simulation
from tests.vendors.rknn.conformance import wrap

# Python can load only the plain build, not one with sanitizers.
LIBRARY = ROOT / "build" / "tests" / "vendors" / "rknn" / "librknnrt.so"
KEEP_PRIORITY = 0x2000
QUERY_INPUT = 1
ATTRIBUTE_BYTES = 376


class Caller:
    """One context, for an image of 2 x 5 pixels whose rows the NPU pads to 16."""

    def __init__(self, folder: Path) -> None:
        graph = "g (float[1, 1, 2, 5] x) => (float[1, 1, 2, 5] y) { y = Neg(x) }"
        model = wrap(write_model(folder / "m.onnx", graph), type="int8").read_bytes()
        self.rknn = ctypes.CDLL(str(LIBRARY))
        self.rknn.rknn_create_mem.restype = ctypes.c_void_p
        self.context = ctypes.c_uint64()
        code = self.rknn.rknn_init(
            ctypes.byref(self.context), model, len(model), KEEP_PRIORITY, None
        )
        assert code == 0

    def bind_input(self, size: int) -> None:
        attributes = ctypes.create_string_buffer(ATTRIBUTE_BYTES)
        self.rknn.rknn_query(self.context, QUERY_INPUT, attributes, ATTRIBUTE_BYTES)
        attributes[340] = b"\3"  # The type: uint8.
        memory = ctypes.c_void_p(self.rknn.rknn_create_mem(self.context, size))
        self.rknn.rknn_set_io_mem(self.context, memory, attributes)

    def run_too_soon(self) -> None:
        self.rknn.rknn_run(self.context, None)

    def run_on_another_thread(self) -> None:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(self.run_too_soon).result()

    def ignore_the_stride(self) -> None:
        self.bind_input(2 * 5)

    def mix_the_interfaces(self) -> None:
        self.bind_input(2 * 16)
        self.rknn.rknn_inputs_set(self.context, 0, None)

    def import_a_memfd(self) -> None:
        with open(os.memfd_create("tensor"), "wb") as file:
            self.rknn.rknn_create_mem_from_fd(self.context, file.fileno(), None, 0, 0)

    def leak_memory(self) -> None:
        self.rknn.rknn_create_mem(self.context, 1)
        self.rknn.rknn_destroy(self.context)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (Caller.run_too_soon, "the inputs were not set"),
        (Caller.run_on_another_thread, "belongs to thread"),
        (Caller.ignore_the_stride, "size is 10, below 32"),
        (Caller.mix_the_interfaces, "interfaces are mixed"),
        (Caller.import_a_memfd, "is not a dma-buf"),
        (Caller.leak_memory, "1 memories were not destroyed"),
    ],
)
def test_a_mistake_is_a_violation(
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
    mistake: Callable[[Caller], None],
    complaint: str,
) -> None:
    monkeypatch.setenv("NNMUX_SIMULATION", str(tmp_path))
    (tmp_path / "journal").touch()
    simulation = Simulation(tmp_path)
    caller = Caller(tmp_path)
    assert sorted(simulation.live()) == ["context", "weights"]
    mistake(caller)
    (violation,) = simulation.events("violation")
    assert complaint in violation.fields["text"]
