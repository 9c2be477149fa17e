"""The state of streams, where it takes a TFLite model to show it."""

from pathlib import Path

import numpy as np
import pytest

from tests.e2e.tflite_cases import F32, I8, U8, resources, x, y
from tests.e2e.tflite_writer import Op, Subgraph, model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import Daemon


@pytest.mark.parametrize("kind", [I8, U8])
def test_quantised_state_starts_at_its_zero_point(
    daemon: Daemon, tmp_path: Path, kind: str
) -> None:
    state, step, real, total = x(kind, 4), x(kind, 4), y(F32), y(kind)
    ops = Op("DEQUANTIZE", [state], [real]), Op("ADD", [state, step], [total], "Add")
    main = Subgraph(*ops, outputs=[real, total])
    path = tmp_path / "model.tflite"
    path.write_bytes(model_bytes(main))
    with (
        libnnmux.load(daemon.address, path) as model,
        model.stream({main.name(total): main.name(state)}) as stream,
    ):
        (first,), (second,) = (model.infer({"": step.data}, stream) for _ in range(2))
    np.testing.assert_array_equal(first, np.zeros(4))
    real_step = (step.data.astype(float) - step.zero_point) * step.scales[0]
    np.testing.assert_allclose(second, real_step, atol=1e-6)


def test_variables_belong_to_each_stream_and_binding(daemon: Daemon, tmp_path: Path) -> None:
    graphs = next(iter(resources()))
    path = tmp_path / "model.tflite"
    path.write_bytes(model_bytes(*graphs))
    feeds = {"": graphs[0].inputs[0].data}
    with libnnmux.load(daemon.address, path) as model, model.stream({}) as stream:
        expected = [model.infer(feeds, stream)[0] for _ in range(3)]
        assert not np.array_equal(expected[0], expected[1])
        # Binding runs the model once through its handle, to find the outputs' sizes.
        with model.bound(feeds) as run:
            assert (run(), run()) == (0, 0)
        np.testing.assert_array_equal(model.infer(feeds)[0], expected[1])
        np.testing.assert_array_equal(model.infer(feeds)[0], expected[2])
