"""The client of the nnmux inference daemon.

import nnmux
session = nnmux.InferenceSession("model.onnx")
(scores,) = session.run(None, {"image": image})
"""

from nnmux import _native
from nnmux.binding import Binding
from nnmux.description import ModelMetadata, NodeArg
from nnmux.errors import (
    DeadlineMissed,
    Dropped,
    Error,
    InvalidArgument,
    NotFound,
    PermissionDenied,
    ResourceExhausted,
    StateLost,
    Unavailable,
    Unsupported,
)
from nnmux.options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from nnmux.session import InferenceSession
from nnmux.shared import shared_array, shared_zeros
from nnmux.stream import Stream, StreamStats

__version__ = _native.version()

__all__ = [
    "Binding",
    "DeadlineMissed",
    "Dropped",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgument",
    "ModelMetadata",
    "NodeArg",
    "NotFound",
    "PermissionDenied",
    "ResourceExhausted",
    "RunOptions",
    "SessionOptions",
    "StateLost",
    "Stream",
    "StreamStats",
    "Unavailable",
    "Unsupported",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "shared_array",
    "shared_zeros",
]
