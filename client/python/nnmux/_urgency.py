"""Classes and deadlines, as libnnmux takes them."""

from typing import Literal

from nnmux.errors import InvalidArgument

Priority = Literal["realtime", "normal", "background"]

_NUMBERS = {None: 0, "realtime": 1, "normal": 2, "background": 3}
_LONGEST_SECONDS = 1e9  # Its nanoseconds fit in 64 bits.


def class_number(priority: Priority | None) -> int:
    if priority not in _NUMBERS:
        raise InvalidArgument(
            f"the priority is {priority!r}; expected 'realtime', 'normal' or 'background'"
        )
    return _NUMBERS[priority]


def nanoseconds(what: str, seconds: float | None) -> int:
    if seconds is None:
        return 0
    if not seconds > 0:
        raise InvalidArgument(f"the {what} is {seconds!r}; expected more than 0 seconds")
    return max(round(min(seconds, _LONGEST_SECONDS) * 1e9), 1)
