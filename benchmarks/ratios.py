"""Printing ratios beside their targets."""

import math
import sys
from typing import NamedTuple, NoReturn


class Ratio(NamedTuple):
    measure: str
    own: float
    other: float
    least: float = -math.inf
    most: float = math.inf

    @property
    def is_met(self) -> bool:
        return self.least <= self.own / self.other <= self.most


def judge(*ratios: Ratio) -> NoReturn:
    """Print the ratios, and exit with an error if one misses its target."""
    for one in ratios:
        target = f"at most {one.most}" if one.most < math.inf else f"at least {one.least}"
        print(f"{one.measure:42}{one.own / one.other:6.3f}  ({target}){'' if one.is_met else '  MISSED'}")
    sys.exit(not all(one.is_met for one in ratios))
