"""The real float models through the daemon and the OpenCL worker, against reference runtimes."""

from collections.abc import Iterator

import pytest

from tests.e2e.support import real_file
from tests.e2e.test_real_models import assert_close
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.peers import reference_outputs
from tests.harness.real_models import FEEDS, relative_error


@pytest.fixture(scope="module")
def shared_daemon() -> Iterator[Daemon]:
    """One for all, so that its worker builds each kernel once."""
    with private_daemon() as running:
        yield running


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("ultraface_rfb320.onnx", "opencl"),
        ("fastestdet.onnx", "opencl"),
        ("resnet_cifar_f32.tflite", "opencl"),
        ("anomaly_f32.tflite", "opencl,cpu"),
        ("magika_v3_3.onnx", "opencl,cpu"),
        ("silero_vad.onnx", "opencl,cpu"),
        ("minilm.onnx", "opencl,cpu"),
    ],
)
def test_float_model(shared_daemon: Daemon, name: str, device: str) -> None:
    path, feeds = real_file(name), FEEDS[name]()
    expected = reference_outputs(path, feeds)
    with libnnmux.load(shared_daemon.address, path, device) as model:
        # A second run finds the first one's leavings in its working memory.
        for _ in range(2):
            assert_close(model.infer(feeds), expected)


def test_fp16_gives_nearly_the_same_answer(shared_daemon: Daemon) -> None:
    name = "resnet_cifar_f32.tflite"
    path, feeds = real_file(name), FEEDS[name]()
    with libnnmux.load(shared_daemon.address, path, "opencl:fp16") as model:
        (ours,), (theirs,) = model.infer(feeds), reference_outputs(path, feeds)
    # Halves have three digits, and floats would agree to six.
    assert 1e-6 < relative_error(ours, theirs) < 1e-2
