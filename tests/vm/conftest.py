from collections.abc import Generator

import pytest

from tests.vm.machine import Machine


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Function,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Shows the guest's log with each failure."""
    report = yield
    if report.failed:
        machines = [value for value in item.funcargs.values() if isinstance(value, Machine)]
        report.sections += [("The guest's log", machine.log()) for machine in set(machines)]
    return report
