"""A model's own state, outside any stream, when the daemon restarts."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.tflite_cases import resources
from tests.e2e.tflite_writer import model_bytes
from tests.harness import libnnmux
from tests.harness.daemon import private_daemon

STATE_LOST = 15


def test_variables_are_never_reset_silently(tmp_path: Path) -> None:
    graphs = next(resources())
    path, socket = tmp_path / "model.tflite", tmp_path / "nnmux.sock"
    path.write_bytes(model_bytes(*graphs))
    feeds = {"": graphs[0].inputs[0].data}
    with ExitStack() as handles:
        with private_daemon(socket=socket) as daemon:
            model = handles.enter_context(libnnmux.load(daemon.address, path))
            (first,), (second,) = model.infer(feeds), model.infer(feeds)
            assert not np.array_equal(first, second)
            used, unused = (handles.enter_context(model.bind(feeds)) for _ in range(2))
            assert used.run() == 0

        with private_daemon(socket=socket):
            for _ in range(2):
                with pytest.raises(libnnmux.Error, match="nnmux_model_reset"):
                    model.infer(feeds)
                assert used.run() == STATE_LOST
            assert unused.run() == 0

            model.reset()
            np.testing.assert_array_equal(model.infer(feeds)[0], first)
            assert used.run() == STATE_LOST
            used.reset()
            assert used.run() == 0
            np.testing.assert_array_equal(model.infer(feeds)[0], second)
