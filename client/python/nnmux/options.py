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

    def add_session_config_entry(self, key: str, value: str) -> None:
        setattr(self, key, value)


class RunOptions(SimpleNamespace):
    """Takes any attribute. None has an effect."""

    def add_run_config_entry(self, key: str, value: str) -> None:
        setattr(self, key, value)


def disable_telemetry_events() -> None:
    """nnmux sends none."""


def get_available_providers() -> list[str]:
    """Programs commonly insist on the second."""
    return [PROVIDER, "CPUExecutionProvider"]
