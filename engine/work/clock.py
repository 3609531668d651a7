"""The clock type. Code is given a clock, so that tests can control the time."""

from collections.abc import Callable

Clock = Callable[[], float]
"""Returns seconds since 1970. In the product it is `time.time`."""

DAY_SECONDS = 86400
