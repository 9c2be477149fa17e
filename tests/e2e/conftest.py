import os
from collections.abc import Iterator

import pytest

from tests.harness.daemon import Daemon, private_daemon

pytest.register_assert_rewrite("tests.e2e.support")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def daemon() -> Iterator[Daemon]:
    """A daemon for one test. The test fails if it dies, or does not stop cleanly."""
    with private_daemon() as running:
        yield running
