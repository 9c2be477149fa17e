"""Runs each tests/vm/*_test.cc where the devices that it needs exist."""

import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.harness.paths import BIN
from tests.vm.machine import Machine, host_programs

PROGRAMS = sorted(f"vm_{source.stem}" for source in Path(__file__).parent.glob("*_test.cc"))


@pytest.fixture(scope="module")
def machine() -> Iterator[Machine]:
    with host_programs(BIN.parent) as running:
        yield running


@pytest.mark.parametrize("node", ["dma_heap/system", "udmabuf", "dri/card0", "video0"])
def test_the_guest_has_the_device(machine: Machine, node: str) -> None:
    machine.check(f"test -c /dev/{node}")


@pytest.mark.parametrize("program", PROGRAMS)
def test_program_passes_and_skips_nothing(machine: Machine, program: str) -> None:
    output = machine.check(shlex.quote(str(BIN.parent / "tests" / program)))
    assert "[  SKIPPED ]" not in output and "[  PASSED  ] 0 tests" not in output, output
