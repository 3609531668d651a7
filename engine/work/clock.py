"""Time is passed in, so that tests can move it."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Returns seconds since 1970. In the product it is `time.time`."""

DAY_SECONDS = 86400
