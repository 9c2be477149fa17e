"""The real models through the daemon, against reference runtimes and known answers."""

from pathlib import Path

import numpy as np
import pytest

from tests.e2e.support import real_file, succeeded
from tests.harness import libnnmux
from tests.harness.daemon import Daemon, private_daemon
from tests.harness.libnnmux import Array, Feeds
from tests.harness.peers import reference_outputs
from tests.harness.real_models import (
    FEEDS,
    QUANTISED,
    imagenet_feeds,
    magika_feeds,
    minilm_feeds,
    piper_feeds,
    relative_error,
    silero_feeds,
)

# Of the reference output's largest magnitude.
FLOAT_TOLERANCE = 1e-4
# A quantised operator may be one step off, as test_quantised_operators.py checks. That adds up over
# a whole model, as it does between LiteRT's own sets of kernels.
QUANTISED_STEPS = 8
# The same for float outputs, as a relative root mean square.
QUANTISED_ERROR = 0.1


def assert_close(actual: list[Array], expected: list[Array]) -> None:
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.abs(ours - theirs).max() <= FLOAT_TOLERANCE * np.abs(theirs).max()


def assert_agrees(daemon: Daemon, name: str, *all_feeds: Feeds) -> None:
    path = real_file(name)
    with libnnmux.load(daemon.address, path) as model:
        for feeds in all_feeds:
            expected = reference_outputs(path, feeds)
            assert_close(model.infer(feeds), expected)
            # A second run finds the first one's leavings in its working memory.
            assert_close(model.infer(feeds), expected)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("name", [name for name in FEEDS if name not in QUANTISED])
def test_float_model(name: str, threads: str) -> None:
    with private_daemon("--threads", threads) as daemon:
        assert_agrees(daemon, name, FEEDS[name]())


def both_outputs(daemon: Daemon, name: str) -> tuple[Array, Array]:
    """nnmux's and the reference's, for a model that has one."""
    path, feeds = real_file(name), FEEDS[name]()
    with libnnmux.load(daemon.address, path) as model:
        (ours,), (theirs,) = model.infer(feeds), reference_outputs(path, feeds)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    return ours, theirs


@pytest.mark.parametrize("name", [n for n in QUANTISED if "tflite" in n and "movenet" not in n])
def test_quantised_classifier(daemon: Daemon, name: str) -> None:
    ours, theirs = both_outputs(daemon, name)
    assert ours.argmax() == theirs.argmax()
    assert np.abs(ours.astype(int) - theirs).max() <= QUANTISED_STEPS


@pytest.mark.parametrize("name", [name for name in QUANTISED if "qdq" in name])
def test_quantised_onnx_model(daemon: Daemon, name: str) -> None:
    assert relative_error(*both_outputs(daemon, name)) <= QUANTISED_ERROR


def test_dynamic_quantisation_loses_no_more_than_in_onnx_runtime(daemon: Daemon) -> None:
    # One value that rounds the other way changes the roundings of every later layer. So the two
    # runtimes agree exactly on some inputs and differ by 0.13 on others, and the float model, from
    # which both are 0.2 away, is the steadier measure.
    ours, theirs = both_outputs(daemon, "minilm_int8.onnx")
    (exact,) = reference_outputs(real_file("minilm.onnx"), FEEDS["minilm_int8.onnx"]())
    loss = relative_error(theirs, exact)
    assert relative_error(ours, exact) <= 1.1 * loss
    assert relative_error(ours, theirs) <= loss


def test_movenet_finds_the_same_joints(daemon: Daemon) -> None:
    real_file("grace_hopper.bmp")
    ours, theirs = (output[0, 0] for output in both_outputs(daemon, "movenet_int8.tflite"))
    # A joint's place is an arg-max, which is a toss-up for those that the picture does not show.
    seen = theirs[:, 2] > 0.4
    assert seen.sum() >= 5
    # Two cells of its 48x48 grid. LiteRT's own sets of kernels are more than one apart here.
    np.testing.assert_allclose(ours[seen, :2], theirs[seen, :2], atol=2 / 48)


def test_minilm_at_any_batch_and_length(daemon: Daemon) -> None:
    shapes = [(1, 1), (1, 7), (3, 17), (8, 33), (1, 512), (1, 7)]
    assert_agrees(daemon, "minilm.onnx", *(minilm_feeds(*shape) for shape in shapes))


def test_magika_at_any_batch(daemon: Daemon) -> None:
    assert_agrees(daemon, "magika_v3_3.onnx", *map(magika_feeds, (2, 5, 1)))


def test_resnet50_in_a_batch(daemon: Daemon) -> None:
    assert_agrees(daemon, "resnet50.onnx", imagenet_feeds(3))


def test_piper_at_any_length(daemon: Daemon) -> None:
    assert_agrees(daemon, "piper_voice.onnx", *map(piper_feeds, (3, 21)))


def test_piper_never_says_a_sentence_the_same_way_twice(daemon: Daemon) -> None:
    feeds = dict(piper_feeds(21)) | {"scales": np.array([0.667, 1, 0.8], np.float32)}
    with libnnmux.load(daemon.address, real_file("piper_voice.onnx")) as model:
        (first,), (second,) = model.infer(feeds), model.infer(feeds)
    assert 0.01 < np.abs(first).max() <= 1
    assert not np.array_equal(first, second)


def test_silero_at_both_rates(daemon: Daemon) -> None:
    settings = [(16000, 1), (8000, 1), (16000, 3), (8000, 2), (16000, 1)]
    assert_agrees(daemon, "silero_vad.onnx", *(silero_feeds(*setting) for setting in settings))


def test_silero_carries_its_state(daemon: Daemon) -> None:
    path = real_file("silero_vad.onnx")
    ours = theirs = dict(silero_feeds())
    with libnnmux.load(daemon.address, path) as model:
        for _ in range(5):
            actual, expected = model.infer(ours), reference_outputs(path, theirs)
            assert_close(actual, expected)
            ours, theirs = ours | {"state": actual[1]}, theirs | {"state": expected[1]}


IMAGENET = ("--mean", "123.675,116.28,103.53", "--scale", "1/58.395,1/57.12,1/57.375")


@pytest.mark.parametrize(
    ("model", "options", "picture", "number", "label"),
    [
        ("mobilenet_v2_uint8.tflite", (), "grace_hopper.bmp", 653, "military uniform"),
        ("mobilenet_v2_uint8.tflite", (), "cat_720p.jpg", 286, "Egyptian cat"),
        # ResNet-50 has no background class.
        ("resnet50.onnx", IMAGENET, "grace_hopper.bmp", 652, "military uniform"),
    ],
)
def test_known_class(
    daemon: Daemon, model: str, options: tuple[str, ...], picture: str, number: int, label: str
) -> None:
    files = ("--input", real_file(picture), "--labels", real_file("imagenet_labels.txt"))
    lines = succeeded(daemon.nnmux("run", real_file(model), *files, *options)).splitlines()
    assert len(lines) == 5
    assert lines[0].split(maxsplit=2)[::2] == [str(number), label]


def test_known_face(daemon: Daemon, tmp_path: Path) -> None:
    model, picture = real_file("ultraface_rfb320.onnx"), real_file("grace_hopper.bmp")
    options = ("--mean", "127", "--scale", "1/128")
    succeeded(daemon.nnmux("run", model, "--input", picture, *options, "--output-dir", tmp_path))
    scores, boxes = np.load(tmp_path / "0.npy")[0, :, 1], np.load(tmp_path / "1.npy")[0]
    assert scores.max() > 0.99
    np.testing.assert_allclose(boxes[scores.argmax()], [0.339, 0.202, 0.700, 0.555], atol=0.01)
