from pathlib import Path

import pytest

from tests.harness import packages


@pytest.fixture(scope="session")
def root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The amd64 packages, unpacked."""
    folder = tmp_path_factory.mktemp("root")
    packages.unpack(folder)
    return folder
