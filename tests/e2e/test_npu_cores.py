"""Sharing an NPU's cores, on the simulated RKNN runtime."""

import json
import time

import pytest

from tests.e2e.support import assert_failed, succeeded
from tests.harness.daemon import COMMAND_SECONDS
from tests.harness.libnnmux import Priority
from tests.harness.npu_load import CORES, CoreUse, busy_clients, npu_daemon

THIRTY = [2 + number % 5 for number in range(30)]


def wait_until(condition):
    deadline = time.monotonic() + COMMAND_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_runs(clients, models, count):
    goal = {model: clients.runs[model] + count for model in models}
    wait_until(lambda: all(clients.runs[model] >= goal[model] for model in models))


@pytest.mark.parametrize("cap", [3, 2])
def test_thirty_models_load_the_cores_evenly_within_the_cap(cap):
    def is_even():
        busy = CoreUse.of(simulation).busy_seconds
        return min(busy) > 0.8 * max(busy)

    with npu_daemon(THIRTY, f"most_in_flight = {cap}") as (daemon, simulation):
        with busy_clients(daemon, range(30), Priority.NORMAL) as clients:
            wait_for_runs(clients, range(30), 10)
            wait_until(is_even)  # A busy machine can stall one core's thread for a while.
        use = CoreUse.of(simulation)
    assert clients.faults == []
    assert use.most_in_flight == cap


def test_the_other_cores_go_on_while_one_hangs_and_it_is_then_rested():
    with (
        npu_daemon(THIRTY, "run_timeout = '3s'") as (daemon, simulation),
        busy_clients(daemon, range(30), Priority.NORMAL) as clients,
    ):
        wait_for_runs(clients, range(30), 2)
        with simulation.fault("job.core1", "hang"):
            wait_until(lambda: simulation.events("fault"))
            (hang,) = simulation.events("fault")
            wait_until(lambda: clients.faults)
            meanwhile = CoreUse.of(simulation, hang.nanoseconds, hang.nanoseconds + 3 * 10**9)
            wait_for_runs(clients, range(30), 3)
            assert len(simulation.events("fault")) == 1
        assert meanwhile.jobs[0] > 0 and meanwhile.jobs[2] > 0
        (fault,) = clients.faults
        assert "hung for 3000 ms while running a model on core 1" in fault
    assert clients.faults == [fault]


def test_a_reserved_core_runs_only_realtime_work():
    with npu_daemon([2] * 4, "reserved_cores = 1") as (daemon, simulation):
        with busy_clients(daemon, range(4), Priority.NORMAL) as clients:
            wait_for_runs(clients, range(4), 10)
            assert set(CoreUse.of(simulation).jobs) == {0, 1}
            succeeded(daemon.nnmux("run", "m0", "--fill", "x=1", "--priority", "realtime"))
        assert CoreUse.of(simulation).jobs[CORES - 1] == 1


def test_a_stream_is_admitted_by_the_npus_cores_and_not_the_cpus():
    def stream(rate):
        options = ("--priority", "realtime", "--rate", rate, "--seconds", "0.5", "--json")
        return daemon.nnmux("bench", "m0", *options)

    with npu_daemon([40], "most_in_flight = 1") as (daemon, _):
        assert json.loads(succeeded(stream("4")))["per_second"] > 0
        assert_failed(stream("23.5"), 1, "the stream does not fit")


def test_reserving_every_core_is_refused():
    with npu_daemon([1], "reserved_cores = 3") as (daemon, _):
        assert_failed(daemon.nnmux("run", "m0", "--fill", "x=1"), 1, "[backends.rknn]", "0 to 2")


def test_a_new_worker_gets_a_realtime_runs_model_before_the_others():
    with (
        npu_daemon([2] * 9) as (daemon, simulation),
        busy_clients(daemon, range(8), Priority.NORMAL),
        busy_clients(daemon, [8], Priority.REALTIME) as urgent,
    ):
        wait_for_runs(urgent, [8], 1)
        first = simulation.events("begin")[0].process

        def served_anew():
            events = simulation.events("begin")
            return list(dict.fromkeys(e.fields["model"] for e in events if e.process != first))

        with simulation.fault("rknn_init", "sleep 200"), simulation.fault("job", "once crash"):
            wait_until(lambda: "m8" in served_anew())
        # Others can be first only while its client has yet to ask again.
        assert served_anew().index("m8") < 6
