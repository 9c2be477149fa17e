"""ONNX Runtime's options, so that `import nnmux as ort` works. The daemon decides all of these."""

from enum import IntEnum
from types import SimpleNamespace

PROVIDER = "NnmuxExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions(SimpleNamespace):
    """Takes any attribute. None has an effect."""

    # Those that programs commonly read, with ONNX Runtime's defaults.
    enable_cpu_mem_arena = True
    enable_mem_pattern = True
    enable_profiling = False
    execution_mode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads = 0
    intra_op_num_threads = 0

    def add_session_config_entry(self, key: str, value: str) -> None:
        setattr(self, key, value)

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """The daemon plans for each shape that it meets."""


class RunOptions(SimpleNamespace):
    """Takes any attribute. None has an effect."""

    def add_run_config_entry(self, key: str, value: str) -> None:
        setattr(self, key, value)


def disable_telemetry_events() -> None:
    """nnmux sends none."""


def set_default_logger_severity(level: int) -> None:
    """The package logs nothing."""


def get_device() -> str:
    """Where the caller's arrays are. `InferenceSession.device` says where a model runs."""
    return "CPU"


def get_available_providers() -> list[str]:
    """Programs commonly insist on the second."""
    return [PROVIDER, "CPUExecutionProvider"]
