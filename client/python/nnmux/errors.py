"""What a failed call raises. Each kind is also the built-in exception that fits it."""


class Error(RuntimeError):
    """`code` is libnnmux's number for the failure."""

    code = 13


class InvalidArgument(Error, ValueError):
    code = 3


class NotFound(Error, FileNotFoundError):
    code = 5


class PermissionDenied(Error, PermissionError):
    code = 7


class ResourceExhausted(Error):
    """Past one of the daemon's limits."""

    code = 8


class Dropped(Error):
    """A newer frame of the stream took this one's place."""

    code = 10


class Unsupported(Error, NotImplementedError):
    code = 12


class Unavailable(Error, ConnectionError):
    """There is no daemon, or it has just gone. The call can be tried again."""

    code = 14


class StateLost(Error):
    """A stream's state went with the daemon. Reset the stream."""

    code = 15


class DeadlineMissed(Error, TimeoutError):
    code = 100


_KINDS = {kind.code: kind for kind in Error.__subclasses__()}
_UNAUTHENTICATED = 16


def error_for(code: int, message: str) -> Error:
    if "after fork()" in message:
        message += ' (with multiprocessing, use the start method "spawn" or "forkserver")'
    error = (PermissionDenied if code == _UNAUTHENTICATED else _KINDS.get(code, Error))(message)
    error.code = code
    return error
